//! JWTs that count as a login for one request.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use edge_support::{GATEWAY_TOKEN, Message, Provider, Redis, Request, Rig, Setup, gateway_question, now, until};
use serde_json::{Value, json};

const ROUTES: &str = "route = [
    {prefix = '/deploy', bearer = ['ci'], user_header = 'X-User', claim_headers = {X-Ref = 'ref'}, vault = ['sid']},
    {prefix = '/both', bearer = ['ci'], require = 'login', login_url = '/login'},
    {prefix = '/relay', bearer = ['ci'], relay_token = true},
    {prefix = '/admin', bearer = ['ci'], require_roles = ['admin']},
    {prefix = '/people', require = 'login'},
    {prefix = '/form', bearer = ['ci'], require = 'login'},
    {prefix = '/form', methods = ['DELETE'], require = 'login'},
]";

fn setup(issuer: &Provider) -> Setup {
    let ci = format!(
        "[[bearer]]\nname = 'ci'\nissuer = '{}'\naudiences = ['api']\nroles_claim = 'scope'\nallow = {{ repository = 'acme/shop' }}",
        issuer.issuer
    );
    Setup::new(&format!("{ROUTES}\n{ci}")).variable("gateway_token", GATEWAY_TOKEN)
}

fn start() -> (Provider, Rig) {
    let issuer = Provider::start();
    let rig = setup(&issuer).start();
    (issuer, rig)
}

/// Those of a token that counts, with these over them.
fn claims(more: Value) -> Value {
    let mut claims =
        json!({"sub": "job", "aud": "api", "repository": "acme/shop", "ref": "main", "scope": "read write"});
    claims.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    claims
}

fn with(request: Request, token: &str) -> Request {
    request.header("authorization", format!("Bearer {token}"))
}

fn get(rig: &Rig, target: &str, token: &str) -> Message {
    with(Request::get(target), token).send(rig.edge.port)
}

#[track_caller]
fn assert_refused(response: &Message) -> String {
    let challenge = response.header("www-authenticate");
    assert_eq!(
        (challenge, response.header("set-cookie")),
        (Some(r#"Bearer error="invalid_token""#), None),
        "{response:?}"
    );
    response.problem(401, "invalid-token")
}

#[test]
fn a_token_is_a_login_for_one_request_and_leaves_nothing_behind() {
    let (issuer, rig) = start();
    let expires = now() / 1000 + 86_400;
    let token = issuer.sign(claims(json!({"iat": now() / 1000 - 86_400, "exp": expires})));
    let request = Request::get("/deploy")
        .header("x-ref", "forged")
        .answer("set-cookie", "sid=1")
        .answer("set-cookie", "SESSION=x");
    let response = with(request.answer("cache-control", "public, max-age=60"), &token).send(rig.edge.port).ok();
    let expected = json!({
        "handle": null, "user": "ci:job", "roles": ["read", "write"], "created": null, "authenticated_at": null,
        "expires": expires * 1000, "data": {},
    });
    let seen = response.seen();
    assert_eq!(seen.context(), Some(expected));
    assert_eq!(
        ["x-user", "x-ref", "authorization"].map(|name| seen.header(name)),
        [Some("ci:job"), Some("main"), None]
    );
    assert_eq!((response.header("set-cookie"), response.header("cache-control")), (None, Some("private, max-age=60")));
    assert!(response.header("vary").unwrap().contains("Authorization"));
    assert_eq!(get(&rig, "/relay", &token).ok().seen().header("authorization"), Some(&*format!("Bearer {token}")));

    let update = with(Request::post("/both").update(json!({"login": {"user": "root"}})), &token);
    assert!(update.send(rig.edge.port).problem(502, "bad-update").contains("bearer token"));
    assert_eq!((rig.keys("sessions:*").len(), rig.events().len()), (0, 0));

    let checked = with(gateway_question("nginx", GATEWAY_TOKEN, "GET", "/deploy"), &token).send(rig.edge.port).ok();
    assert_eq!((checked.header("x-user"), &checked.context().unwrap()["user"]), (Some("ci:job"), &json!("ci:job")));
}

#[test]
fn it_counts_only_on_routes_that_name_it_and_never_together_with_a_cookie() {
    let (issuer, rig) = start();
    let token = issuer.sign(claims(json!({})));
    get(&rig, "/people", &token).problem(401, "login-required");
    assert_eq!(get(&rig, "/", &token).ok().seen().context(), None);
    let lacking = get(&rig, "/admin", &token);
    lacking.problem(403, "role-required");
    assert!(rig.edge.line_about(&lacking, "role-required")["user"].as_str().unwrap().starts_with("ci:"));
    assert_eq!(lacking.header("www-authenticate"), Some(r#"Bearer error="insufficient_scope""#));
    get(&rig, "/admin", &issuer.sign(claims(json!({"scope": ["admin"]})))).ok();
    let form =
        Request::post("/form").header("content-type", "application/x-www-form-urlencoded").body("_method=DELETE");
    assert_refused(&with(form, &token).send(rig.edge.port));

    let mut ann = rig.logged_in("ann");
    assert_eq!(ann.context_at("/both").unwrap()["user"], "ann");
    let seen = ann.send(with(Request::get("/both"), &token)).ok().seen();
    assert_eq!((&seen.context().unwrap()["user"], seen.header("cookie")), (&json!("ci:job"), None));
    assert_refused(&ann.send(with(Request::get("/both"), "wrong")));
    let page = ann.send(with(Request::get("/both").header("accept", "text/html"), "wrong"));
    assert_eq!((page.status, page.header("location")), (401, None));

    let without = ann.get("/deploy");
    without.problem(401, "unauthorized");
    assert_eq!(without.header("www-authenticate"), Some("Bearer"));
    assert_eq!(rig.browser().get("/both").header("www-authenticate"), Some(r#"Bearer, Session realm="edge-session""#));
}

#[test]
fn no_other_token_opens_anything() {
    let (issuer, rig) = start();
    let seconds = now() / 1000;
    let logout = json!({"http://schemas.openid.net/event/backchannel-logout": {}});
    let wrong = [
        (json!({}), json!({"aud": "other"}), "claim aud"),
        (json!({}), json!({"aud": null}), "claim aud"),
        (json!({}), json!({"aud": "other", "client_id": "api"}), "claim aud"),
        (json!({}), json!({"iss": "https://else.example"}), "claim iss"),
        (json!({}), json!({"exp": seconds - 120}), "claim exp"),
        (json!({}), json!({"exp": null}), "claim exp"),
        (json!({}), json!({"nbf": seconds + 600}), "claim nbf"),
        (json!({}), json!({"sub": null}), "claim sub"),
        (json!({}), json!({"repository": "evil/shop"}), "bearer.allow"),
        (json!({}), json!({"nonce": "n"}), "ID token"),
        (json!({}), json!({"at_hash": "h"}), "ID token"),
        (json!({}), json!({"token_use": "id"}), "ID token"),
        (json!({}), json!({"typ": "ID"}), "ID token"),
        (json!({}), json!({"typ": "Refresh"}), "not for access"),
        (json!({}), json!({"events": logout}), "logout token"),
        (json!({}), json!({"cnf": {"jkt": "k"}}), "not for access"),
        (json!({"typ": "logout+jwt"}), json!({}), "logout token"),
        (json!({"crit": ["x"], "x": "y"}), json!({}), "not a JWT"),
        (json!({"kid": "9"}), json!({}), "none of the provider's keys"),
    ];
    for (header, more, cause) in wrong {
        let detail = assert_refused(&get(&rig, "/both", &issuer.sign_as(header, claims(more))));
        assert!(detail.contains(cause), "{cause}: {detail}");
    }
    let good = issuer.sign(claims(json!({})));
    let [_, payload, signature] = good.split('.').collect::<Vec<_>>()[..] else { unreachable!() };
    let relabelled = ["none", "HS256", "ES256", "EdDSA", "PS256"].map(|name| {
        format!("{}.{payload}.{signature}", BASE64_URL_SAFE_NO_PAD.encode(json!({"alg": name}).to_string()))
    });
    let others = [issuer.sign_with(1, claims(json!({}))), String::new(), format!("{good} x"), "a.b.c".into()];
    relabelled.iter().chain(&others).for_each(|token| drop(assert_refused(&get(&rig, "/both", token))));
    assert_refused(&with(with(Request::get("/both"), &good), &good).send(rig.edge.port));

    // The tokens of Kubernetes, Keycloak, Cognito and RFC 9068.
    let right = [
        (json!({"alg": "RS512"}), json!({"aud": ["other", "api"]})),
        (json!({"typ": "JWT"}), json!({"typ": "Bearer", "nonce": "n", "azp": "app"})),
        (json!({}), json!({"aud": null, "client_id": "api", "token_use": "access"})),
        (json!({"typ": "application/at+JWT"}), json!({})),
    ];
    for (header, more) in right {
        let request =
            Request::get("/both").header("authorization", format!("bearer  {}", issuer.sign_as(header, claims(more))));
        request.send(rig.edge.port).ok();
    }
}

#[test]
fn unknown_keys_cause_few_fetches_a_new_key_is_found_and_an_outage_stops_nobody() {
    let (issuer, rig) = start();
    let began = now();
    let [old, new] = [0, 1].map(|key| issuer.sign_with(key, claims(json!({}))));
    get(&rig, "/deploy", &old).ok();
    (0..30).for_each(|_| drop(assert_refused(&get(&rig, "/deploy", &new))));
    assert!(issuer.calls("/keys").len() as i64 <= 1 + (now() - began) / 5000);
    assert_eq!(issuer.calls("/openid-configuration").len(), 1);

    issuer.state().key = 1;
    until("the new key is fetched", || (get(&rig, "/deploy", &new).status == 200).then_some(()));
    issuer.state().is_down = true;
    get(&rig, "/deploy", &new).ok();
    let cold = setup(&issuer).start();
    get(&cold, "/deploy", &new).problem(503, "provider-unavailable");
    let findings = cold.admin("GET", "doctor")["findings"].as_array().unwrap().clone();
    assert!(findings.iter().any(|finding| finding["check"] == "bearer" && finding["status"] == "error"));
}

#[test]
fn with_warm_keys_a_token_costs_the_server_no_call_to_redis() {
    let issuer = Provider::start();
    let redis = Arc::new(Redis::single(""));
    let rig = setup(&issuer).on(&redis).without_reaper().native(&["--threads", "1"]).start();
    let request = Request::get("/both").header("cookie", "SESSION=0b9a3c1e-6f0d-4c55-9f3e-2a7d8e4b1c60");
    let request = with(request, &issuer.sign(claims(json!({}))));
    request.send(rig.edge.port).ok();
    assert_eq!(redis.node().commands_during(|| drop(request.send(rig.edge.port).ok())), [""; 0]);
}

#[test]
fn the_server_closes_a_socket_when_its_token_runs_out() {
    let issuer = Provider::start();
    let rig = setup(&issuer).on(&Arc::new(Redis::single(""))).without_reaper().native(&[]).start();
    let open = |seconds_left: i64| {
        let handshake = Request::get("/deploy").header("connection", "Upgrade").header("upgrade", "websocket");
        let token = issuer.sign(claims(json!({"exp": now() / 1000 + seconds_left})));
        let mut held = rig.browser().hold(with(handshake.header("sec-websocket-key", "a2V5"), &token));
        held.origin.wire.write("HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n").unwrap();
        assert_eq!(held.client.head().unwrap().status, 101);
        held
    };
    // Clocks may differ by a minute, so the second token counts for another 6 s.
    let [mut lasting, mut ending] = [300, -54].map(open);
    assert_eq!(ending.client.rest().unwrap()[2..4], 1008_u16.to_be_bytes());
    lasting.origin.wire.write([0x8a, 0]).unwrap();
    assert_eq!(lasting.client.read(2).unwrap(), [0x8a, 0]);
}
