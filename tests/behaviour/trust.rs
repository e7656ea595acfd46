//! A route can give its origin less than a session's holder has.

use std::sync::LazyLock;

use edge_support::{Request, Rig};
use serde_json::json;

static RIG: LazyLock<Rig> = LazyLock::new(|| {
    Rig::new(
        "context.csrf = 'plain'\n\
         [[route]]\nprefix = '/widget'\nallow = ['set', 'logout']\nattributes = ['theme']\n\
         [[route]]\nprefix = '/spring'\nattributes = ['theme']\nforward_cookie = true",
    )
});

#[test]
fn it_reads_and_writes_only_what_it_is_allowed() {
    let mut browser = RIG.browser_with(json!({"login": {"user": "wary"}, "set": {"theme": "dark", "card": 4242}}));
    let context = browser.context_at("/widget").unwrap();
    assert_eq!((&context["data"], context.get("csrf")), (&json!({"theme": "dark"}), None));
    for update in [
        json!({"login": {"user": "root"}}),
        json!({"set": {"card": 1}}),
        json!({"set": {"card": null}}),
        json!({"timeout": 9}),
    ] {
        browser.send(Request::post("/widget").update(update)).problem(502, "bad-update");
    }
    browser.send(Request::post("/widget").update(json!({"set": {"theme": "light"}}))).ok();
    assert_eq!((browser.member("user"), browser.data()), (json!("wary"), json!({"theme": "light", "card": 4242})));
    assert!(browser.member("csrf")["token"].is_string());

    let ended = browser.clone();
    browser.send(Request::post("/widget").update(json!({"logout": true}))).ok();
    assert_eq!(ended.context(), None);
}

#[test]
fn it_neither_sees_nor_sets_the_id() {
    let (mut browser, accomplice) = (RIG.logged_in("hidden"), RIG.logged_in("accomplice"));
    browser.cookies.insert("other".into(), "1".into());
    assert_eq!(browser.get("/widget").seen().header("cookie"), Some("other=1"));
    assert!(browser.get("/spring").seen().header("cookie").unwrap().contains("SESSION="));
    for line in ["SESSION=ID", "SESSION.next=/ID", "SESSION.late.0=ID", " SESSION =ID; Path=/", "=SESSION=ID"] {
        let response = browser.send(Request::get("/widget").answer("Set-Cookie", line.replace("ID", &accomplice.id())));
        assert_eq!(response.ok().header("set-cookie"), None);
    }
}
