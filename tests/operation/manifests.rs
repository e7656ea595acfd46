//! The manifests agree with each other, and the components ask only for what their hosts offer.

use std::process::Command;

use toml::{Table, Value};

fn manifest(path: &str) -> Table {
    std::fs::read_to_string(path).unwrap().replace("../target", "target").parse().unwrap()
}

fn part<'a>(manifest: &'a Table, name: &str) -> &'a Table {
    manifest[name].as_table().unwrap()
}

#[test]
fn hosted_and_reaper_are_the_two_halves_of_spin_toml() {
    let [whole, hosted, reaper, cron] =
        ["spin.toml", "deploy/hosted.toml", "deploy/reaper.toml", "deploy/cron.toml"].map(manifest);
    for name in ["variables", "trigger", "component"] {
        let mut joined = part(&hosted, name).clone();
        joined.extend(part(&reaper, name).clone());
        assert_eq!(&joined, part(&whole, name));
    }
    assert_eq!(part(&hosted, "trigger").keys().collect::<Vec<_>>(), ["http"]);
    for half in [&hosted, &reaper, &cron] {
        assert!(part(half, "variables").iter().all(|(name, variable)| whole["variables"][name] == *variable));
        assert_eq!(half["application"]["version"], Value::from(env!("CARGO_PKG_VERSION")));
    }
}

#[test]
fn spinkube_gives_each_app_every_secret_of_its_manifest() {
    let yaml = std::fs::read_to_string("deploy/spinkube/edge-session.yaml").unwrap();
    let apps: Vec<_> = yaml.split("kind: SpinApp").skip(1).collect();
    assert_eq!(apps.len(), 2);
    for (app, path) in apps.into_iter().zip(["deploy/hosted.toml", "deploy/reaper.toml"]) {
        let manifest = manifest(path);
        for (name, _) in part(&manifest, "variables").iter().filter(|(_, variable)| variable.get("secret").is_some()) {
            let entry = format!("name: {name}, valueFrom: {{ secretKeyRef: {{ name: edge-session, key: {name}");
            assert!(app.contains(&entry), "{path}: {name}");
        }
    }
}

#[test]
fn the_template_has_the_whole_manifest_and_the_hosted_one() {
    for (name, source) in [("spin.toml", "spin.toml"), ("hosted.toml", "deploy/hosted.toml")] {
        let template = std::fs::read_to_string(format!("templates/edge-session/content/{name}")).unwrap();
        let rendered =
            template.replace(r#"{{ "{{" }}"#, "{{").replace("{{ components }}", "target/wasm32-wasip2/release");
        let (rendered, mut source) = (rendered.parse::<Table>().unwrap(), manifest(source));
        source["variables"]["origin"] = rendered["variables"]["origin"].clone();
        for (_, component) in source["component"].as_table_mut().unwrap() {
            component.as_table_mut().unwrap().remove("build");
        }
        assert!(["variables", "trigger", "component"].iter().all(|part| rendered[*part] == source[*part]), "{name}");
    }
}

#[test]
fn components_import_only_what_the_hosts_offer() {
    let offered = [
        "wasi:cli/",
        "wasi:clocks/",
        "wasi:io/",
        "wasi:random/",
        "wasi:http/types@0.3.0",
        "wasi:http/client@0.3.0",
        "spin:redis/redis@3.0.0",
        "spin:variables/variables@3.0.0",
    ];
    for (name, own) in [
        ("proxy", None),
        ("admin", None),
        ("reaper", None),
        ("cron", Some("spin:cron/")),
        ("middleware", Some("wasi:http/handler@0.3.0")),
    ] {
        let file = format!("target/wasm32-wasip2/release/edge_session_{name}.wasm");
        let listing = Command::new(edge_support::STAND_IN).args(["imports", &file]).output().unwrap().stdout;
        let listing = String::from_utf8(listing).unwrap();
        let is_offered = |import: &str| {
            offered.into_iter().chain(own).any(|prefix| import.starts_with(prefix)) && !import.contains("-rc")
        };
        assert!(
            listing.contains("spin:redis/") && listing.lines().filter(|line| line.contains(':')).all(is_offered),
            "{name} imports\n{listing}"
        );
    }
}
