//! `deploy/up` raises Spin's limits, gives it every variable at the start, and changes no variable's value.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use edge_support::{ADMIN_TOKEN, Edge, Setup};

/// Run as `sh up` in place of `spin up`. It prints the name and the value of each variable that it is given in a file.
const RECORDER: &str = r#"
for word; do case $word in *=@*) printf '%s\0' "${word%%=*}"; cat "${word#*=@}"; printf '\0' ;; esac; done
case $* in *s3cret*) exit 1 ;; esac
"#;

fn given(directory: &Path, manifest: &str, environment: &[(&str, &str)], flags: &[&str]) -> BTreeMap<String, String> {
    std::fs::write(directory.join("up"), RECORDER).unwrap();
    let (root, temporary) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let mut command = Command::new(root.join("deploy/up"));
    command.arg(root.join(manifest)).args(flags).current_dir(directory).envs(environment.iter().copied());
    let output = command.env("EDGE_HOST", "sh").env("TMPDIR", temporary.path()).output().unwrap();
    assert!(output.status.success(), "it failed, or put a secret on the command line: {output:?}");
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0, "a file was left behind");
    let words: Vec<_> = str::from_utf8(&output.stdout).unwrap().split_terminator('\0').collect();
    words.chunks(2).map(|pair| (pair[0].to_owned(), pair[1].to_owned())).collect()
}

#[test]
fn every_variable_is_given_with_its_value_or_its_default() {
    let directory = tempfile::tempdir().unwrap();
    let odd = "@s3cret $(exit) %s \\n 'é' \"*\"\r\n\n";
    let set = [("SPIN_VARIABLE_ORIGIN", "http://a"), ("SPIN_VARIABLE_CONFIG", odd), ("SPIN_VARIABLE_ALLOW_ORIGIN", "")];
    for manifest in ["spin.toml", "deploy/hosted.toml", "deploy/reaper.toml", "deploy/cron.toml"] {
        let table: toml::Table = std::fs::read_to_string(manifest).unwrap().parse().unwrap();
        let expected = table["variables"].as_table().unwrap().iter().map(|(name, variable)| {
            let from_environment = set.iter().find(|(key, _)| *key == format!("SPIN_VARIABLE_{}", name.to_uppercase()));
            let value = from_environment.map_or_else(|| variable["default"].as_str().unwrap(), |(_, value)| value);
            (name.clone(), value.to_owned())
        });
        assert_eq!(given(directory.path(), manifest, &set, &[]), expected.collect(), "{manifest}");
    }
}

#[test]
fn no_default_hides_a_value_from_another_source() {
    let directory = tempfile::tempdir().unwrap();
    let count = |environment, flags| given(directory.path(), "deploy/hosted.toml", environment, flags).len();
    assert_ne!(count(&[], &[]), 0);
    assert_eq!(count(&[("RUNTIME_CONFIG_FILE", "vault.toml")], &[]), 0);
    assert_eq!(count(&[], &["--runtime-config-file=vault.toml"]), 0);
    std::fs::write(directory.path().join(".env"), "SPIN_VARIABLE_ALLOW_ORIGIN=http://a:80").unwrap();
    assert_eq!(count(&[], &[]), 0);
}

#[test]
fn limits_are_raised_unless_the_operator_has_chosen() {
    let directory = tempfile::tempdir().unwrap();
    let recorder = r#"[ "$(ulimit -Sn)" = "$(ulimit -Hn)" ] && echo "$SPIN_MAX_INSTANCE_COUNT instances: $*""#;
    std::fs::write(directory.path().join("up"), recorder).unwrap();
    let run = |line: &str| {
        let mut command = Command::new("bash");
        command.args(["-c", &format!("ulimit -Sn 256; {line}")]).current_dir(&directory).env("EDGE_HOST", "sh");
        let output = command.env("D", concat!(env!("CARGO_MANIFEST_DIR"), "/deploy")).output().unwrap();
        assert!(output.status.success(), "the limit on file descriptors was not raised: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let plain = run(r#""$D/up" "$D/hosted.toml""#);
    assert!(plain.starts_with("4000 instances") && plain.contains("--max-instance-reuse-count 10000"), "{plain}");
    let chosen = run(r#"SPIN_MAX_INSTANCE_COUNT=9 "$D/up" "$D/hosted.toml" --max-instance-reuse-count=1"#);
    assert!(chosen.starts_with("9 instances") && chosen.matches("reuse-count").count() == 1, "{chosen}");
    // Spin refuses a flag of the HTTP trigger where there is none.
    assert!(!run(r#""$D/up" "$D/reaper.toml""#).contains("reuse-count"));
}

#[test]
fn a_flag_beats_the_environment() {
    let rig = Setup::new("").without_reaper().start();
    let mut variables = rig.variables.clone();
    variables.insert("admin_token", "the one from the environment".into());
    let flags = ["--variable", &format!("admin_token={ADMIN_TOKEN}")];
    let edge = Edge::up(Path::new("."), "deploy/hosted.toml", &variables, &flags);
    assert_eq!(edge.admin("GET", "sessions", "").status, 200);
}
