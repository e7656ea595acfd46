//! A person who navigates into an error gets a page, and a script gets the problem.

use edge_support::{Message, Mode, Request, Rig, free_port};
use serde_json::json;

fn navigation(request: Request) -> Request {
    request.header("sec-fetch-mode", "navigate")
}

#[track_caller]
fn assert_page(response: &Message, status: u16, words: &[&str]) {
    assert_eq!((response.status, response.header("content-type")), (status, Some("text/html; charset=utf-8")));
    let reference = response.header("x-request-id").unwrap();
    assert!(words.iter().chain([&reference]).all(|word| response.body.contains(word)), "{}", response.body);
    assert_eq!(response.header("cache-control").map(|value| value.contains("no-store")), Some(true));
}

#[test]
fn it_says_what_happened_to_the_change_and_gives_a_way_on() {
    let down = format!("[[route]]\nprefix = '/down'\norigin = 'http://127.0.0.1:{}'\n", free_port());
    let rig = Rig::new(&(down + "[[route]]\nprefix = '/staff'\nrequire_roles = ['ROLE_STAFF']"));
    let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
    let from_shop =
        |request| navigation(request).header("referer", format!("http://127.0.0.1:{}/shop?a=1", rig.edge.port));
    let held = browser.hold(from_shop(Request::post("/").update(json!({"set": {"a": 2}}))));
    // This may be the redirect after a form whose change was stored.
    let held_page = browser.hold(from_shop(Request::get("/").update(json!({"remove": ["a"], "set": {"b": 1}}))));
    browser.log_in("ann");
    assert_page(&held.release(), 409, &["was not kept", r#"href="/shop?a=1""#]);
    assert_page(&held_page.release(), 409, &["may have gone through"]);
    assert_page(&browser.send(from_shop(Request::post("/staff"))), 403, &["have access", "Nothing was changed"]);

    let refused = browser.send(navigation(Request::get("/").update(r#"{"set":{"edge.secret":1}}"#)));
    assert_page(&refused, 502, &["may have gone through", r#"<a href="">Try again"#]);
    assert!(!refused.body.contains("was not kept"));
    assert!(!refused.body.contains("edge.secret") && !refused.body.contains("bad-update"));
    if Mode::current() != Mode::Middleware {
        assert_page(&browser.send(navigation(Request::post("/down"))), 502, &["may or may not have been kept"]);
    }

    assert_page(&browser.send(Request::get("/staff").header("accept", "text/html,*/*")), 403, &[]);
    browser
        .send(Request::get("/staff").header("accept", "text/html").header("sec-fetch-mode", "cors"))
        .problem(403, "role-required");
}

#[test]
fn the_way_back_is_text_and_stays_on_this_host() {
    let rig = Rig::new("[[route]]\nprefix = '/'\nrequire = 'login'");
    let link = |referer: &str| {
        let page =
            navigation(Request::post("/")).header("host", "a.example").header("referer", referer).send(rig.edge.port);
        assert_page(&page, 401, &[]);
        page.body.split_once("\">Go back").map(|(before, _)| before.rsplit_once("<a href=\"").unwrap().1.to_owned())
    };
    assert_eq!(link("https://other.example/a"), None);
    assert_eq!(link("https://a.example//other.example/").as_deref(), Some("/other.example/"));
    assert_eq!(link("https://a.example/\"onfocus='a'&b").as_deref(), Some("/&#34;onfocus=&#39;a&#39;&#38;b"));
}
