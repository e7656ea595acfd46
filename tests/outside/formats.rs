//! Webhook signatures, signed contexts, the OpenAPI document and the metrics.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};

use edge_support::{
    GATEWAY_TOKEN, Provider, Redis, Request, Rig, Server, Setup, WEBHOOK_SECRET, eventually, gateway_question,
};
use serde_json::{Value, json};

use crate::PYTHON;

pub fn pipe(command: &mut Command, input: &str) -> Result<String, String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub fn judge(name: &str, input: Value) -> Result<Value, String> {
    pipe(Command::new(PYTHON).args(["tests/outside/judge.py", name]), &input.to_string())
        .map(|json| json.parse().unwrap())
}

fn new_key(arguments: &str) -> String {
    pipe(Command::new("openssl").args(arguments.split(' ')), "").unwrap()
}

const PKCS8: &str = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256";

#[test]
fn the_standard_webhooks_verifier_accepts_a_delivery() {
    let (sender, received) = mpsc::channel();
    let receiver = Server::start(move |call| {
        let call = call.read_body()?;
        sender.send(call.request.clone()).ok()?;
        call.answer(200, b"", "")
    });
    let next = "whsec_dGhlIG5leHQgd2ViaG9vayBrZXkgb2YgdGhlIHRlc3Rz";
    let setup = Setup::new(&format!("events.webhook = '{}'", receiver.url()));
    let rig = setup.variable("webhook_secret", &format!("{WEBHOOK_SECRET}\r\n{next}")).start();
    rig.browser_with(json!({"set": {"note": "Zoë 😀"}}));
    let mut request = rig.with_sweeps("a delivery comes", || received.try_recv().ok());
    for secret in [WEBHOOK_SECRET, next] {
        assert_eq!(judge("webhook", json!({"secret": secret, "request": request})).unwrap(), rig.events()[0]);
    }
    request.body.push(' ');
    assert!(
        judge("webhook", json!({"secret": WEBHOOK_SECRET, "request": request}))
            .unwrap_err()
            .contains("No matching signature")
    );
}

#[test]
fn pyjwt_accepts_the_context_for_its_origin_alone_also_after_a_rotation() {
    let (old, new, other) = (new_key("ecparam -name prime256v1 -genkey"), new_key(PKCS8), Server::echoing());
    let setup = Setup::new(&format!("[[route]]\nprefix = '/other'\norigin = '{}'", other.url()));
    let [before, after] = [old.clone(), (new + &old).replace('\n', "\r\n")]
        .map(|keys| setup.clone().variable("signing_key", &keys).start());
    let token = |rig: &Rig| {
        let mut browser =
            rig.browser_with(json!({"login": {"user": "Zoë"}, "set": {"cart": [7], "big": "x".repeat(5000)}}));
        browser.get("/other").seen().header("edge-session").unwrap().to_owned()
    };
    let check = |keys_of: &Rig, token: &str, audience: Server| {
        let keys = Request::get("/.edge-session/jwks.json").send(keys_of.edge.port).ok().json();
        judge("token", json!({"keys": keys, "token": token, "audience": audience.url()}))
    };
    for token in [token(&before), token(&after)] {
        let claims = check(&after, &token, other).unwrap();
        assert_eq!(
            (&claims["user"], &claims["data"], &claims["omitted"]),
            (&json!("Zoë"), &json!({"cart": [7]}), &json!(["big"]))
        );
        assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), 60);
        assert!(token.len() <= 6000 && check(&after, &token, after.origin).unwrap_err().contains("InvalidAudience"));
    }
    assert!(check(&before, &token(&after), other).unwrap_err().contains("kid"));

    assert!(setup.variable("signing_key", "s3cret").mistake(&["/"])[0].contains("signing_key"));
}

fn calls_of_a_sign_on() -> [Value; 6] {
    let provider = Provider::start();
    let settings =
        format!("provider = [{{name = 'p', issuer = '{}', client_id = 'edge', allow = 'anyone'}}]", provider.issuer);
    let rig = Setup::new(&(settings + "\nsession.device_binding = true"))
        .variable("encryption_key", &"ab".repeat(32))
        .start();
    let mut browser = rig.browser();
    let login = browser.get("/.edge-session/oidc/p/login");
    let id_token = |nonce: &str| provider.sign(json!({"sub": "ann", "nonce": nonce}));
    let callback = browser.get(&provider.authorize(login.header("location").unwrap(), id_token));
    let mut device = edge_support::Device::default();
    let registered = device.register(&mut browser, &callback);
    let challenge = device.fetch_challenge(&mut browser);
    let renewed = browser.send(device.answer(&challenge));
    let logout = browser.send(Request::post("/.edge-session/logout"));
    let token = provider
        .sign(json!({"sub": "ann", "jti": "1", "events": {"http://schemas.openid.net/event/backchannel-logout": {}}}));
    let told = rig.edge.admin("POST", "oidc/p/backchannel-logout", &format!("logout_token={token}"));
    [
        json!(["GET", "/oidc/{name}/login", login]),
        json!(["GET", "/oidc/{name}/callback", callback]),
        json!(["POST", "/device/register", registered]),
        json!(["POST", "/device/refresh", renewed]),
        json!(["POST", "/logout", logout]),
        json!(["POST", "/oidc/{name}/backchannel-logout", told]),
    ]
}

#[test]
fn every_operation_answers_as_the_openapi_document_says() {
    let refusing = Server::start(|call| call.read_body()?.answer(500, b"", ""));
    let settings = format!(
        "events.webhook = '{}'\nevents.webhook_retries = []\nsession.browser_routes = true\nroute = [{{prefix = '/plain', sign = false}}]",
        refusing.url()
    );
    let rig =
        Setup::new(&settings).variable("signing_key", &new_key(PKCS8)).variable("gateway_token", GATEWAY_TOKEN).start();
    let _browsers = [rig.logged_in("ann"), rig.logged_in("ann")];
    let handle = rig.admin("GET", "sessions")["sessions"][0]["handle"].as_str().unwrap().to_owned();
    rig.browser_with(json!({"set": {"a": 1}})).update(json!({"logout": true}));
    eventually("a delivery has failed", || rig.admin("GET", "stats")["webhooks_failed"] != 0);

    let calls = "GET /health,GET /ready,GET /jwks.json,GET /console,GET /sweep,POST /sweep,GET /sessions,\
        GET /users/{user}/sessions,GET /sessions/{handle},PATCH /sessions/{handle},DELETE /sessions/{handle},\
        GET /sessions/{handle},DELETE /users/{user}/sessions,GET /events,GET /webhooks/failed,GET /stats,GET /metrics,\
        GET /operator,GET /logouts,GET /users/{user}/search,GET /logouts/{id},GET /doctor,GET /openapi.json,GET /webhooks/pending,POST /webhooks/retry,DELETE /webhooks/failed,GET /me,\
        GET /logout,POST /logout,POST /revoke-all";
    rig.admin("DELETE", "users/nobody/sessions");
    let logout = rig.keys("{edge}:logout:*").remove(0).replace("{edge}:logout:", "");
    let envoys = Request::get("/.edge-session/check/envoy/path").header("x-forwarded-proto", "http");
    let envoys = envoys.header("edge-session-gateway", GATEWAY_TOKEN).send(rig.edge.port);
    let call = |line: &str| {
        let (method, template) = line.split_once(' ').unwrap();
        let route = template[1..].replace("{user}", "ann").replace("{handle}", &handle).replace("{id}", &logout);
        json!([
            method,
            template,
            rig.edge.admin(method, &route, if method == "PATCH" { r#"{"set":{"a":1}}"# } else { "" })
        ])
    };
    let checks = ["nginx", "forward-auth"].map(|dialect| {
        let answer = gateway_question(dialect, GATEWAY_TOKEN, "GET", "/").send(rig.edge.port);
        json!(["GET", format!("/check/{dialect}"), answer])
    });
    let link =
        rig.browser_with(json!({"set": {"cart": "x".repeat(7500)}})).context_at("/plain").unwrap()["link"].take();
    let linked =
        Request::get("/.edge-session/session").header("authorization", format!("Bearer {}", link.as_str().unwrap()));
    let linked = json!(["GET", "/session", linked.send(rig.edge.port).ok()]);
    let mut input =
        json!({"calls": calls.split(',').map(call).collect::<Value>(), "document": rig.admin("GET", "openapi.json")});
    let others = [linked, json!(["GET", "/check/envoy/{path}", envoys])];
    input["calls"].as_array_mut().unwrap().extend(calls_of_a_sign_on().into_iter().chain(checks).chain(others));
    assert_eq!(judge("replies", input.clone()).unwrap(), json!([]));
    input["calls"][0][2]["body"] = r#"{"state":"ok"}"#.into();
    assert!(judge("replies", input).is_err());
}

#[test]
fn promtool_accepts_the_metrics() {
    let rig = Rig::new("");
    rig.logged_in("ann");
    let metrics = rig.edge.admin("GET", "metrics", "").ok().body;
    assert!(metrics.contains("edge_session_live_sessions 1"));
    pipe(Command::new("promtool").args(["check", "metrics"]), &metrics).unwrap();
}

#[test]
fn the_alerts_fire_and_use_only_metrics_that_the_server_has() {
    pipe(Command::new("promtool").args(["test", "rules", "tests/outside/alerts.test.yml"]), "").unwrap();
    let redis = Arc::new(Redis::single(""));
    let rig = Setup::new("").on(&redis).variable("redis_read_url", &redis.url()).native(&[]).start();
    eventually("the replica is measured", || rig.edge.admin("GET", "metrics", "").body.contains("replica_lag"));
    rig.logged_in("ann").try_update("{").problem(502, "bad-update");
    let metrics = rig.edge.admin("GET", "metrics", "").ok().body;
    pipe(Command::new("promtool").args(["check", "metrics"]), &metrics).unwrap();
    let rules = std::fs::read_to_string("deploy/prometheus/alerts.yml").unwrap();
    let used = rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("edge_session_"));
    used.for_each(|name| assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "{name}"));
}
