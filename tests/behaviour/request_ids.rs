//! Each request has an id that the client, the origin and the log agree on.

use edge_support::{Message, Mode, Request, Rig, in_parallel};
use serde_json::{Value, json};

/// The log's line of that type about the request that got this response.
fn line(rig: &Rig, response: &Message, kind: &str) -> Value {
    rig.edge.line_about(response, kind)
}

#[test]
fn only_a_trusted_proxy_chooses_it() {
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    for (settings, told, is_kept) in [
        ("", "mine", false),
        ("proxy.trusted_proxies = '127.0.0.1'", "lb-1", true),
        ("proxy.trusted_proxies = '127.0.0.1'", "a b\"", false),
    ] {
        let rig = Rig::new(settings);
        let request =
            Request::get("/").header("x-request-id", told).header("x_request_id", "other").header("traceparent", trace);
        let response = request.answer("x-request-id", "the origin's").send(rig.edge.port).ok();
        let (seen, id) = (response.seen(), response.header("x-request-id").unwrap());
        assert_eq!((seen.header("x-request-id"), seen.header("x_request_id"), id == told), (Some(id), None, is_kept));
        assert!(seen.header("traceparent").unwrap().starts_with(&trace[..36]));
        assert!(!rig.edge.process.log().contains("access"));
    }
}

#[test]
fn an_error_names_its_own_request_route_origin_and_handle() {
    let rig = Rig::new("[[route]]\nprefix = '/shop'");
    in_parallel(8, |n| {
        let mut browser = rig.logged_in(&n.to_string());
        let response = browser.send(Request::post("/shop/a").update("{"));
        let logged = line(&rig, &response, "bad-update");
        assert_eq!((&logged["route"], &logged["handle"]), (&json!("/shop"), &json!(browser.handle())));
        assert!(Mode::current() == Mode::Middleware || logged["origin"] == rig.origin.url());
    });
}

#[test]
fn the_access_log_has_a_line_a_request_with_no_query_or_id() {
    let rig = Rig::new("log.access = true\n[[route]]\nprefix = '/staff'\nrequire = 'login'");
    let mut browser = rig.logged_in("ann");
    let response = browser.get(&format!("/staff/{0}/a;SESSION={0}?password=s3cret", browser.id()));
    let logged = line(&rig, &response, "access");
    let facts = json!(["method", "path", "status", "route", "problem"].map(|name| &logged[name]));
    assert_eq!(facts, json!(["GET", "/staff/*/a", 200, "/staff", null]));
    assert!(logged["ms"].as_f64() >= logged["origin_ms"].as_f64() && logged["redis_ms"].as_f64() > Some(0.0));
    assert_eq!(line(&rig, &rig.browser().get("/staff"), "access")["problem"], "login-required");
    let swept = browser.get(&format!("/.edge-session/sweep?token={}", edge_support::SWEEP_TOKEN));
    assert_eq!(line(&rig, &swept, "access")["path"], "/.edge-session/sweep");
}

#[test]
fn access_lines_and_refusals_name_the_user_and_the_handle() {
    let rig = Rig::new("log.access = true\n[[route]]\nprefix = '/staff'\nrequire_roles = ['ROLE_ADMIN']\ncsrf = true");
    let (mut browser, name) = (rig.browser(), "Zoë\",\"level\":\"audit");
    let login = browser.log_in(name);
    let expected = json!([name, browser.handle()]);
    let forged = browser.send(Request::post("/staff").header("sec-fetch-site", "cross-site"));
    let (refused, logout) = (browser.get("/staff"), browser.update(json!({"logout": true})));
    for (response, kind) in [
        (&login, "access"),
        (&refused, "role-required"),
        (&refused, "access"),
        (&forged, "cross-site"),
        (&logout, "access"),
    ] {
        let logged = line(&rig, response, kind);
        assert_eq!(json!([logged["user"], logged["handle"]]), expected, "{kind}");
    }
    assert_eq!(line(&rig, &browser.get("/"), "access").get("user"), None);
    assert_eq!(line(&rig, &rig.edge.admin("GET", "stats", ""), "access")["operator"], "admin_token");
}
