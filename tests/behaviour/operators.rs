//! Operators have names and reaches, and the log and the events tell what each did.

use edge_support::{ADMIN_TOKEN, GATEWAY_TOKEN, Message, Request, Rig, SWEEP_TOKEN, Setup, gateway_question, layouts};
use serde_json::{Value, json};

use crate::logouts::{by_one_walk, unseen};

const TOKENS: &str = "\u{feff}# Who is on call\r\nprometheus metrics the-scrapers-s3cret-token\r\n\r\n\
    rita READ ritas-own-s3cret-token\r\nada@ops admin adas-first-s3cret-token\r\nada@ops admin adas-second-s3cret-token\r\n";
const SCRAPER: &str = "the-scrapers-s3cret-token";
const RITA: &str = "ritas-own-s3cret-token";
const ADA: &str = "adas-second-s3cret-token";

fn setup(settings: &str) -> Setup {
    Setup::new(settings).variable("operator_tokens", TOKENS)
}

/// `line` is a method, a route, and perhaps a body.
fn call(rig: &Rig, token: &str, line: &str) -> Message {
    let mut words = line.splitn(3, ' ');
    let request = Request::new(words.next().unwrap(), &format!("/.edge-session/{}", words.next().unwrap()));
    let request = request.body(words.next().unwrap_or_default());
    request.header("authorization", format!("Bearer {token}")).send(rig.edge.port)
}

/// The members of a line that do not differ from run to run.
fn stable(mut line: Value) -> Value {
    let varying = ["at", "level", "request_id", "client", "type"];
    line.as_object_mut().unwrap().retain(|name, _| !varying.contains(&name.as_str()));
    line
}

#[test]
fn a_token_opens_what_its_reach_says_and_nothing_else() {
    let rig = setup("").variable("admin_token", "").start();
    let browser = rig.browser_with(json!({"login": {"user": "the-user"}, "set": {"a": 1}}));
    let counts = "GET operator,GET stats,GET metrics,GET openapi.json";
    let looks = "GET sessions,GET sessions/H,GET users/the-user/sessions,GET users/the-user/search,GET events,\
        GET webhooks/pending,GET webhooks/failed,GET doctor,GET logouts";
    let changes = "PATCH sessions/H {\"remove\":[\"a\"]},GET sweep,POST sweep,POST webhooks/retry,DELETE webhooks/failed,\
        DELETE sessions/H,DELETE users/the-user/sessions,POST revoke-all";
    let handle = browser.handle();
    for (reach, token) in [SCRAPER, RITA, ADA].into_iter().enumerate() {
        assert_eq!(browser.data(), json!({"a": 1}));
        for (needed, lines) in [counts, looks, changes].into_iter().enumerate() {
            for line in lines.split(',') {
                let response = call(&rig, token, &line.replace("/H", &format!("/{handle}")));
                assert!(token != SCRAPER || !response.body.contains("the-user"), "{line}");
                match reach < needed {
                    true => _ = response.problem(403, "forbidden"),
                    false => assert!(response.status < 300 || line.ends_with("retry"), "{line}: {response:?}"),
                }
            }
        }
    }
    assert_eq!(browser.context(), None);
    assert_eq!(call(&rig, RITA, "GET operator").json(), json!({"name": "rita", "reach": "read"}));
    assert_eq!(call(&rig, "adas-first-s3cret-token", "GET operator").json()["name"], "ada@ops");
    call(&rig, "", &format!("GET sweep?token={ADA}")).problem(401, "unauthorized");
}

#[test]
fn each_line_of_a_token_variable_counts() {
    let two = |first: &str| format!("{first}\r\nanother-s3cret-{first}\n");
    let setup = Setup::new("").variable("admin_token", &two(ADMIN_TOKEN)).variable("sweep_token", &two(SWEEP_TOKEN));
    let setup = setup.variable("gateway_token", &two(GATEWAY_TOKEN));
    let rig = setup.variable("origin_secret", "the first s3cret\r\nthe next s3cret").start();
    for prefix in ["", "another-s3cret-"] {
        assert_eq!(call(&rig, &format!("{prefix}{ADMIN_TOKEN}"), "GET operator").ok().json()["name"], "admin_token");
        call(&rig, "", &format!("GET sweep?token={prefix}{SWEEP_TOKEN}")).ok();
        gateway_question("nginx", &format!("{prefix}{GATEWAY_TOKEN}"), "GET", "/").send(rig.edge.port).ok();
    }
    assert_eq!(rig.browser().get("/").seen().header("edge-session-secret"), Some("the first s3cret"));

    let mistake = |name, value: &str| Setup::new("").variable(name, value).mistake(&["/.edge-session/ready"]).remove(0);
    assert!(mistake("sweep_token", &format!("{SWEEP_TOKEN}\ns3cret")).contains("sweep_token must be at least 16"));
    assert!(mistake("operator_tokens", "\nann all a-long-s3cret-token").contains("line 2 of the variable"));
}

#[test]
fn the_log_has_one_line_for_each_change_and_each_look_at_attributes() {
    let rig = setup("").start();
    let name = "Zoë \"x\"/\u{2028}";
    let mut browsers = [(); 3].map(|()| rig.browser_with(json!({"login": {"user": name}, "set": {"pin": "s3cret"}})));
    let handles = browsers.each_ref().map(|browser| browser.handle());
    let ([first, second, _], id) = (&handles, browsers[0].id());
    let _bob = rig.logged_in("bob");
    let (encoded, done) = ("Zo%C3%AB%20%22x%22%2F%E2%80%A8", json!({"result": "done", "status": 200}));
    let mut sorted = handles.clone();
    sorted.sort();
    let cases = [
        (RITA, format!("GET sessions/{first}"), "read-session", json!({"handle": first, "user": name})),
        (RITA, "GET events".into(), "read-events", json!({"users": [name], "handles": sorted})),
        (
            RITA,
            format!("GET sessions/{id}"),
            "read-session",
            json!({"handle": null, "result": "not-found", "status": 404}),
        ),
        (
            ADA,
            format!(r#"PATCH sessions/{first} {{"set":{{"plan":"s3cret"}},"remove":["pin"],"timeout":90}}"#),
            "change-session",
            json!({"handle": first, "user": name, "changes": {"set": ["plan"], "remove": ["pin"], "timeout": 90}}),
        ),
        (
            ADA,
            format!("PATCH sessions/{first} s3cret"),
            "change-session",
            json!({"handle": first, "user": name, "result": "bad-request", "status": 400}),
        ),
        (
            ADA,
            format!("DELETE sessions/{second}"),
            "end-session",
            json!({"handle": second, "user": name, "status": 204}),
        ),
        (ADA, format!("DELETE users/{encoded}/sessions"), "log-out-user", json!({"user": name, "revoked": 2})),
        (ADA, "DELETE webhooks/failed".into(), "forget-webhooks", json!({"status": 204})),
    ];
    for line in ["GET sessions", "GET stats", "GET metrics", "GET webhooks/failed"] {
        call(&rig, RITA, line).ok();
    }
    for (token, line, kind, members) in &cases {
        let mut expected = done.clone();
        expected["operator"] = if *token == RITA { "rita" } else { "ada@ops" }.into();
        expected.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        let logged = rig.edge.line_about(&call(&rig, token, line), kind);
        assert_eq!((&logged["level"], &logged["client"]), (&json!("audit"), &json!("127.0.0.1")));
        assert_eq!(stable(logged), expected, "{line}");
    }
    assert_eq!(rig.edge.log_lines().iter().filter(|line| line["level"] == "audit").count(), cases.len());
    assert!(!rig.edge.process.log().contains('\u{2028}'));

    let everyone = rig.edge.line_about(&call(&rig, ADMIN_TOKEN, "POST revoke-all"), "log-out-everyone");
    assert_eq!((&everyone["operator"], &everyone["revoked"]), (&json!("admin_token"), &json!(1)));
    for handle in &handles {
        assert_eq!(rig.await_ending(handle)["operator"], "ada@ops");
    }
    browsers[0].log_in("again");
    let handle = browsers[0].handle();
    rig.logged_in("again").update(json!({"revoke": "others"}));
    assert_eq!(rig.await_ending(&handle).get("operator"), None);
}

#[test]
fn a_refused_token_is_logged_with_what_it_tried() {
    let rig = setup("").start();
    let wrong = rig.edge.line_about(&call(&rig, "a-wrong-s3cret-token", "POST revoke-all"), "unauthorized");
    assert_eq!((&wrong["action"], &wrong["client"]), (&json!("log-out-everyone"), &json!("127.0.0.1")));
    let short = rig.edge.line_about(&call(&rig, RITA, "DELETE users/bob/sessions"), "forbidden");
    assert_eq!(json!([short["operator"], short["action"], short["user"]]), json!(["rita", "log-out-user", "bob"]));
}

#[test]
fn a_session_that_only_spring_has_seen_is_found_and_its_ending_has_an_event() {
    for layout in layouts().iter().chain(&["plain"]).collect::<std::collections::BTreeSet<_>>() {
        let rig = setup("session.max_per_user = 1").form(layout, "jdk").start();
        let list = || call(&rig, RITA, "GET users/ann/sessions").ok().json();
        assert_eq!(list()["complete"], rig.is_indexed());
        let _ = [("a", "ann"), ("b", "ann"), ("c", "ann "), ("d", "dan")].map(|(id, user)| unseen(&rig, id, user));
        by_one_walk("both are listed, and looking has ended neither in spite of the limit", || {
            let mut cursor = json!("");
            while let Some(at) = cursor.as_str() {
                cursor = call(&rig, RITA, &format!("GET users/ann/search?cursor={at}")).ok().json()["next"].take();
            }
            (list()["sessions"].as_array().unwrap().len() == 2).then_some(())
        });

        call(&rig, ADA, "DELETE users/dan/sessions").ok();
        let of_dan = || rig.events().into_iter().filter(|event| event["user"] == "dan").collect::<Vec<_>>();
        let events = rig.with_sweeps("it has its event", || Some(of_dan()).filter(|events| !events.is_empty()));
        let told: Vec<_> =
            events.iter().map(|event| json!([event["type"], event["reason"], event["operator"]])).collect();
        assert_eq!(told, [json!(["deleted", "revoked", "ada@ops"])]);
        assert_eq!(rig.admin("GET", "stats")["events"]["deleted"], 1);
    }
}
