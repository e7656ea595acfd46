//! How the id travels.

use base64::prelude::{BASE64_STANDARD, Engine};
use edge_support::{Request, Rig, each_form};
use serde_json::json;

use crate::status;

const NEVER_ISSUED: &str = "0b9f6c1e-7d52-4a38-9c41-5e2f8a6d3b70";

fn is_found(rig: &Rig, cookies: &str) -> bool {
    Request::get("/").header("cookie", cookies).send(rig.edge.port).ok().seen().context().is_some()
}

#[test]
fn the_id_is_written_as_the_layouts_spring_writes_it_and_read_in_both_forms() {
    each_form(|rig| {
        let mut browser = rig.browser();
        let response = browser.update(json!({"set": {"a": 1}}));
        let (raw, encoded) = (browser.id(), BASE64_STANDARD.encode(browser.id()));
        let written = if rig.layout.starts_with("reactive") { &raw } else { &encoded };
        assert_eq!(response.session_cookie().unwrap(), format!("SESSION={written}; HttpOnly; SameSite=Lax; Path=/"));
        assert!(is_found(rig, &format!("SESSION={raw}")) && is_found(rig, &format!("SESSION=\"{encoded}\"")));
    });
}

#[test]
fn other_cookies_do_not_hide_it_and_arrive_as_sent() {
    each_form(|rig| {
        let id = rig.browser_with(json!({"set": {"a": 1}})).id();
        let line = format!(r#"prefs={{"a":"x y"}}; flag;é=1;  SESSION={id}"#);
        let seen = Request::get("/").header("cookie", &line).send(rig.edge.port).seen();
        assert_eq!((seen.header("cookie"), seen.context().is_some()), (Some(line.as_str()), true));

        let lines =
            Request::get("/").header("cookie", "a=1").header("cookie", format!("SESSION={id}")).header("cookie", "b=2");
        let seen = lines.send(rig.edge.port).seen();
        assert_eq!(
            (seen.header("cookie").unwrap(), seen.context().is_some()),
            (format!("a=1; SESSION={id}; b=2").as_str(), true)
        );
    });
}

#[test]
fn the_first_live_cookie_counts_among_64() {
    each_form(|rig| {
        let [first, second] = [1, 2].map(|n| rig.browser_with(json!({"set": {"n": n}})).id());
        let dead = |count: usize| (0..count).map(|n| format!("SESSION=dead-{n}; ")).collect::<String>();
        let line = format!("{}SESSION={first}; SESSION={second}; {}", dead(50), dead(1));
        assert_eq!(
            Request::get("/").header("cookie", line).send(rig.edge.port).seen().context().unwrap()["data"]["n"],
            1
        );
        assert!(is_found(rig, &format!("SESSION={first}; {}", dead(500))));
        assert!(!is_found(rig, &format!("{}SESSION={first}", dead(64))));
    });
}

#[test]
fn an_unknown_or_broken_id_is_no_session_and_is_never_adopted() {
    each_form(|rig| {
        let live = rig.browser_with(json!({"set": {"a": 1}})).id();
        let other_key = format!("expires:{live}");
        let long = "A".repeat(5000);
        for value in
            [NEVER_ISSUED, "%%%", "=", "expirations", "é", &long, &other_key, &BASE64_STANDARD.encode(&other_key)]
        {
            let mut browser = rig.browser();
            browser.cookies.insert("SESSION".into(), value.into());
            assert_eq!(status(&browser), "unknown", "{value}");
            browser.update(json!({"set": {"a": 1}}));
            assert!(browser.id().len() == 36 && browser.id() != value);
        }
        assert!(rig.hash(NEVER_ISSUED).is_empty());
    });
}

#[test]
fn the_origins_cookies_stay_beside_it_and_no_cache_may_keep_it() {
    each_form(|rig| {
        let cached = Request::get("/")
            .answer("Set-Cookie", "a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT")
            .answer("Set-Cookie", "b=2")
            .answer("Cache-Control", "public, max-age=43200")
            .answer("CDN-Cache-Control", "max-age=43200")
            .answer("Surrogate-Control", "max-age=43200")
            .answer("Vary", "Accept, Edge-Session");
        let response = rig.browser().send(cached.clone().update(json!({"login": {"user": "cached"}})));
        assert_eq!(
            (response.all("set-cookie").len(), response.header("cache-control")),
            (3, Some("private, no-store"))
        );
        assert!(!response.headers.iter().any(|(_, value)| value.contains("43200")));

        let response = rig.browser().send(cached);
        assert_eq!(response.header("cache-control"), Some("public, max-age=43200"));
        assert_eq!(response.header("vary"), Some("Accept, Cookie"));
    });
}

#[test]
fn it_is_secure_unless_the_host_is_local() {
    each_form(|rig| {
        for (host, secure) in
            [("shop.example", true), ("localhost.example", true), ("localhost:3000", false), ("[::1]:80", false)]
        {
            let response = rig.browser().send(Request::get("/").header("host", host).update(json!({"set": {"a": 1}})));
            assert_eq!(response.session_cookie().unwrap().contains("Secure"), secure, "{host}");
        }
    });
}

#[test]
fn settings_shape_the_cookie_and_its_removal() {
    let rig = Rig::new(
        "cookie = {name = 'SID', domain = 'shop.example', path = '/app', same_site = 'None', partitioned = true, base64 = false}",
    );
    let mut browser = rig.browser();
    let set = browser.update(json!({"set": {"a": 1}}));
    let attributes = "HttpOnly; SameSite=None; Partitioned; Secure; Path=/app; Domain=shop.example";
    assert_eq!(set.header("set-cookie").unwrap(), format!("SID={}; {attributes}", browser.cookies["SID"]));
    assert_eq!((browser.cookies["SID"].len(), browser.data()), (36, json!({"a": 1})));
    let cleared = browser.update(json!({"logout": true}));
    assert_eq!(cleared.header("set-cookie").unwrap(), format!("SID=; {attributes}; Max-Age=0"));
}

#[test]
fn a_header_can_carry_the_id() {
    let rig = Rig::new("cookie.header = 'X-Auth-Token'");
    let response = rig.browser().log_in("api");
    let id = response.header("x-auth-token").unwrap();
    assert_eq!((id.len(), response.header("set-cookie")), (36, None));
    let request = Request::get("/").header("X-Auth-Token", id);
    assert_eq!(request.send(rig.edge.port).seen().context().unwrap()["user"], "api");
    assert!(!is_found(&rig, &format!("SESSION={id}")));
    assert_eq!(request.clone().update(json!({"logout": true})).send(rig.edge.port).header("x-auth-token"), Some(""));
    assert_eq!(request.send(rig.edge.port).seen().header("edge-session-status"), Some("unknown"));
}

#[test]
fn an_origin_can_set_it_at_one_path_and_clear_it_at_another() {
    let rig = Rig::new("");
    let (mut browser, springs) = (rig.browser(), rig.logged_in("mover"));
    let lines = [format!("SESSION={}; Path=/", springs.cookies["SESSION"]), "SESSION=; Path=/old; Max-Age=0".into()];
    let request = lines.iter().fold(Request::get("/"), |request, line| request.answer("Set-Cookie", line));
    assert_eq!(browser.send(request.update(json!({"set": {"a": 1}}))).ok().all("set-cookie"), lines);

    let request = Request::get("/").answer("Set-Cookie", &lines[1]).update(json!({"set": {"b": 2}}));
    assert_eq!(springs.with_cookies(request).send(rig.edge.port).ok().all("set-cookie"), [&lines[1]]);
    assert_eq!(springs.data(), json!({"a": 1, "b": 2}));
}

#[test]
fn it_is_secure_behind_a_proxy_that_ends_tls_and_sends_its_own_host() {
    let rig = Rig::new("proxy.trusted_proxies = ['127.0.0.1/32']");
    for (scheme, is_secure) in [("https", true), ("http", false)] {
        let request = Request::post("/").header("x-forwarded-proto", scheme).update(json!({"set": {"a": 1}}));
        assert_eq!(request.send(rig.edge.port).session_cookie().unwrap().contains("; Secure"), is_secure, "{scheme}");
    }
}
