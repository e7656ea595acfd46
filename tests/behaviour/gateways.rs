//! The check for gateways, asked directly. tests/outside has real gateways ask it.

use edge_support::{GATEWAY_TOKEN, Rig, Setup, eventually, gateway_question};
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
