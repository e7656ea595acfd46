//! What a copy of a bound session's cookies can't do.

use base64::prelude::{BASE64_STANDARD, Engine};
use edge_support::{Device, GATEWAY_TOKEN, Request, each_layout, gateway_question, in_parallel, now};
use serde_json::json;

use super::{MINUTE, assert_stranger, binding, bound, page, setup, with_cookie_from};

#[test]
fn copied_cookies_stop_working_after_ten_minutes_and_can_do_no_harm() {
    each_layout(setup("session.touch_interval = 0").variable("gateway_token", GATEWAY_TOKEN), |rig| {
        let (owner, _) = bound(rig, "olga");
        let before = rig.hash(&owner.id());
        let mut stale = with_cookie_from(rig, &owner, 10 * MINUTE);
        let mut prolonged = stale.clone();
        let value = prolonged.cookies.get_mut(&owner.short_cookie()).unwrap();
        *value = format!("{}.{}", now(), value.split_once('.').unwrap().1);
        let mut with_own = owner.clone();
        let (own, _) = bound(rig, "thief");
        with_own.cookies.insert(owner.short_cookie(), own.cookies[&own.short_cookie()].clone());
        assert_eq!(stale.get("/guarded").status, 307);

        for thief in [stale, prolonged, with_own] {
            ["/", "/off"].into_iter().for_each(|path| assert_stranger(&thief, Request::get(path)));
            assert!(thief.clone().get("/guarded").problem(401, "login-required").contains("bound to a device"));
            assert_eq!(thief.clone().send(page("/bound")).header("location"), Some("/login?next=%2Fbound"));
            assert_eq!(thief.clone().get("/.edge-session/me").ok().json()["authenticated"], false);
            let check = |path| thief.clone().send(gateway_question("forward-auth", GATEWAY_TOKEN, "GET", path));
            assert_eq!(check("/guarded").status, 401);
            assert!(!check("/").ok().all("cookie").concat().contains("SESSION"));

            for update in
                [json!({"logout": true}), json!({"revoke": "others"}), json!({"set": {"a": 1}, "rotate": true})]
            {
                thief.clone().update(update);
            }
            thief.clone().log_in("thief");
            assert_eq!(thief.clone().send(Request::post("/.edge-session/logout")).status, 204);
        }
        assert_eq!(rig.hash(&owner.id()), before);
        assert_eq!(with_cookie_from(rig, &owner, 5 * MINUTE).member("user"), "olga");

        assert_eq!(rig.admin("GET", "stats")["refused_cookies"], 1);
        assert!(rig.edge.admin("GET", "metrics", "").body.contains("\nedge_session_refused_cookies_total 1\n"));
        let lines = || rig.edge.log_lines().into_iter().filter(|line| line["type"] == "cookie-refused");
        let line = edge_support::until("it is logged", || lines().next());
        assert_eq!((&line["user"], &line["handle"], lines().count()), (&json!("olga"), &json!(owner.handle()), 1));
    });
}

#[test]
fn a_copied_id_reaches_no_origin_beside_another_id_or_in_a_header() {
    let rig = setup("cookie.header = 'X-Auth-Token'\ncookie.also_cookie = true").start();
    let (owner, _) = bound(&rig, "olga");
    let (id, stolen) = (owner.id(), owner.cookies["SESSION"].clone());
    assert_stranger(&rig.browser(), Request::get("/").header("x-auth-token", &id));
    rig.browser().send(Request::get("/guarded").header("x-auth-token", &id)).problem(401, "login-required");

    let own = rig.logged_in("thief").cookies["SESSION"].clone();
    let dead = BASE64_STANDARD.encode("0b9a3c1e-6f0d-4c55-9f3e-2a7d8e4b1c60");
    let many: String = (0..70).map(|n| format!("SESSION=id{n}; ")).collect();
    for before in [format!("SESSION={own}; "), format!("SESSION={dead}; "), many, "a=b, ".into(), "a=b ".into()] {
        for path in ["/", "/off"] {
            let request = Request::get(path).header("cookie", format!("{before}SESSION={stolen}"));
            let seen = format!("{:?}", request.send(rig.edge.port).ok().seen());
            assert!(!seen.contains(&stolen) && !seen.contains(&id) && !seen.contains("olga"), "{before}: {seen}");
        }
    }
}

#[test]
fn a_thief_can_not_bind_a_key_replay_a_proof_or_spoil_a_renewal() {
    let rig = setup("").start();
    let mut owner = rig.browser();
    let login = owner.log_in("olga");
    let mut thief = owner.clone();
    let mut other = Device::default();

    // Before the registration, the cookies hold no challenge and fetch none.
    other.identifier = format!("h{}", owner.handle());
    let by_other = |challenge: &str| Device::registration_with(&other.proof(json!({"jwk": other.jwk()}), challenge));
    assert_eq!(thief.send(other.question()).header("secure-session-challenge"), None);
    let from_cookie = format!("{}.{}", owner.handle(), thief.cookies[&thief.short_cookie()]);
    thief.send(by_other(&from_cookie)).problem(403, "bad-proof");

    let mut device = Device::default();
    device.identifier.clone_from(&other.identifier);
    owner.send(device.registration(&login)).ok();
    let mut thief = thief.ten_minutes_later();
    let challenge = device.fetch_challenge(&mut owner);
    let own_challenge = other.fetch_challenge(&mut thief);
    let old = binding(&rig, &owner).challenge(now() - 3 * MINUTE);
    let with_key = other.proof(json!({"jwk": other.jwk()}), &own_challenge);
    let attempts = [
        device.registration(&login),
        other.registration(&login),
        by_other(&own_challenge),
        other.answer(&own_challenge),
        other.question().header("secure-session-response", with_key),
        device.answer(&old),
    ];
    for attempt in attempts {
        thief.send(attempt).problem(403, "bad-proof");
    }

    // The owner's challenge still counts, and once only, however many send its proof at the same moment.
    let answers = in_parallel(6, |_| owner.clone().send(device.answer(&challenge)).status);
    assert_eq!(answers.iter().filter(|status| **status == 200).count(), 1, "{answers:?}");
    thief.send(device.answer(&challenge)).problem(403, "bad-proof");
    assert_stranger(&thief, Request::get("/"));
    device.renew(&mut owner);
}

#[test]
fn a_login_within_the_ten_minutes_neither_unbinds_nor_prolongs() {
    let rig = setup("").start();
    let (mut thief, _) = bound(&rig, "olga");
    let login = thief.log_in("olga");
    assert_eq!((login.header("secure-session-registration"), login.all("set-cookie").len()), (None, 1));
    assert_stranger(&thief.ten_minutes_later(), Request::get("/"));
}

#[test]
fn a_proof_of_another_kind_binds_nothing() {
    let rig = setup("").start();
    let mut browser = rig.browser();
    let login = browser.log_in("olga");
    let (device, challenge) = (Device::default(), Device::offered_challenge(&login));
    let jwk = device.jwk();
    let unsigned = device.proof(json!({"alg": "none", "jwk": jwk}), challenge);
    let proofs = [
        unsigned[..=unsigned.rfind('.').unwrap()].to_owned(),
        device.proof(json!({"alg": "HS256", "jwk": {"kty": "oct", "k": "AA"}}), challenge),
        device.proof(json!({"alg": "RS256", "jwk": jwk}), challenge),
        device.proof(json!({"typ": "JWT", "jwk": jwk}), challenge),
        device.proof(json!({"jwk": Device::default().jwk()}), challenge),
        device.proof(json!({"jwk": {"kty": "EC", "crv": "P-256", "x": "", "y": "AA"}}), challenge),
        device.proof(json!({"jwk": jwk, "kid": "k".repeat(4000)}), challenge),
        device.proof(json!({}), challenge),
        "\"".into(),
    ];
    for proof in proofs {
        browser.send(Device::registration_with(&proof)).problem(403, "bad-proof");
    }
    // The draft has the proof in quotes.
    browser.send(Device::registration_with(&format!("\"{}\"", device.proof(json!({"jwk": jwk}), challenge)))).ok();
}

#[test]
fn an_id_that_the_vault_has_replaced_is_bound_too_and_a_thief_drops_no_kept_cookie() {
    let rig = setup("[[route]]\nprefix = '/legacy'\nvault = ['*']").start();
    let mut owner = rig.browser();
    let login = owner.log_in("olga");
    let mut before_change = owner.clone();
    owner.send(Request::post("/legacy").answer("set-cookie", "sid=1").answer("set-cookie", "stay=1; Max-Age=99999"));
    assert_ne!(owner.id(), before_change.id());
    Device::bind(&mut before_change, &login);
    assert_eq!(before_change.member("user"), "olga");
    assert_stranger(&before_change.ten_minutes_later(), Request::get("/legacy"));

    // Without the cookie that shows an open browser, the owner would lose the kept `sid`.
    let mut thief = rig.browser();
    thief.cookies.insert("SESSION".into(), owner.cookies["SESSION"].clone());
    assert_stranger(&thief, Request::get("/legacy"));
    assert!(owner.get("/legacy").ok().seen().all("cookie").concat().contains("sid=1"));
}
