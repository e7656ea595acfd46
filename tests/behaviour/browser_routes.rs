//! `me` and `logout`.

use edge_support::{Request, Rig, Setup};
use serde_json::json;

use crate::{age, number, status};

const ME: &str = "/.edge-session/me";
const LOGOUT: &str = "/.edge-session/logout";

#[test]
fn they_are_off_by_default_and_need_the_cookie_to_reach_them() {
    let rig = Rig::new("");
    let mut browser = rig.logged_in("ann");
    browser.get(ME).problem(404, "not-found");
    browser.send(Request::post(LOGOUT)).problem(404, "not-found");
    assert_eq!(browser.member("user"), "ann");
    assert!(Setup::new("session.browser_routes = true\ncookie.path = '/a'").mistake(&[ME])[0].contains("cookie.path"));
}

#[test]
fn me_tells_the_login_and_no_attribute_and_does_not_extend() {
    let rig = Rig::new("session.browser_routes = true\nsession.create = 'always'\ncontext.roles = ['ROLE_*']");
    let nobody = rig.browser().get(ME).ok();
    assert_eq!(nobody.json(), json!({"authenticated": false, "user": null, "roles": [], "expires": null}));
    assert_eq!(nobody.session_cookie(), None);

    let mut browser =
        rig.browser_with(json!({"login": {"user": "ann", "roles": ["ROLE_A", "inner"]}, "set": {"a": 1}}));
    age(&rig, &browser, "lastAccessedTime", 60_000);
    let accessed = number(&rig, &browser.id(), "lastAccessedTime");
    let me = browser
        .send(Request::get(ME).header("authorization", "Bearer x").header("origin", "https://other.example"))
        .ok();
    assert_eq!(
        me.json(),
        json!({"authenticated": true, "user": "ann", "roles": ["ROLE_A"], "expires": accessed + 1_800_000})
    );
    assert_eq!((me.header("cache-control"), me.header("access-control-allow-origin")), (Some("no-store"), None));
    assert_eq!(browser.get(ME).json(), me.json());
}

#[test]
fn logout_ends_the_session_unless_another_site_asks() {
    let rig = Rig::new("session.browser_routes = true");
    let mut browser = rig.logged_in("ann");
    let (handle, old_tab) = (browser.handle(), browser.clone());
    let question = browser.get(LOGOUT).ok().body;
    assert!(question.contains("logged in as ann") && question.contains(&format!(r#"method="post" action="{LOGOUT}""#)));
    browser.send(Request::new("DELETE", LOGOUT)).problem(405, "method-not-allowed");
    for (name, value) in
        [("sec-fetch-site", "cross-site"), ("sec-fetch-site", "same-site"), ("origin", "https://other.example")]
    {
        browser.send(Request::post(LOGOUT).header(name, value)).problem(403, "cross-site");
    }
    assert_eq!(browser.send(Request::post(LOGOUT).header("sec-fetch-site", "same-origin")).status, 204);
    assert_eq!((browser.cookies.len(), status(&old_tab)), (0, "unknown".into()));
    assert_eq!(rig.history(&handle), ["created", "login", "deleted/logout"]);

    let by_form = browser.send(Request::post(LOGOUT).header("sec-fetch-mode", "navigate"));
    assert_eq!((by_form.status, by_form.header("location")), (303, Some("/")));
}
