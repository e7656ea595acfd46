//! Sessions that the edge did not make as it is configured: other encodings, ids and types, and damage.

use base64::prelude::{BASE64_STANDARD, Engine};
use edge_session::codec::{Encoding, security};
use edge_support::{Browser, Mode, Request, Rig, Setup, each_form, each_layout, eventually, now};
use serde_json::json;

use crate::{encoding, status};

const CONTEXT: &str = "sessionAttr:SPRING_SECURITY_CONTEXT";

/// Stores a session as a Spring app would, and gives a browser that has this cookie for it.
fn springs(rig: &Rig, id: &str, cookie: &str, encoding: Encoding) -> Browser {
    rig.put(id, "creationTime", &encoding.long(now()));
    rig.put(id, "lastAccessedTime", &encoding.long(now()));
    rig.put(id, "maxInactiveInterval", &encoding.int(1800));
    let mut browser = rig.browser();
    browser.cookies.insert("SESSION".into(), cookie.into());
    browser
}

pub fn logged_in_by_spring(rig: &Rig, id: &str, user: &str, roles: &[&str]) -> Browser {
    let roles: Vec<_> = roles.iter().map(ToString::to_string).collect();
    let browser = springs(rig, id, id, encoding(rig));
    rig.put(id, CONTEXT, &security::write(encoding(rig), user, &roles));
    browser
}

#[test]
fn a_session_is_read_and_written_in_its_own_encoding() {
    each_layout(Setup::new(""), |rig| {
        let other = if rig.encoding == "jdk" { Encoding::JsonTyped } else { Encoding::Jdk };
        let mut browser = springs(rig, "older", "older", other);
        rig.put("older", "sessionAttr:cart", &other.encode(&json!([7])).unwrap());
        browser.update(json!({"login": {"user": "mover"}, "set": {"list": [1]}, "timeout": 600}));
        assert_eq!(browser.data(), json!({"cart": [7], "list": [1]}));
        let hash = rig.hash(&browser.cookies["SESSION"]);
        assert!(hash.values().all(|bytes| other.decode(bytes).is_ok()));
        assert_eq!(hash["sessionAttr:list"], other.encode(&json!([1])).unwrap());

        let (newer, handle) = (rig.logged_in("mover"), browser.handle());
        assert!(encoding(rig).read_integer(&rig.hash(&newer.id())["creationTime"]).is_some());
        assert_eq!(rig.admin("GET", "sessions")["sessions"].as_array().unwrap().len(), 2);
        assert_eq!(rig.admin("DELETE", "users/mover/sessions")["revoked"], 2);
        assert_eq!((browser.context(), rig.keys("*index*")), (None, vec![]));
        assert_eq!(rig.await_ending(&handle)["data"], json!({"cart": [7], "list": [1]}));
        assert!(rig.edge.process.log().contains("store.encoding"));
    });
}

#[test]
fn an_app_that_is_changing_its_serializer_may_mix_two_in_one_hash() {
    let rig = Setup::new("").form("indexed", "json-typed").namespace("my app:v2").start();
    let browser = springs(&rig, "mixed", "mixed", Encoding::Jdk);
    rig.put("mixed", "lastAccessedTime", &Encoding::Json.long(now()));
    rig.put("mixed", "sessionAttr:old", &Encoding::Jdk.encode(&json!([1])).unwrap());
    rig.put("mixed", "sessionAttr:new", &Encoding::JsonTyped.encode(&json!([2])).unwrap());
    assert_eq!(browser.data(), json!({"old": [1], "new": [2]}));
}

#[test]
fn an_unreadable_session_harms_no_other_and_can_be_ended() {
    each_layout(Setup::new(""), |rig| {
        let browsers = [(); 4].map(|()| rig.logged_in("unlucky"));
        let (ids, handles) = (browsers.each_ref().map(Browser::id), browsers.each_ref().map(Browser::handle));
        ids[1..].iter().for_each(|id| rig.put(id, "creationTime", b"\x09\x80"));
        assert_eq!(status(&browsers[1]), "unknown");
        for list in ["sessions", "users/unlucky/sessions"] {
            assert_eq!(rig.admin("GET", list)["sessions"].as_array().unwrap().len(), 1);
        }

        browsers[1].clone().update(json!({"logout": true}));
        assert_eq!(rig.edge.admin("DELETE", &format!("sessions/{}", handles[2]), "").status, 204);
        assert_eq!(rig.admin("DELETE", "users/unlucky/sessions")["revoked"], 2);
        assert!(ids[1..].iter().all(|id| rig.hash(id).is_empty()) && browsers[0].context().is_none());
        assert!(handles[2..].iter().all(|handle| rig.await_ending(handle)["reason"] == "revoked"));
    });
}

#[test]
fn ids_of_any_generator_are_found_and_a_new_one_keeps_the_old_ones_form() {
    let rig = Rig::new("");
    let uuid = |n: u8| format!("0b9a3c1e-6f0d-4c55-9f3e-2a7d8e4b1c6{n}");
    let custom = "q+Zx/0aK3n1u9Yw7Tt2LbQ==";
    for (id, is_base64, suffix) in [
        (uuid(0), false, ""),
        (uuid(1), true, ""),
        (uuid(2), true, ".node1"),
        (uuid(3), false, ".node.1"),
        (custom.into(), false, ""),
        (format!("eu:{custom}"), true, ".node1"),
    ] {
        let spell =
            |id: &str| if is_base64 { BASE64_STANDARD.encode([id, suffix].concat()) } else { [id, suffix].concat() };
        let mut browser = springs(&rig, &id, &spell(&id), Encoding::Jdk);
        let handle = browser.handle();
        browser.log_in("formal");
        let new: String = rig.redis.run("HGET", (rig.ledger_key(&handle, &format!("session:{handle}")), "id"));
        assert!(new != id && browser.cookies["SESSION"] == spell(&new), "{id}");
        assert_eq!(browser.handle(), handle);
    }
}

#[test]
fn no_id_names_another_of_springs_keys() {
    let rig = Setup::new("").form("reactive-indexed", "jdk").start();
    let id = rig.logged_in("kim").id();
    for other in ["expirations", &format!("expires:{id}"), &format!("{id}:idx"), "index:PRINCIPAL_NAME_INDEX_NAME:kim"]
    {
        assert_eq!(rig.keys(&format!("sessions:{other}")).len(), 1);
        for cookie in [other.to_owned(), BASE64_STANDARD.encode(other), format!("{other}.node1")] {
            let mut browser = rig.browser();
            browser.cookies.insert("SESSION".into(), cookie);
            assert_eq!(status(&browser), "unknown");
        }
    }
}

#[test]
fn a_hash_tag_in_the_namespace_puts_every_key_in_its_slot() {
    let rig = Setup::new("[[route]]\nprefix = '/app'\nvault = '*'").namespace("{shop}:session").start();
    let mut browsers = ["one", "two"].map(|name| {
        let mut browser = rig.browser_with(json!({"set": {"name": name}}));
        browser.log_in(name);
        let before = browser.clone();
        browser.send(Request::get("/app").answer("Set-Cookie", "sid=1")).ok();
        (before, browser, name)
    });
    for (before, browser, name) in &mut browsers {
        assert_eq!([before.data(), browser.data()], [json!({"name": name}), json!({"name": name})]);
        let handle = browser.handle();
        browser.update(json!({"logout": true}));
        assert_eq!(rig.await_ending(&handle)["reason"], "logout");
    }
    if Mode::current() == Mode::Whole {
        assert!(rig.redis.keys("*").iter().all(|key| key.starts_with("{shop}:session:")));
    }
}

#[test]
fn a_login_cannot_silently_keep_a_role_that_it_took_away() {
    let demotion = json!({"login": {"user": "boss", "roles": ["ROLE_USER"]}});
    let rig = Rig::new("");
    let mut browser = logged_in_by_spring(&rig, "kept", "boss", &["ROLE_USER", "ROLE_ADMIN", "FACTOR_PASSWORD"]);
    assert!(browser.try_update(&demotion).problem(502, "bad-update").contains("store.identity"));
    let context = rig.hash("kept")[CONTEXT].clone();
    browser.update(json!({"login": {"user": "boss", "roles": ["ROLE_ADMIN", "ROLE_USER"]}}));
    assert_eq!(rig.hash(&browser.cookies["SESSION"])[CONTEXT], context);

    let rig = Rig::new("store.identity = 'security-context'");
    let mut browser = logged_in_by_spring(&rig, "changed", "boss", &["ROLE_ADMIN"]);
    browser.update(demotion);
    assert_eq!(browser.member("roles"), json!(["ROLE_USER"]));
}

#[test]
fn a_login_counts_only_with_the_required_authorities() {
    let rig = Rig::new(
        "store.required_authorities = ['FACTOR_OTT']\nstore.identity = 'security-context'\n\
         [[route]]\nprefix = '/in'\nrequire = 'login'",
    );
    let mut half = logged_in_by_spring(&rig, "half", "twice", &["ROLE_USER", "FACTOR_PASSWORD"]);
    assert_eq!((half.member("user"), half.member("roles")), (json!(null), json!([])));
    half.get("/in").problem(401, "login-required");
    assert!(half.try_update(json!({"login": {"user": "twice"}})).problem(502, "bad-update").contains("required_auth"));
    logged_in_by_spring(&rig, "whole", "twice", &["FACTOR_PASSWORD", "FACTOR_OTT"]).get("/in").ok();

    assert_eq!(rig.admin("GET", "users/twice/sessions")["sessions"].as_array().unwrap().len(), 1);
    assert_eq!((&rig.admin("DELETE", "users/twice/sessions")["revoked"], half.context()), (&json!(2), None));
}

#[test]
fn the_context_never_passes_max_bytes_whoever_made_the_login() {
    let groups: Vec<_> = (0..200).map(|n| format!("GROUP_{n:038}")).chain(["ROLE_LAST".into()]).collect();
    let groups: Vec<_> = groups.iter().map(String::as_str).collect();
    let route = "[[route]]\nprefix = '/'\nrequire_roles = ['ROLE_LAST']\nroles_header = 'X-Roles'";
    let rig = Rig::new(route);
    let mut browser = logged_in_by_spring(&rig, "groups", "joiner", &groups);
    browser.update(json!({"set": {"cart": "x".repeat(2500)}}));
    let seen = browser.get("/").ok().seen();
    let context = seen.context().unwrap();
    assert!(["edge-session", "x-roles"].iter().all(|name| seen.header(name).unwrap().len() <= 6000));
    assert!((2900..=3001).contains(&context["roles"].to_string().len()) && context["roles_truncated"] == true);
    assert!(context["data"]["cart"].is_string());

    let seen = logged_in_by_spring(&rig, "name", &"n".repeat(5950), &["ROLE_LAST"]).get("/").ok().seen();
    assert!(seen.header("edge-session").unwrap().len() <= 6000 && seen.context().unwrap()["authenticated"] == true);

    let rig = Rig::new(&format!("context.roles = ['ROLE_*']\n{}", route.replace("ROLE_LAST", groups[7])));
    let seen = logged_in_by_spring(&rig, "groups", "joiner", &groups).get("/").ok().seen();
    let context = seen.context().unwrap();
    assert_eq!((&context["roles"], context.get("roles_truncated")), (&json!(["ROLE_LAST"]), None));
    assert_eq!(seen.header("x-roles"), Some("ROLE_LAST"));
}

#[test]
fn a_number_keeps_its_java_type() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
        let long = |n| {
            if rig.encoding == "json-typed" {
                format!(r#"["java.lang.Long",{n}]"#).into()
            } else {
                encoding(rig).long(n)
            }
        };
        rig.put(&browser.id(), "sessionAttr:customerId", &long(7));
        browser.update(json!({"set": {"customerId": 42}}));
        assert_eq!(rig.hash(&browser.id())["sessionAttr:customerId"], long(42));
    });
}

#[test]
fn an_origin_cannot_turn_springs_objects_into_maps_by_accident() {
    let rig = Setup::new("").form("indexed", "json-typed").start();
    let mut browser = rig.browser_with(json!({"set": {"a": 1}}));
    let items = br#"["java.util.ArrayList",[{"@class":"shop.Item","sku":"mug"}]]"#;
    rig.put(&browser.id(), "sessionAttr:items", items);
    browser.update(json!({"set": {"items": [{"sku": "mug"}]}}));
    let longer = json!({"items": [{"sku": "mug"}, {"sku": "lamp"}], "a": 2});
    assert!(browser.try_update(json!({"set": longer})).problem(502, "bad-update").contains("\"items\""));
    assert_eq!((&*rig.hash(&browser.id())["sessionAttr:items"], &browser.data()["a"]), (&items[..], &json!(1)));
    browser.update(json!({"remove": ["items"], "set": longer}));
    assert_eq!(browser.data(), longer);
}

#[test]
fn a_redis_that_is_full_stops_no_read_even_of_a_session_not_seen_before() {
    let redis = std::sync::Arc::new(edge_support::Redis::single(""));
    let settings = "context.csrf = 'plain'\nsession.create = 'always'\nsession.max_lifetime = '1h'";
    let rig = Setup::new(settings).on(&redis).without_reaper().start();
    let mut browser = logged_in_by_spring(&rig, "unseen", "reader", &[]);
    let overdue = springs(&rig, "overdue", "overdue", Encoding::Jdk);
    rig.put("overdue", "creationTime", &Encoding::Jdk.long(now() - 7_200_000));
    redis.node().exec("CONFIG SET maxmemory 1");
    let handle = browser.handle();
    assert_eq!(
        (browser.member("user"), status(&rig.browser()), status(&overdue)),
        (json!("reader"), "none".into(), "unknown".into())
    );
    browser.try_update(json!({"set": {"a": 1}})).problem(503, "store-unavailable");

    redis.node().exec("CONFIG SET maxmemory 0");
    assert_eq!(browser.handle(), handle);
    eventually("its events are written", || rig.history(&handle) == ["created", "login"]);
}
