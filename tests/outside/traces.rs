//! The server's spans, as an OTLP receiver decodes them beside those of an instrumented Flask app.

use std::process::Command;

use edge_support::{Browser, Edge, Message, Process, Provider, Request, Setup, free_port, server_command, until};
use serde_json::{Value, json};

use crate::PYTHON;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

#[test]
fn one_trace_shows_the_edge_and_the_origin_and_holds_no_secret() {
    let (provider, [origin, receiver]) = (Provider::start(), [free_port(), free_port()]);
    let ports = [origin, receiver].map(|port| port.to_string());
    let python = Process::spawn(Command::new(PYTHON).arg("tests/outside/traced.py").args(ports));
    [origin, receiver].into_iter().for_each(|port| python.await_port(port));
    let settings = format!(
        "log.access = true
        provider = [{{name = 'p', issuer = '{}', client_id = 'edge', allow = 'anyone'}}]
        route = [{{prefix = '/shop', login_provider = 'p', origin = 'http://127.0.0.1:{origin}'}}]",
        provider.issuer
    );
    let setup =
        Setup::new(&settings).variable("encryption_key", &"ab".repeat(32)).variable("client_secrets", "p=s3cret");
    let rig = setup.variable("origin", "").native(&[]).without_reaper().start();
    let serve = |more: &str| {
        let mut variables = rig.variables.clone();
        variables.insert("config", format!("{more}\n{}", variables["config"]));
        let mut command = server_command("serve", &variables);
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{receiver}"));
        command.envs([("OTEL_EXPORTER_OTLP_HEADERS", "x-key=k"), ("OTEL_BSP_SCHEDULE_DELAY", "50")]);
        Edge::listening(command.args(["--no-reaper", "--drain-delay", "0"]), free_port())
    };
    let (trusting, wary) = (serve("proxy.trusted_proxies = '127.0.0.1'"), serve(""));
    let spans = || python.log().lines().flat_map(str::parse::<Value>).filter(Value::is_object).collect::<Vec<_>>();
    let find = |what: &str, is_it: &dyn Fn(&Value) -> bool| until(what, || spans().into_iter().find(is_it));
    let request_span = |response: &Message| {
        find("the request", &|span| {
            span["attributes"]["edge_session.request_id"] == response.header("x-request-id").unwrap()
        })
    };
    let child = |parent: &Value, name: &str| find(name, &|span| span["parent"] == parent["id"] && span["name"] == name);

    let mut browser = Browser::new(trusting.port);
    let sent = browser.get("/.edge-session/oidc/p/login");
    let callback = provider.visit(sent.header("location").unwrap(), json!({"sub": "the-users-name"}));
    let at_provider = child(&request_span(&browser.get(&callback)), "POST");
    assert_eq!(at_provider["attributes"]["url.path"], "/token");
    assert_eq!(provider.calls("/token")[0].header("traceparent"), None);

    let page = Request::get(&format!("/shop/{}/cart?card=s3cret", browser.id())).header("tracestate", "a=b");
    let page = page.header("traceparent", format!("00-{TRACE}-{PARENT}-01"));
    let response = browser.send(page.clone()).ok();
    let edge = request_span(&response);
    let facts = ["service", "key", "trace", "parent", "name", "kind"].map(|name| &edge[name]);
    assert_eq!(json!(facts), json!(["edge-session", "k", TRACE, PARENT, "GET /shop", "SPAN_KIND_SERVER"]));
    assert_eq!(child(&edge, "HGETALL")["attributes"]["db.system.name"], "redis");
    let call = child(&edge, "GET");
    assert_eq!(call["attributes"]["server.port"], origin.to_string());
    let at_origin = child(&call, "GET /shop/<path:_rest>");
    assert_eq!(json!([at_origin["service"], at_origin["trace"]]), json!(["shop", TRACE]));
    assert_eq!(response.json()["tracestate"], "a=b");
    assert_eq!(trusting.line_about(&response, "access")["trace_id"], TRACE);

    // A stranger can neither join a trace nor keep a request out of them.
    let unsampled = Request::get("/shop/a").header("traceparent", format!("00-{TRACE}-{PARENT}-00"));
    let response = Browser { port: wary.port, ..browser.clone() }.send(unsampled.header("tracestate", "a=b")).ok();
    let own = request_span(&response);
    assert!(own["trace"] != TRACE && own["parent"] == "" && response.json()["tracestate"].is_null());
    assert!(response.json()["traceparent"].as_str().unwrap().contains(own["trace"].as_str().unwrap()));

    rig.redis.node().kill();
    let failed = browser.send(page);
    trusting.process.signal("TERM");
    let failed = request_span(&failed);
    assert_eq!(
        json!([failed["status"]["code"], failed["attributes"]["error.type"]]),
        json!(["STATUS_CODE_ERROR", "store-unavailable"])
    );
    find("the failed call", &|span| span["parent"] == failed["id"] && span["status"]["code"] == "STATUS_CODE_ERROR");

    let ours =
        json!(spans().into_iter().filter(|span| span["service"] == "edge-session").collect::<Vec<_>>()).to_string();
    for secret in ["s3cret", "the-users-name", "code=", "?", &browser.id(), &browser.cookies["SESSION"]] {
        assert!(!ours.contains(secret), "{secret} is in {ours}");
    }
}
