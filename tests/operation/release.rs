//! What users are handed works outside the checkout.

use std::fs::read_to_string;
use std::path::Path;
use std::process::Command;

use edge_support::{Browser, Edge, Rig, Setup, environment, free_port, server_program};

#[track_caller]
fn shell(directory: &Path, line: &str) -> String {
    let output = Command::new("sh").args(["-c", line]).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_serves(edge: &Edge) {
    let mut browser = Browser::new(edge.port);
    browser.log_in("unpacked");
    assert_eq!(browser.member("user"), "unpacked");
}

/// One test, since packing is slow. The server in it is the one that the other tests run.
#[test]
fn the_unpacked_archive_serves_sessions() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path();
    let package = format!("EDGE_SERVER='{}' scripts/package '{}'", server_program(), root.display());
    shell(Path::new("."), &package);
    shell(root, "shasum -c *.sha256 && tar -xzf *.tar.gz --strip-components 1 && shasum -c SHA256SUMS");
    shell(root, "! grep -r cargo *.toml deploy");
    all_may_read_and_only_root_may_write(root);
    no_link_is_dead(root);

    let rig = Setup::new("").without_reaper().start();
    for manifest in ["spin.toml", "deploy/hosted.toml"] {
        assert_serves(&Edge::start(root.join(manifest).to_str().unwrap(), &rig.variables, &[]));
        assert_serves(&Edge::up(root, manifest, &rig.variables, &[]));
    }
    the_servers_unit_starts_it(root, &rig);
    the_template_works_with_its_defaults(root, &rig);
}

fn all_may_read_and_only_root_may_write(root: &Path) {
    for line in shell(root, "tar --numeric-owner -tvzf *.tar.gz").lines() {
        let words: Vec<_> = line.split([' ', '/']).filter(|word| !word.is_empty()).collect();
        let is_roots = words[1..4].windows(2).any(|owners| owners == ["0", "0"]);
        assert!(is_roots && ["rw-r--r--", "rwxr-xr-x"].contains(&&words[0][1..]), "{line}");
    }
}

fn no_link_is_dead(root: &Path) {
    let mut links = 0;
    for page in shell(root, "find . -name '*.md'").lines().map(|page| root.join(page)) {
        for rest in read_to_string(&page).unwrap().split("](").skip(1) {
            let target = rest.split([')', '#']).next().unwrap();
            if !target.is_empty() && !target.contains("://") {
                assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
                links += 1;
            }
        }
    }
    assert!(links > 0);
}

fn the_servers_unit_starts_it(root: &Path, rig: &Rig) {
    std::fs::write(root.join("edge-session.toml"), &rig.variables["config"]).unwrap();
    let unit = read_to_string(root.join("deploy/systemd/edge-session-server.service")).unwrap();
    let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let here = root.to_str().unwrap();
    let mut words =
        start.split(' ').map(|word| word.replace("/opt/edge-session", here).replace("/etc/edge-session", here));
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir("/").envs(environment("EDGE_SESSION", &rig.variables));
    assert_serves(&Edge::listening(&mut command, free_port()));
}

/// Fills in the template as `spin new --accept-defaults` does.
fn the_template_works_with_its_defaults(root: &Path, rig: &Rig) {
    let project = tempfile::tempdir().unwrap();
    shell(root, &format!("cp -R templates/edge-session/content/. '{}'", project.path().display()));
    let metadata = read_to_string(root.join("templates/edge-session/metadata/spin-template.toml")).unwrap();
    let manifest = project.path().join("spin.toml");
    let mut text = read_to_string(&manifest).unwrap().replace("{{ project-name | kebab_case }}", "my-edge");
    for (name, parameter) in metadata.parse::<toml::Table>().unwrap()["parameters"].as_table().unwrap() {
        text = text.replace(&format!("{{{{ {name} }}}}"), parameter["default"].as_str().unwrap());
    }
    std::fs::write(&manifest, text.replace(r#"{{ "{{" }}"#, "{{")).unwrap();
    assert_serves(&Edge::start(manifest.to_str().unwrap(), &rig.variables, &[]));
}

#[test]
fn the_reapers_unit_restarts_with_the_proxys() {
    let unit = read_to_string("deploy/systemd/edge-session-reaper.service").unwrap();
    let general = unit.split("[Service]").next().unwrap();
    let whole = general.lines().find_map(|line| line.strip_prefix("PartOf=")).unwrap();
    assert!(read_to_string(Path::new("deploy/systemd").join(whole)).unwrap().contains("deploy/hosted.toml"));
}

#[test]
fn the_middleware_example_counts_visits() {
    let rig = Setup::new("").without_reaper().start();
    let edge = Edge::start("examples/middleware/spin.toml", &rig.variables, &[]);
    let mut browser = Browser::new(edge.port);
    assert_eq!([browser.get("/").body, browser.get("/").body], ["Visit 1\n", "Visit 2\n"]);
    assert_eq!(Browser::new(edge.port).get("/").body, "Visit 1\n");
}
