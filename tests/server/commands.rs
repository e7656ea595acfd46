//! The command line: where settings come from, `--admin-listen`, `check`, `doctor` and `sweep`.

use std::collections::BTreeMap;
use std::process::Command;

use edge_support::{ADMIN_TOKEN, Browser, Edge, Request, Server, Setup, eventually, free_port, server_command};
use serde_json::{Value, json};

use crate::rig;

/// Whether it succeeded, and all that it wrote.
fn outcome(command: &mut Command) -> (bool, String) {
    let output = command.output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn flags_beat_variables_and_files_may_come_from_any_editor() {
    let (rig, other, files) = (rig("", &[]), Server::echoing(), tempfile::tempdir().unwrap());
    let [config, secret] = ["edge.toml", "secret"].map(|name| files.path().join(name));
    std::fs::write(&config, "\u{feff}[cookie]\r\nname = 'FILED'\r\n[store]\r\ntimeout = 20\r\n").unwrap();
    std::fs::write(&secret, "\u{feff} s3cret\r\n").unwrap();
    let mut command = server_command("serve", &rig.variables);
    command.args(["--origin", &other.url(), "--config"]).arg(&config).env("EDGE_SESSION_ORIGIN_SECRET_FILE", &secret);
    let edge = Edge::listening(&mut command, free_port());

    let mut browser = Browser::new(edge.port);
    let seen = browser.update(json!({"set": {"a": 1}})).seen();
    assert_eq!(seen.header("host").unwrap(), format!("127.0.0.1:{}", other.port));
    assert_eq!((seen.header("edge-session-secret"), browser.cookies.contains_key("FILED")), (Some("s3cret"), true));
}

#[test]
fn check_and_serve_name_the_same_mistakes_and_no_secret() {
    let valid = BTreeMap::from([("origin", "http://127.0.0.1:1".to_owned())]);
    assert_eq!(outcome(&mut server_command("check", &valid)), (true, "The settings are valid.\n".into()));
    for (name, value, words) in [
        ("config", "[session]\nidle_timout = '30m'", "session.idle_timout"),
        ("gateway_token", "s3cret", "gateway_token"),
        ("config", "@missing.toml", "missing.toml"),
        ("redis_url", "redis:/:s3cret@", "redis_url"),
        ("signing_key", "s3cret", "signing_key"),
        ("sweep_token", "s3cret", "sweep_token"),
        ("admin_token_file", "s3cret", "EDGE_SESSION_ADMIN_TOKEN_FILE"),
        ("origin_file", "s3cret", "not both"),
    ] {
        let variables = valid.clone().into_iter().chain([(name, value.to_owned())]).collect();
        let (is_valid, message) = outcome(&mut server_command("check", &variables));
        assert!(!is_valid && message.contains(words) && !message.contains("s3cret"), "{message}");
        assert!(Edge::refusal(&variables, &[]).ends_with(&message));
    }
}

#[test]
fn check_judges_a_file_away_from_its_deployment() {
    let file =
        BTreeMap::from([("config", "events.webhook = 'http://127.0.0.1:1'\nproxy.preserve_host = true".to_owned())]);
    let (is_valid, message) = outcome(&mut server_command("check", &file));
    assert!(is_valid && message.contains("To serve, the variable origin"), "{message}");
    assert!(Edge::refusal(&file, &["--origin", "http://127.0.0.1:1"]).contains("webhook_secret"));
    let (is_valid, message) = outcome(server_command("check", &file).arg("--for-spin"));
    assert!(!is_valid && message.contains("proxy.preserve_host"), "{message}");
}

#[test]
fn a_port_that_is_taken_ends_the_start() {
    let rig = rig("", &[]);
    let taken = format!("127.0.0.1:{}", rig.edge.port);
    for flag in ["--listen", "--admin-listen"] {
        assert!(Edge::refusal(&rig.variables, &[flag, &taken]).contains(&format!("can't listen on {taken}")));
    }
}

#[test]
fn admin_listen_takes_the_operators_routes_off_the_public_port() {
    let admin = free_port();
    let rig = rig("", &["--admin-listen", &format!("127.0.0.1:{admin}")]);
    let status = |port, path: &str| {
        Request::get(path).header("authorization", format!("Bearer {ADMIN_TOKEN}")).send(port).status
    };
    for route in ["sessions", "console", "sweep", "metrics", "doctor", "openapi.json"] {
        let path = format!("/.edge-session/{route}");
        assert_eq!([rig.edge.port, admin].map(|port| status(port, &path)), [404, 200], "{route}");
    }
    for path in ["/.edge-session/health/../sessions", "//.edge-session/sessions", "/%2Eedge-session/sessions"] {
        assert_eq!(status(rig.edge.port, path), 404, "{path}");
    }
    for path in ["/.edge-session/health", "/.edge-session/ready"] {
        assert_eq!([rig.edge.port, admin].map(|port| status(port, path)), [200, 200]);
    }
    assert_eq!([rig.edge.port, admin].map(|port| status(port, "/")), [200, 404]);
    Request::get("/.edge-session/sessions").send(admin).problem(401, "unauthorized");
}

#[test]
fn doctor_fails_on_an_error_and_prints_the_settings_that_cure_it() {
    let mut rig = Setup::new("").form("plain", "json-typed").native(&[]).start();
    for field in ["creationTime", "lastAccessedTime"] {
        rig.put("from-spring", field, edge_support::now().to_string().as_bytes());
    }
    rig.put("from-spring", "maxInactiveInterval", b"1800");
    let (is_well, report) = outcome(&mut server_command("doctor", &rig.variables));
    assert!(is_well && report.contains("is a master"), "{report}");
    rig.variables.insert("config", "store.timeout = 20".into());
    let (is_well, report) = outcome(&mut server_command("doctor", &rig.variables));
    assert!(!is_well && report.contains("error   sessions") && report.contains("json-typed\""), "{report}");
}

#[test]
fn sweep_ends_what_is_due_and_fails_without_redis() {
    let rig = Setup::new("").native(&[]).without_reaper().start();
    rig.browser_with(json!({"set": {"a": 1}, "timeout": 1}));
    eventually("a sweep has ended the session", || {
        let (succeeded, summary) = outcome(&mut server_command("sweep", &rig.variables));
        assert!(succeeded, "{summary}");
        serde_json::from_str::<Value>(&summary).unwrap()["ended"] == 1
    });
    assert_eq!(rig.events().last().unwrap()["type"], "expired");
    rig.redis.node().kill();
    assert!(!outcome(&mut server_command("sweep", &rig.variables)).0);
}
