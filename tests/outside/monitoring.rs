//! A real Prometheus scrapes the server, evaluates the alerts, and answers each query of the dashboard.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use edge_support::{Process, Redis, Request, Server, Setup, eventually, free_port, until};
use serde_json::{Value, json};

const TOKEN: &str = "the-scrapers-s3cret-token";

/// None until Prometheus is ready.
fn ask(port: u16, path: &str, query: &str) -> Option<Value> {
    let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
    let response = Request::get(&format!("/api/v1/{path}?query={query}")).try_send(port).ok()?;
    assert!(matches!(response.status, 200 | 503), "{response:?}");
    (response.status == 200).then(|| response.json()["data"].take())
}

#[test]
fn each_query_of_the_dashboard_has_data_and_real_trouble_raises_its_alert() {
    let (redis, refusing) = (Arc::new(Redis::single("")), Server::start(|call| call.read_body()?.answer(500, b"", "")));
    let settings = format!(
        "events.webhook = '{}'\nevents.webhook_retries = []\n[[route]]\nprefix = '/down'\norigin = 'http://127.0.0.1:{}'",
        refusing.url(),
        free_port()
    );
    let setup = Setup::new(&settings).on(&redis).variable("redis_read_url", &redis.url()).native(&[]);
    let rig = setup.variable("operator_tokens", &format!("prometheus metrics {TOKEN}")).start();

    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let scrape =
        fs::read_to_string("deploy/prometheus/scrape.yml").unwrap().replace("3000", &rig.edge.port.to_string());
    let files = [
        ("prometheus.yml", format!("global: {{scrape_interval: 1s, evaluation_interval: 1s}}\n{scrape}")),
        ("alerts.yml", fs::read_to_string("deploy/prometheus/alerts.yml").unwrap()),
        ("edge-session-token", format!("{TOKEN}\n")),
    ];
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    let flags =
        ["--config.file=prometheus.yml", "--storage.tsdb.path=data", &format!("--web.listen-address=127.0.0.1:{port}")];
    let prometheus = Process::spawn(Command::new("prometheus").args(flags).current_dir(&directory));
    prometheus.await_port(port);

    let mut user = rig.logged_in("ann");
    let mut traffic = || {
        user.get("/").ok();
        user.get("/down").problem(502, "origin-failed");
    };
    let dashboard: Value = fs::read_to_string("deploy/grafana/edge-session.json").unwrap().parse().unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries: Vec<_> = targets.map(|target| target["expr"].as_str().unwrap()).collect();
    assert!(queries.len() > 20);
    for query in queries {
        let query = query.replace("$job", "edge-session").replace("$__rate_interval", "1m");
        eventually(&query, || {
            traffic();
            ask(port, "query", &query)
                .is_some_and(|data| data["result"][0]["value"][1].as_str().is_some_and(|it| it != "NaN"))
        });
    }

    // An alert is `pending` once its query has found something.
    let await_alerts = |names: &[&str]| {
        until(&names.join(" "), || {
            let rules = ask(port, "rules", "")?["groups"][0]["rules"].take();
            let rules = rules.as_array().unwrap();
            assert!(rules.iter().all(|rule| rule["health"] != "err"), "{rules:?}");
            let is_raised = |name: &&str| rules.iter().any(|rule| rule["name"] == *name && rule["alerts"] != json!([]));
            (rules.iter().all(|rule| rule["health"] == "ok") && names.iter().all(is_raised)).then_some(())
        });
    };
    await_alerts(&["EdgeSessionErrors", "EdgeSessionOriginDown", "EdgeSessionWebhooksLost"]);
    redis.node().kill();
    await_alerts(&["EdgeSessionStoreDown", "EdgeSessionReplicaBehind"]);
    rig.edge.process.signal("KILL");
    await_alerts(&["EdgeSessionDown"]);
}
