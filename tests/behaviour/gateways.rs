//! The check for gateways, asked directly. tests/outside has real gateways ask it.

use edge_support::{GATEWAY_TOKEN, Message, Request, Rig, Setup, eventually, gateway_question};
use serde_json::json;

use crate::{age, number};

#[test]
fn without_the_token_it_tells_nothing() {
    let (off, on) = (Rig::new(""), Setup::new("").variable("gateway_token", GATEWAY_TOKEN).start());
    for dialect in ["forward-auth", "nginx"] {
        off.logged_in("ann").send(gateway_question(dialect, "", "GET", "/")).problem(404, "not-found");
        for token in ["", "wrong", edge_support::ADMIN_TOKEN] {
            let response = on.logged_in("ann").send(gateway_question(dialect, token, "GET", "/"));
            response.problem(401, "unauthorized");
            assert_eq!(response.context(), None);
        }
    }
}

#[test]
fn it_guards_and_touches_as_the_proxy_does_and_writes_nothing_else() {
    let routes = "[[route]]\nprefix = '/p'\nrequire = 'login'\nlogin_url = '/in'\ncsrf = true";
    let rig =
        Setup::new(&format!("session.create = 'always'\n{routes}")).variable("gateway_token", GATEWAY_TOKEN).start();
    let cases = [
        ("GET", "/", ("accept", "*/*"), [200, 200]),
        ("GET", "/p", ("accept", "*/*"), [401, 401]),
        ("GET", "/p", ("accept", "text/html"), [302, 401]),
        ("POST", "/p", ("sec-fetch-site", "cross-site"), [403, 403]),
        ("OPTIONS", "/p", ("access-control-request-method", "GET"), [401, 401]),
        ("OPTIONS", "/p", ("max-forwards", "0"), [405, 403]),
        ("GET", "/P", ("accept", "*/*"), [400, 403]),
        ("GET", "/", ("x-original-url", "/p"), [400, 403]),
        ("GET", "/", ("x-forwarded-uri", "/p"), [400, 403]),
    ];
    for (method, target, (name, value), statuses) in cases {
        let ask = |dialect| {
            gateway_question(dialect, GATEWAY_TOKEN, method, target)
                .header(name, value)
                .header("origin", "https://a.example")
        };
        assert_eq!(
            ["forward-auth", "nginx"].map(|dialect| ask(dialect).send(rig.edge.port).status),
            statuses,
            "{method} {target} {name}"
        );
    }
    assert_eq!(rig.events(), [json!(null); 0]);

    let mut browser = rig.logged_in("ann");
    age(&rig, &browser, "lastAccessedTime", 60_000);
    rig.put(&browser.id(), "sessionAttr:edge.touched", b"");
    let before = number(&rig, &browser.id(), "lastAccessedTime");
    assert_eq!(
        browser.send(gateway_question("nginx", GATEWAY_TOKEN, "GET", "/p")).ok().context().unwrap()["user"],
        "ann"
    );
    eventually("it is touched", || number(&rig, &browser.id(), "lastAccessedTime") > before);
    assert_eq!(rig.admin("GET", "sessions")["sessions"][0]["client_address"], "192.0.2.7");
}

#[test]
fn envoy_asks_with_the_clients_own_request_and_is_told_what_to_remove() {
    let routes = "[[route]]\nprefix = '/p'\nrequire = 'login'\nlogin_url = '/in'\ncsrf = true\nuser_header = 'X-User'\n\
        [[route]]\nprefix = '/reviews'\nforward_cookie = false";
    let rig = Setup::new(routes).variable("gateway_token", GATEWAY_TOKEN).start();
    let question = |method, target: &str| {
        let request = Request::new(method, &format!("/.edge-session/check/envoy{target}")).body("");
        request.header("host", "a.example").header("x-forwarded-proto", "https").header("x-forwarded-for", "192.0.2.7")
    };
    let ask = |method, target| question(method, target).header("edge-session-gateway", GATEWAY_TOKEN);
    let (mut ann, mut stranger) = (rig.logged_in("ann"), rig.browser());
    ann.send(question("GET", "/p")).problem(401, "unauthorized");

    let removed = |answer: &Message| answer.header("x-envoy-auth-headers-to-remove").unwrap().to_owned();
    let answer = ann.send(ask("DELETE", "/p/7?a=1").header("sec-fetch-site", "same-origin")).ok();
    assert_eq!((answer.header("x-user"), answer.context().unwrap()["user"].as_str()), (Some("ann"), Some("ann")));
    assert_eq!(
        (answer.context().unwrap()["read_only"].as_bool(), ann.member("read_only").as_bool()),
        (Some(true), None)
    );
    assert_eq!(removed(&answer), "authorization,edge-session-gateway,edge-session-secret,edge-session-status");
    assert!(removed(&ann.send(ask("GET", "/reviews")).ok()).contains("cookie"));
    let answer =
        stranger.send(ask("GET", "/").header("edge-session", "forged").header("authorization", "Basic a")).ok();
    assert_eq!(removed(&answer), "cookie,edge-session,edge-session-gateway,edge-session-secret,x-user");

    let sent = stranger.send(ask("GET", "/p?a=1").header("accept", "text/html"));
    assert!(sent.status == 302 && sent.header("location").unwrap().ends_with("/in?next=%2Fp%3Fa%3D1"), "{sent:?}");
    ann.send(ask("POST", "/p").header("sec-fetch-site", "cross-site")).problem(403, "cross-site");
    // The other dialects' headers come from the client here, and say nothing.
    let told = [("x-forwarded-uri", "/"), ("x-forwarded-method", "OPTIONS"), ("x-forwarded-host", "b.example")];
    let forged = told.into_iter().fold(ask("GET", "/p"), |request, (name, value)| request.header(name, value));
    stranger.send(forged).problem(401, "login-required");
    for target in ["/../../health", "//p", "/x/../p", "/%70", "", "x"] {
        assert_ne!(stranger.send(ask("GET", target)).status, 200, "{target}");
    }
    stranger.send(ask("GET", "/").header("x_user", "root")).problem(400, "bad-request");
}
