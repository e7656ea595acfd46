//! An origin's own cookies, kept in the session. tests/outside does this with a real Flask app.

use std::sync::LazyLock;

use edge_support::{Browser, Mode, Request, Rig, eventually};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{age, encoding, number};

pub static RIG: LazyLock<Rig> = LazyLock::new(|| {
    Rig::new("[[route]]\nprefix = '/app'\nvault = ['sid', 'pref']\n[[route]]\nprefix = '/all'\nvault = '*'")
});

pub fn setting(line: &str) -> Request {
    Request::post("/app/login").answer("Set-Cookie", line)
}

/// The cookies that the origin gets, less the edge's own.
pub fn replayed(browser: &Browser, path: &str) -> String {
    let seen = browser.clone().get(path).ok().seen();
    let pairs = seen.header("cookie").unwrap_or_default().split("; ");
    pairs.filter(|pair| !pair.starts_with("SESSION=")).collect::<Vec<_>>().join("; ")
}

pub fn holding(line: &str) -> Browser {
    let mut browser = RIG.browser();
    browser.send(setting(line)).ok();
    browser
}

#[test]
fn the_browser_holds_only_the_session_cookie() {
    let mut browser = RIG.browser();
    browser.send(setting("sid=s3cret; Path=/; HttpOnly").answer("Set-Cookie", "theme=dark; Path=/"));
    assert_eq!(browser.cookies.keys().collect::<Vec<_>>(), ["SESSION", "theme"]);
    assert_eq!([replayed(&browser, "/app"), replayed(&browser, "/other")], ["sid=s3cret; theme=dark", "theme=dark"]);
    let session = format!("sessions/{}", browser.handle());
    assert!(!format!("{:?} {}", browser.context(), RIG.admin("GET", &session)).contains("s3cret"));

    RIG.edge.admin("DELETE", &session, "");
    assert_eq!(replayed(&browser, "/app"), "theme=dark");

    let mut browser = RIG.browser();
    browser.send(Request::get("/all").answer("Set-Cookie", "a=1").answer("Set-Cookie", "b=\"2\""));
    browser.cookies.insert("c".into(), "3".into());
    let mut pairs: Vec<_> = replayed(&browser, "/all").split("; ").map(str::to_owned).collect();
    pairs.sort();
    assert_eq!((browser.cookies.len(), pairs.join(" ")), (2, "a=1 b=\"2\"".into()));
}

#[test]
fn path_expiry_and_deletion_are_honoured() {
    let mut browser = holding("sid=wide; Path=/");
    browser.send(setting("sid=narrow; Path=/app/a").answer("Set-Cookie", "pref=1"));
    assert!(replayed(&browser, "/app/a/b").starts_with("sid=narrow; pref=1; sid=wide"));
    assert_eq!(replayed(&browser, "/app/ab"), "pref=1; sid=wide");

    browser
        .send(setting("sid=; Path=/; Expires=Thu, 01 Jan 1970 00:00:00 GMT").answer("Set-Cookie", "pref=2; Max-Age=1"));
    eventually("the cookie has expired", || replayed(&browser, "/app/ab").is_empty());
    assert_eq!(replayed(&browser, "/app/a"), "sid=narrow");
}

#[test]
fn a_browsers_own_copy_is_dropped_in_any_spelling() {
    for line in ["sid=x", "SID=x", " sid =x", "%73id=x", "a=1 sid=x", "a=1,sid=x", "SESSION=1 sid=x"] {
        let seen = Request::get("/app").header("cookie", format!("keep=1; {line}")).send(RIG.edge.port).seen();
        assert_eq!(seen.header("cookie"), Some("keep=1"), "{line}");
    }
}

#[test]
fn a_logout_counts_in_any_form_that_a_browser_takes() {
    for attribute in [
        "Expires=Thu, 01 Jan 1970 00:00:00 UTC",
        "expires=Thursday, 01-Jan-70 00:00:01 +0000",
        "Expires=Thu Jan  1 00:00:00 1970",
        "Max-Age=-1; Expires=Fri, 31 Dec 9999 23:59:59 GMT",
    ] {
        let mut browser = holding("sid=1; Path=/");
        browser.send(setting(&format!("sid=deleted; Path=/; {attribute}")));
        assert_eq!(replayed(&browser, "/app"), "", "{attribute}");
    }
}

#[test]
fn order_domains_and_same_site_are_a_browsers() {
    let mut browser = RIG.browser();
    let mut visit = |request: Request| {
        let seen = browser.send(request.header("host", "www.shop.example")).ok().seen();
        seen.header("cookie").unwrap_or_default().split("; SESSION").next().unwrap().to_owned()
    };
    let lines = [
        "z=1; SameSite=Strict",
        "a=1; SameSite=Lax",
        "m=1; Domain=.SHOP.example",
        "m=; Max-Age=0",
        "x=1; Domain=other.example",
        "y=1; Domain=example",
    ];
    visit(lines.iter().fold(Request::get("/all"), |request, line| request.answer("Set-Cookie", line)));
    visit(Request::get("/all").answer("Set-Cookie", "z=2; SameSite=Strict"));
    assert_eq!(visit(Request::get("/all")), "z=2; a=1; m=1");
    let from_other_site = |to| Request::get("/all").header("sec-fetch-site", "cross-site").header("sec-fetch-dest", to);
    assert_eq!([visit(from_other_site("document")), visit(from_other_site("image"))], ["a=1; m=1", "m=1"]);
}

#[test]
fn bytes_that_are_no_text_are_kept_as_they_are() {
    let mut browser = RIG.browser();
    browser.send(Request::get("/app").answer("Set-Cookie", b"sid=K\xf8ge")).ok();
    // The origin shows a byte that is not UTF-8 as one replacement character, so the stored form is checked too.
    assert_eq!(replayed(&browser, "/app"), "sid=K\u{fffd}ge");
    assert!(
        RIG.hash(&browser.id())
            .values()
            .filter_map(|b| encoding(&RIG).read_string(b))
            .any(|text| text.contains("Køge"))
    );
}

#[test]
fn a_remember_me_cookie_outlives_the_browser_and_the_others_do_not() {
    let remembering = || {
        let mut browser = holding("sid=1; Path=/");
        let response = browser.send(setting("pref=me; Path=/; Max-Age=2592000"));
        assert!(response.session_cookie().unwrap().contains("Max-Age=34560000"));
        assert!(
            response
                .all("set-cookie")
                .iter()
                .any(|line| line.starts_with("SESSION.open=") && !line.contains("Max-Age"))
        );
        assert_eq!(replayed(&browser, "/app"), "sid=1; pref=me");
        browser
    };
    let mut reopened = remembering();
    reopened.cookies.remove("SESSION.open");
    reopened.get("/other");
    assert_eq!((replayed(&reopened, "/app"), reopened.cookies.len()), ("pref=me".into(), 2));

    let idle = remembering();
    age(&RIG, &idle, "lastAccessedTime", 29 * 86_400_000);
    assert_eq!([replayed(&idle, "/app"), replayed(&idle, "/app")], ["pref=me", "pref=me"]);

    // Neither a logout nor a login at the edge leaves the session with its long life.
    for request in [setting("pref=; Path=/; Max-Age=0"), Request::post("/").update(r#"{"login":{"user":"brief"}}"#)] {
        let mut browser = remembering();
        assert!(!browser.send(request).session_cookie().unwrap().contains("Max-Age"));
        assert_eq!(number(&RIG, &browser.id(), "maxInactiveInterval"), 1800);
    }
    let response = RIG.logged_in("brief").send(setting("pref=dark; Path=/; Max-Age=2592000"));
    assert!(!response.session_cookie().unwrap().contains("Max-Age"));
}

#[test]
fn a_cookie_stored_in_format_1_is_replayed_and_can_be_deleted() {
    let origin = if Mode::current() == Mode::Middleware { String::new() } else { RIG.origin.url() };
    let field = format!("sessionAttr:edge.vault.{}", hex::encode(&Sha256::digest(format!("{origin}\nsid\n/"))[..12]));
    let stored = json!({"origin": origin, "name": "sid", "value": "old", "path": "/", "expires": null});
    for line in ["sid=; Path=/; Max-Age=0", "sid=; Path=/; Max-Age=0; Domain=shop.example"] {
        let mut browser = RIG.browser_with(json!({"set": {"a": 1}}));
        RIG.put(&browser.id(), &field, &encoding(&RIG).string(&stored.to_string()));
        assert_eq!(replayed(&browser, "/app"), "sid=old");
        browser.send(setting(line).header("host", "www.shop.example"));
        assert_eq!(replayed(&browser, "/app"), "");
    }
}
