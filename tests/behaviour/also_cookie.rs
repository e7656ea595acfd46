//! With `cookie.also_cookie`, browsers have the id in the cookie and apps have it in the header.

use base64::prelude::{BASE64_STANDARD, Engine};
use edge_support::{Message, Request, Rig, Setup};
use serde_json::json;

const HEADER: &str = "x-auth-token";
const BOTH: &str = "cookie.header = 'X-Auth-Token'\ncookie.also_cookie = true\n";

fn carriers(response: &Message) -> (bool, bool) {
    (response.header(HEADER).is_some(), response.session_cookie().is_some())
}

#[test]
fn either_carries_the_id_and_the_header_wins_also_at_the_origin() {
    let rig = Rig::new(&format!("{BOTH}[[route]]\nprefix = '/tool'\nforward_cookie = false"));
    let (ann, bob) = (rig.logged_in("ann"), rig.logged_in("bob"));
    let seen = |target, id: &str| ann.with_cookies(Request::get(target).header(HEADER, id)).send(rig.edge.port).seen();
    for (sent, user, id) in [("", "ann", ann.id()), (&*bob.id(), "bob", bob.id())] {
        let seen = seen("/", sent);
        assert_eq!(seen.context().unwrap()["user"], user);
        assert_eq!(seen.all(HEADER), [&id]);
        assert_eq!(seen.header("cookie").unwrap(), format!("SESSION={}", BASE64_STANDARD.encode(&id)));
    }
    assert_eq!(seen("/", "0b9f6c1e-7d52-4a38-9c41-5e2f8a6d3b70").header("edge-session-status"), Some("unknown"));
    let at_tool = seen("/tool", &bob.id());
    assert_eq!((at_tool.header(HEADER), at_tool.header("cookie")), (None, None));
    assert_eq!(ann.clone().get("/").header("vary"), Some("x-auth-token, Cookie"));
}

#[test]
fn a_browser_is_never_told_the_id_in_the_header() {
    let rig = Rig::new(BOTH);
    let login = Request::post("/").update(json!({"login": {"user": "ann"}}));
    let signs =
        [("sec-fetch-site", "same-origin"), ("origin", "null"), ("user-agent", "Mozilla/5.0"), ("accept", "text/html")];
    for (name, value) in signs {
        let request = login.clone().header(name, value).header(HEADER, "invented");
        assert_eq!(carriers(&request.send(rig.edge.port)), (false, true), "{name}");
    }
    let mut with_jar = rig.browser();
    let first = with_jar.send(login.clone());
    assert_eq!(carriers(&first), (true, true));
    let rotated = login.clone().header(HEADER, first.header(HEADER).unwrap()).send(rig.edge.port);
    assert_eq!(carriers(&rotated), (true, false));
    assert_eq!(carriers(&with_jar.send(login)), (false, true));
    let logout = Request::post("/").header(HEADER, with_jar.id()).update(json!({"logout": true}));
    assert_eq!(logout.send(rig.edge.port).header(HEADER), Some(""));
}

#[test]
fn an_id_that_spring_sets_reaches_each_client_in_its_own_carrier() {
    let rig = Rig::new(BOTH);
    let id = rig.logged_in("ann").id();
    let cookie = format!("SESSION={}", BASE64_STANDARD.encode(&id));
    let (app, browser) = (Request::get("/").header(HEADER, "old"), Request::get("/").header("sec-fetch-site", "none"));
    for (name, line, clearing) in [(HEADER, &id, ""), ("set-cookie", &cookie, "SESSION=; Max-Age=0")] {
        let answer = |request: &Request, line: &str| request.clone().answer(name, line).send(rig.edge.port).ok();
        let (to_app, to_browser) = (answer(&app, line), answer(&browser, line));
        assert_eq!((to_app.header(HEADER), to_app.session_cookie()), (Some(&*id), None));
        assert!(to_browser.session_cookie().unwrap().starts_with(&cookie) && to_browser.header(HEADER).is_none());
        assert_eq!(answer(&app, clearing).header(HEADER), Some(""));
        assert!(answer(&browser, clearing).session_cookie().unwrap().contains("Max-Age=0"));
    }
}

#[test]
fn it_needs_a_header() {
    assert!(Setup::new("cookie.also_cookie = true").mistake(&["/"])[0].contains("needs cookie.header"));
}
