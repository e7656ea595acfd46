//! The operator's API, and the tokens that guard it.

use edge_support::{ADMIN_TOKEN, Request, Rig, SWEEP_TOKEN, Setup, each_form};
use serde_json::{Value, json};

use crate::{age, status};

const GUARDED: [&str; 9] = [
    "sessions",
    "sessions/0",
    "users/a/sessions",
    "events",
    "webhooks/failed",
    "stats",
    "metrics",
    "doctor",
    "openapi.json",
];

fn call(rig: &Rig, route: &str, token: &str) -> edge_support::Message {
    Request::get(&format!("/.edge-session/{route}"))
        .header("authorization", format!("Bearer {token}"))
        .send(rig.edge.port)
}

#[test]
fn only_the_admin_token_opens_the_api_and_the_sweep_token_only_the_sweep() {
    let rig = Rig::new("");
    for route in GUARDED {
        for token in ["", SWEEP_TOKEN, &ADMIN_TOKEN[1..], &ADMIN_TOKEN.to_uppercase()] {
            call(&rig, &format!("{route}?token={ADMIN_TOKEN}"), token).problem(401, "unauthorized");
        }
    }
    call(&rig, &format!("sweep?token={ADMIN_TOKEN}"), "").problem(401, "unauthorized");
    assert_eq!(call(&rig, &format!("sweep?token={SWEEP_TOKEN}"), "").ok().json()["finished"], true);
    assert_eq!(["health", "ready"].map(|route| call(&rig, route, "").status), [200, 200]);
}

#[test]
fn without_a_token_the_api_is_not_there_and_a_short_one_opens_nothing() {
    let rig = Setup::new("").variable("admin_token", "").variable("sweep_token", "").start();
    for route in GUARDED.into_iter().chain(["console", "sweep", "sweep?token="]) {
        call(&rig, route, "").problem(404, "not-found");
    }
    call(&rig, "ready", "").ok();

    let setup = Setup::new("").variable("admin_token", "s3cret");
    for detail in setup.mistake(&["/.edge-session/sessions", "/.edge-session/ready"]) {
        assert!(detail.contains("admin_token must be at least 16"), "{detail}");
    }
}

#[test]
fn a_job_reads_changes_and_ends_a_session_by_its_handle() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"login": {"user": "job"}, "set": {"a": 1, "b": 2}}));
        let route = format!("sessions/{}", browser.handle());
        browser.update(json!({"rotate": true}));
        age(rig, &browser, "lastAccessedTime", 60_000);
        let before = rig.admin("GET", &route);

        let report = "é".repeat(200_000);
        let patch = json!({"set": {"report": report}, "remove": ["a"], "timeout": 900});
        let after = rig.edge.admin("PATCH", &route, &patch.to_string()).ok().json();
        assert!(after["data"] == json!({"b": 2, "report": report}) && after == rig.admin("GET", &route));
        assert_eq!((&after["timeout"], &after["last_accessed"]), (&json!(900), &before["last_accessed"]));
        assert_eq!((browser.data(), browser.member("omitted")), (json!({"b": 2}), json!(["report"])));

        assert_eq!(rig.edge.admin("DELETE", &route, "").status, 204);
        assert_eq!(status(&browser), "unknown");
        for method in ["GET", "PATCH", "DELETE"] {
            rig.edge.admin(method, &route, "{}").problem(404, "not-found");
        }
    });
}

#[test]
fn no_reply_holds_an_id_even_where_an_origin_stored_it() {
    each_form(|rig| {
        let mut browser = rig.logged_in("leaky");
        let (id, handle) = (browser.id(), browser.handle());
        browser.update(json!({"set": {"sid": id, "fine": 1}}));
        let session = rig.admin("GET", &format!("sessions/{handle}"));
        assert_eq!((&session["data"], &session["omitted"]), (&json!({"fine": 1}), &json!(["sid"])));
        browser.update(json!({"logout": true}));
        assert!(!json!(rig.events_of(&handle)).to_string().contains(&id));
    });
}

#[test]
fn lists_are_paged() {
    let rig = Rig::new("");
    let mut handles: Vec<_> = (0..7).map(|_| rig.logged_in("paged").handle()).collect();
    handles.sort_by(|a, b| b.cmp(a));
    for route in ["sessions", "users/paged/sessions"] {
        let (mut found, mut cursor) = (Vec::new(), Value::from(""));
        while let Some(at) = cursor.as_str() {
            let mut page = rig.admin("GET", &format!("{route}?limit=3&cursor={at}"));
            found.push(
                page["sessions"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|s| s["handle"].as_str().unwrap().to_owned())
                    .collect::<Vec<_>>(),
            );
            cursor = page["next"].take();
        }
        assert_eq!(found, handles.chunks(3).collect::<Vec<_>>());
    }
}

#[test]
fn a_bad_request_names_its_cause() {
    let rig = Rig::new("");
    let session = format!("sessions/{}", rig.logged_in("patched").handle());
    for (method, route, body, cause) in [
        ("GET", "sessions?limit=0", "", "limit"),
        ("GET", "sessions?cursor=*", "", "cursor"),
        ("GET", "events?cursor=99999999999999999999-0", "", "cursor"),
        ("GET", "events?order=up", "", "order"),
        ("GET", "users/%ff/sessions", "", "UTF-8"),
        ("PATCH", &session, "{", "JSON"),
        ("PATCH", &session, r#"{"login":{"user":"root"}}"#, "login"),
        ("PATCH", &session, r#"{"set":{"edge.login":""}}"#, "reserved"),
    ] {
        assert!(rig.edge.admin(method, route, body).problem(400, "bad-request").contains(cause), "{route}");
    }
    rig.edge.admin("PATCH", &session, &" ".repeat((1 << 20) + 1)).problem(413, "too-large");
    let refused = rig.edge.admin("DELETE", "sessions", "");
    assert_eq!((refused.status, refused.header("allow")), (405, Some("GET")));
}

#[test]
fn metrics_count_sessions_and_events() {
    let rig = Rig::new("");
    let _stays = rig.logged_in("counted");
    rig.browser_with(json!({"set": {"a": 1}})).update(json!({"logout": true}));
    let metrics = rig.edge.admin("GET", "metrics", "").ok().body;
    for line in [
        "live_sessions 1",
        r#"events_total{type="created"} 2"#,
        r#"events_total{type="deleted"} 1"#,
        "sweep_lag_seconds 0",
    ] {
        assert!(metrics.contains(&format!("\nedge_session_{line}\n")), "{line} is not in {metrics}");
    }
    let activity = rig.admin("GET", "stats")["activity"].take();
    assert_eq!(activity.as_array().unwrap().iter().map(|minute| minute["login"].as_i64().unwrap()).sum::<i64>(), 1);
}

#[test]
fn sessions_that_wait_for_the_sweep_do_not_empty_the_first_page() {
    let rig = edge_support::Setup::new("").without_reaper().start();
    let live = [(); 3].map(|()| rig.logged_in("live").handle());
    (0..50).for_each(|_| crate::age(&rig, &rig.logged_in("overdue"), "lastAccessedTime", 3_600_000));
    let first = rig.admin("GET", "sessions?limit=2");
    let second = rig.admin("GET", &format!("sessions?limit=2&cursor={}", first["next"].as_str().unwrap()));
    let listed: Vec<_> =
        [&first, &second].iter().flat_map(|page| page["sessions"].as_array().unwrap()).map(|s| &s["handle"]).collect();
    assert!(listed.into_iter().eq(live.iter().rev()) && second["next"].is_null(), "{first} {second}");
}
