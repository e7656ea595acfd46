//! Each member of `Edge-Session-Update`, and each update that is refused.

use edge_support::{Request, Rig, each_form};
use serde_json::{Value, json};

use crate::{number, status};

#[test]
fn set_and_remove_change_those_attributes_and_no_others() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"set": {"a": 1, "b": 2, "c": 3, "d": 4}}));
        let response = browser.update(json!({"set": {"a": 5, "b": null}, "remove": ["c", "never"]}));
        assert_eq!((response.session_cookie(), response.header("edge-session-update")), (None, None));
        assert_eq!(browser.data(), json!({"a": 5, "d": 4}));
        assert!(!rig.hash(&browser.id()).keys().any(|field| field.ends_with(":b") || field.ends_with(":c")));
    });
}

#[test]
fn login_changes_the_id_and_keeps_anonymous_data() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"set": {"cart": [7]}}));
        let (planted, handle) = (browser.clone(), browser.handle());
        browser.log_in("alice");
        let context = browser.context().unwrap();
        assert_eq!((&context["user"], &context["roles"]), (&json!("alice"), &json!(["ROLE_USER"])));
        assert_eq!((&context["handle"], &context["data"]), (&json!(handle), &json!({"cart": [7]})));
        assert!(context["authenticated_at"].as_i64() >= context["created"].as_i64());
        assert_eq!(status(&planted), "unknown");

        let first = browser.clone();
        browser.update(json!({"login": {"user": "alice"}}));
        assert_eq!((browser.handle(), browser.member("roles"), status(&first)), (handle, json!([]), "unknown".into()));
    });
}

#[test]
fn another_users_login_ends_the_session_and_its_data() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"login": {"user": "first"}, "set": {"private": 1}}));
        let (first, handle) = (browser.clone(), browser.handle());
        browser.log_in("second");
        assert_eq!((browser.member("user"), browser.data()), (json!("second"), json!({})));
        assert_ne!(browser.handle(), handle);
        assert_eq!(status(&first), "unknown");
        assert_eq!(rig.history(&handle), ["created", "login", "deleted/replaced"]);
    });
}

#[test]
fn rotate_changes_only_the_id() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"login": {"user": "rota", "roles": ["R"]}, "set": {"a": 1}}));
        let (old, mut before) = (browser.clone(), browser.context().unwrap());
        browser.update(json!({"rotate": true}));
        let after = browser.context().unwrap();
        before["expires"] = after["expires"].clone();
        assert_eq!((after, status(&old)), (before, "unknown".into()));
    });
}

#[test]
fn logout_ends_the_session_and_always_clears_the_cookie() {
    each_form(|rig| {
        let mut browser = rig.logged_in("leaver");
        let mut ended = browser.clone();
        for browser in [&mut browser, &mut ended.clone(), &mut rig.browser()] {
            assert!(browser.update(json!({"logout": true})).session_cookie().unwrap().contains("Max-Age=0"));
        }
        assert_eq!(status(&ended), "unknown");

        let old_id = ended.id();
        ended.update(json!({"set": {"a": 1}}));
        assert_ne!(ended.id(), old_id);
        assert_eq!(ended.member("user"), Value::Null);
    });
}

#[test]
fn a_set_beside_logout_starts_a_new_session() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"login": {"user": "flash"}, "set": {"a": 1}}));
        let old = browser.clone();
        browser.update(json!({"set": {"flash": "bye"}, "logout": true}));
        assert_eq!((browser.member("user"), browser.data()), (Value::Null, json!({"flash": "bye"})));
        assert_eq!(status(&old), "unknown");
    });
}

#[test]
fn remember_outlives_the_browser_and_a_change_of_id() {
    each_form(|rig| {
        let mut browser = rig.browser();
        assert!(!browser.log_in("remy").session_cookie().unwrap().contains("Max-Age"));
        for update in [json!({"remember": true}), json!({"rotate": true})] {
            assert!(browser.update(update).session_cookie().unwrap().contains("Max-Age=34560000"));
            assert_eq!(number(rig, &browser.id(), "maxInactiveInterval"), 30 * 24 * 3600);
        }
        browser.update(json!({"timeout": 3600}));
        assert_eq!(number(rig, &browser.id(), "maxInactiveInterval"), 3600);
    });
}

#[test]
fn several_lines_apply_in_order_as_one_change() {
    each_form(|rig| {
        let mut browser = rig.browser();
        let request = Request::post("/")
            .update(r#"{"set":{"a":1,"b":"x,y"}}, {"remove":["a"]}"#)
            .update(r#"{"set":{"c":"\u00e9é"}}"#);
        browser.send(request).ok();
        assert_eq!(browser.data(), json!({"b": "x,y", "c": "éé"}));
        browser.send(Request::post("/").update(r#"{"logout":true}"#).update("{oops")).problem(502, "bad-update");
        assert_eq!(browser.data()["b"], "x,y");
    });
}

#[test]
fn a_faulty_update_is_refused_whole() {
    let deep = (0..33).fold(json!(1), |inner, _| json!([inner]));
    let members = [
        (json!({"sett": {}}), "sett"),
        (json!({"logout": "yes"}), "true or false"),
        (json!({"login": {"user": ""}}), "login.user"),
        (json!({"login": {"user": 7}}), "login.user"),
        (json!({"login": {"user": "a", "roles": "R"}}), "login.roles"),
        (json!({"login": {"user": "a", "password": "s3cret"}}), "password"),
        (json!({"remove": "a"}), "list"),
        (json!({"remove": ["edge.handle"]}), "reserved"),
        (json!({"set": {"SPRING_SECURITY_CONTEXT": 1}}), "reserved"),
        (json!({"set": {"org.springframework.x": 1}}), "reserved"),
        (json!({"set": {"PRINCIPAL_NAME_INDEX_NAME": "root"}}), "reserved"),
        (json!({"set": {"": 1}}), "name"),
        (json!({"set": {"deep": deep}}), "32 deep"),
        (json!({"set": {"huge": "x".repeat(65_536)}}), "65536 bytes"),
        (json!({"set": {"past64Bits": u64::MAX}}), "past64Bits"),
        (json!({"timeout": 0}), "timeout"),
        (json!({"timeout": 1e300}), "timeout"),
        (json!({"revoke": "all"}), "revoke"),
    ];
    let texts: [&[u8]; 6] =
        [b"", b"[]", b"null", b"{\"set\":{\"a\":\"\xe9\"}}", br#"{"set":{"a":"\ud800"}}"#, &[b'['; 60_000]];
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"set": {"a": 0}}));
        for (update, cause) in &members {
            let response = browser.send(Request::post("/").update(r#"{"set":{"a":1}}"#).update(update));
            assert!(response.problem(502, "bad-update").contains(cause), "{response:?}");
            assert_eq!(response.session_cookie(), None);
        }
        for text in texts {
            browser.send(Request::post("/").answer("edge-session-update", text)).problem(502, "bad-update");
        }
        assert_eq!(browser.data(), json!({"a": 0}));
        assert!(rig.edge.process.log().contains(r#""type":"bad-update""#));
    });
}

#[test]
fn a_session_has_a_size_limit_and_can_always_shrink() {
    let rig = Rig::new("");
    let mut browser = rig.browser();
    let piece = |n: usize| json!({"set": {n.to_string(): "x".repeat(60_000)}});
    (0..17).for_each(|n| drop(browser.update(piece(n))));
    assert!(browser.try_update(piece(17)).problem(502, "bad-update").contains("1048576 bytes"));
    browser.update(json!({"remove": ["0"], "rotate": true}));
    browser.update(piece(17));

    let many = |count: usize| json!({"set": (0..count).map(|n| (n.to_string(), json!(n))).collect::<Value>()});
    rig.browser().try_update(many(1001)).problem(502, "bad-update");
    let mut browser = rig.browser_with(many(1000));
    browser.log_in("hoarder");
    assert_eq!(rig.admin("GET", &format!("sessions/{}", browser.handle()))["data"], many(1000)["set"]);
}

#[test]
fn nothing_is_stored_until_something_is_set() {
    let rig = Rig::new("");
    let mut browser = rig.browser();
    browser.get("/");
    browser.send(Request::new("OPTIONS", "/"));
    browser.send(Request::get("/").answer_status(500));
    browser.update(json!({"remove": ["a"], "rotate": true, "timeout": 60, "remember": true, "revoke": "others"}));
    assert_eq!((browser.cookies.len(), rig.leftovers()), (0, vec![]));
}

#[test]
fn create_always_gives_the_origin_the_new_cookie() {
    let rig = Rig::new("session.create = 'always'");
    let mut browser = rig.browser();
    assert_eq!(browser.send(Request::new("OPTIONS", "/")).session_cookie(), None);
    browser.cookies.extend([("SESSION".into(), "planted".into()), ("other".into(), "1".into())]);
    let seen = browser.get("/").seen();
    assert_eq!(seen.header("cookie").unwrap(), format!("other=1; SESSION={}", browser.cookies["SESSION"]));
    assert_eq!(seen.context().unwrap()["handle"], browser.handle());
    assert_ne!(browser.id(), "planted");
    assert_eq!(browser.get("/").session_cookie(), None);
}

#[test]
fn a_member_that_is_null_counts_as_absent() {
    let rig = Rig::new("[[route]]\nprefix = '/narrow'\nallow = ['set']");
    let mut browser = rig.browser_with(json!({"login": {"user": "ann", "roles": null}, "remove": null}));
    let update = json!({"login": null, "logout": null, "timeout": null, "revoke": null, "set": {"a": 1}});
    browser.send(Request::post("/narrow").update(update)).ok();
    assert_eq!((browser.member("user"), browser.data()), (json!("ann"), json!({"a": 1})));
    browser.try_update(json!({"logn": null})).problem(502, "bad-update");
}
