//! From a guarded page to the provider and back.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use edge_support::{Provider, Request, in_parallel, now, parameters, until};
use serde_json::json;

use super::{KEY, bearer, begin, forget_provider, location, logged_in, page, setup, start, try_login};

#[test]
fn a_stranger_comes_back_to_the_page_with_an_ordinary_login() {
    let provider = Provider::start();
    let rules = "user_claim = 'email'\nroles_claim = 'realm.roles'\nallow = { email = '*@corp.example' }";
    let rig = setup(&provider, "session.max_per_user = 1", rules).start();
    let claims =
        json!({"sub": "1", "email": "ann@corp.example", "email_verified": true, "realm": {"roles": ["staff"]}});
    let mut browser = rig.browser_with(json!({"set": {"cart": [7]}}));
    let (planted, handle) = (browser.clone(), browser.handle());
    browser.get("/tool").problem(401, "login-required");

    let address = begin(&mut browser, "/tool/a%20b?x=1&y=%26");
    assert_eq!(parameters(&address)["code_challenge_method"], "S256");
    assert_eq!(location(browser.get(&provider.visit(&address, claims.clone()))), "/tool/a%20b?x=1&y=%26");
    let context = browser.context_at("/tool").unwrap();
    assert_eq!((&context["user"], &context["roles"]), (&json!("ann@corp.example"), &json!(["staff"])));
    assert_eq!((&context["data"], planted.context()), (&json!({"cart": [7]}), None));
    let credentials = format!("Basic {}", BASE64_STANDARD.encode("edge:s3cret%3A%26"));
    assert_eq!(provider.calls("/token")[0].header("authorization"), Some(&*credentials));

    logged_in(&provider, &rig, claims);
    rig.await_ending(&handle);
    assert_eq!(rig.history(&handle), ["created", "login", "deleted/evicted"]);
}

#[test]
fn tokens_reach_the_relaying_route_alone() {
    let (provider, rig) = start();
    let mut browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    let relayed = browser.send(Request::get("/api").header("authorization", "Bearer mine")).seen();
    assert_eq!(relayed.header("authorization"), Some("Bearer access-s3cret-1"));

    let handle = browser.handle();
    let stored = rig.hash(&browser.id()).into_values().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let mut texts: Vec<_> = stored.collect();
    texts.extend(["/tool", "/", "/.edge-session/me"].map(|path| browser.get(path).ok().body));
    texts.extend([format!("sessions/{handle}"), "sessions".into()].map(|route| rig.admin("GET", &route).to_string()));
    rig.edge.admin("DELETE", &format!("sessions/{handle}"), "");
    texts.push(rig.await_ending(&handle).to_string());
    texts.iter().for_each(|text| assert!(!text.contains("s3cret") && !text.contains("eyJhbGci"), "{text}"));

    // An origin's own login has no token, and a later user gets none of an earlier one's.
    let mut browser = logged_in(&provider, &rig, json!({"sub": "ann"}));
    browser.log_in("bob");
    browser.get("/api").problem(401, "login-required");
}

#[test]
fn the_encryption_key_can_be_rotated() {
    let (provider, old) = start();
    let mut browser = logged_in(&provider, &old, json!({"sub": "ann"}));
    let same = setup(&provider, "", "allow = 'anyone'").on(&old.redis).namespace(&old.namespace);
    let new = BASE64_STANDARD.encode([7; 32]);
    let [both, only_new] =
        [format!("{new}\r\n{KEY}"), new].map(|keys| same.clone().variable("encryption_key", &keys).start());
    browser.port = both.edge.port;
    assert_eq!(bearer(&browser), "access-s3cret-1");
    let mut later = logged_in(&provider, &both, json!({"sub": "bob"}));

    (browser.port, later.port) = (only_new.edge.port, only_new.edge.port);
    assert_eq!((bearer(&later), browser.member("user")), ("access-s3cret-2".into(), json!("ann")));
    browser.get("/api").problem(401, "login-required");
}

#[test]
fn ten_tabs_that_start_at_once_all_finish() {
    let (provider, rig) = start();
    let tabs = in_parallel(10, |tab| {
        let mut browser = rig.browser();
        (begin(&mut browser, &format!("/tool/{tab}")), browser.cookies)
    });
    let mut browser = rig.browser();
    browser.cookies.extend(tabs.iter().flat_map(|(_, cookies)| cookies.clone()));
    for (tab, (address, _)) in tabs.iter().enumerate() {
        let callback = provider.visit(address, json!({"sub": "ann", "sid": "1"}));
        assert_eq!(location(browser.get(&callback)), format!("/tool/{tab}"));
        browser.get("/tool").ok();
        assert_eq!(browser.get("/").seen().header("cookie").unwrap().matches('=').count(), 1);
    }
    assert_eq!(rig.history(&browser.handle()), ["created", "login"]);
}

#[test]
fn unfinished_logins_leave_one_cookie_and_nothing_in_redis() {
    let (provider, rig) = start();
    let mut browser = rig.browser();
    let callbacks = [(); 20].map(|()| provider.visit(&begin(&mut browser, "/tool"), json!({"sub": "ann"})));
    assert_eq!((browser.cookies.len(), rig.keys("edge:*").len()), (1, 1), "only discovery is cached");
    browser.get(&callbacks[0].replace("code=code-", "code=")).problem(400, "bad-login");
    assert_eq!((rig.keys("edge:refused:*").len(), rig.keys("edge:*").len()), (1, 3), "one of a fixed set of slots");
    assert!(browser.get("/.edge-session/oidc/corp/login").all("set-cookie")[0].contains("Max-Age=900"));
}

#[test]
fn a_forged_replayed_or_misaddressed_callback_changes_nothing() {
    let (provider, rig) = start();
    let (mut browser, mut other) = (rig.browser(), rig.browser());
    let callback = provider.visit(&begin(&mut browser, "/tool"), json!({"sub": "ann"}));
    other.get(&callback).problem(400, "bad-login");
    begin(&mut other, "/tool");
    other.get(&callback).problem(400, "bad-login");
    for (from, to) in [("state=", "state=AAAA"), ("state=", "x="), ("iss=", "iss=x"), ("iss=", "x=")] {
        browser.get(&callback.replace(from, to)).problem(400, "bad-login");
    }
    browser.send(Request::get(&callback).header("host", "localhost")).problem(400, "bad-login");
    browser.get(&callback.replace("code=", "error=access_denied&x=")).problem(403, "login-refused");
    assert_eq!((provider.calls("/token").len(), rig.events().len()), (0, 0));

    assert_eq!(browser.get(&callback).status, 303);
    assert_eq!(browser.clone().get(&callback).session_cookie(), None);
    browser.get(&callback).problem(400, "bad-login");
    assert_eq!((provider.calls("/token").len(), browser.member("user")), (1, json!("ann")));

    for next in ["https://else.example/", "//else.example", "/%5Celse.example", "/.edge-session/oidc/corp/login"] {
        let address = location(browser.get(&format!("/.edge-session/oidc/corp/login?next={next}")));
        let back = location(browser.get(&provider.visit(&address, json!({"sub": "ann"}))));
        assert!(["/", "/else.example", "/%5Celse.example"].contains(&&*back), "{next}: {back}");
    }
}

#[test]
fn a_forged_expired_or_misaddressed_id_token_is_refused() {
    let (provider, rig) = start();
    let (mut browser, seconds) = (rig.browser(), now() / 1000);
    let wrong = [
        ("iss", json!("https://else.example")),
        ("aud", json!("other")),
        ("azp", json!("other")),
        ("exp", json!(seconds - 120)),
        ("exp", json!(null)),
        ("iat", json!(seconds - 3600)),
        ("nbf", json!(seconds + 3600)),
        ("nonce", json!("other")),
        ("nonce", json!(null)),
        ("sub", json!(null)),
    ];
    for (name, value) in wrong {
        let detail = try_login(&provider, &mut browser, json!({"sub": "ann", name: value})).problem(400, "bad-login");
        assert!(detail.contains(&format!("claim {name} ")), "{detail}");
    }
    let with_algorithm = |name: &str, token: String| {
        let header = BASE64_URL_SAFE_NO_PAD.encode(json!({"alg": name}).to_string());
        format!("{header}.{}.", token.split('.').nth(1).unwrap())
    };
    for algorithm in [None, Some("none"), Some("HS256"), Some("RS256"), Some("ES256")] {
        let callback = provider.authorize(&begin(&mut browser, "/tool"), |nonce| {
            let token = provider.sign_with(1, json!({"sub": "ann", "nonce": nonce}));
            algorithm.map_or(token.clone(), |name| with_algorithm(name, token))
        });
        browser.get(&callback).problem(400, "bad-login");
    }
    assert_eq!((browser.context(), rig.events().len()), (None, 0));

    provider.state().key = 1;
    until("the new key is fetched", || {
        try_login(&provider, &mut browser, json!({"sub": "ann"})).session_cookie().map(drop)
    });
}

#[test]
fn only_those_allowed_log_in_and_two_providers_users_stay_two() {
    let (provider, partner) = (Provider::start(), Provider::start());
    let rules = format!(
        "allow = {{ email = '*@corp.example' }}\n\
        [[provider]]\nname = 'partner'\nissuer = '{}'\nclient_id = 'edge'\nallow = 'anyone'",
        partner.issuer
    );
    let rig = setup(&provider, "", &rules).start();
    let claims = |email: &str, verified: bool| json!({"sub": "ann", "email": email, "email_verified": verified});
    let mut browser = rig.browser();
    try_login(&provider, &mut browser, claims("ann@corp.example", false)).problem(403, "login-refused");
    try_login(&provider, &mut browser, claims("ann@else.example", true)).problem(403, "login-refused");
    assert_eq!(logged_in(&provider, &rig, claims("ann@corp.example", true)).member("user"), "corp:ann");

    let address = location(browser.get("/.edge-session/oidc/partner/login"));
    let callback = partner.visit(&address, claims("ann@corp.example", true));
    browser.get(&callback.replace("/partner/", "/corp/")).problem(400, "bad-login");
    browser.get(&callback);
    assert_eq!(browser.member("user"), "partner:ann");
    browser.get("/tool").problem(401, "login-required");
}

#[test]
fn a_provider_that_is_down_gives_a_page_and_the_doctor_says_so() {
    let (provider, rig) = start();
    let findings = || {
        let checks = rig.admin("GET", "doctor")["findings"].as_array().unwrap().clone();
        checks
            .into_iter()
            .filter(|check| check["check"] == "provider")
            .map(|check| check["status"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(findings(), ["ok", "warning"], "this provider sends no Date");
    provider.state().date = Some("Wed, 01 Jan 2020 00:00:00 GMT".into());
    assert_eq!(findings(), ["ok", "error"], "its clock is years behind");
    provider.state().is_down = true;
    assert_eq!(findings(), ["error"]);

    let mut browser = rig.browser();
    let login = location(browser.send(page("/tool")));
    let answer = browser.send(page(&login));
    assert!(answer.status == 503 && answer.body.contains("The login service is not available"), "{answer:?}");
    provider.state().is_down = false;
    forget_provider(&rig);
    let callback = provider.visit(&location(browser.get(&login)), json!({"sub": "ann"}));
    provider.state().is_down = true;
    browser.get(&callback).problem(503, "provider-unavailable");
    provider.state().is_down = false;
    forget_provider(&rig);
    assert_eq!(location(browser.get(&callback)), "/tool");
}

#[test]
fn unsafe_settings_are_refused() {
    let provider = Provider::start();
    let anyone = || setup(&provider, "", "allow = 'anyone'");
    let mistakes = [
        (setup(&provider, "", ""), "provider.allow"),
        (setup(&provider, "", "allow = {}"), "provider.allow"),
        (setup(&provider, "[[route]]\nprefix = '/a'\nlogin_provider = 'b'", "allow = 'anyone'"), "login_provider"),
        (anyone().variable("encryption_key", "s3cret"), "encryption_key"),
        (anyone().variable("client_secrets", "s3cret"), "client_secrets"),
    ];
    for (setup, name) in mistakes {
        assert!(setup.mistake(&["/.edge-session/ready"])[0].contains(name), "{name}");
    }
}
