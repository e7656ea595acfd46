//! Delivery is at least once, and a bad receiver holds nothing up. tests/outside checks signatures.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use edge_support::{Message, Rig, Server, Setup};
use serde_json::{Value, json};

type Received = Arc<Mutex<Vec<Message>>>;

/// `status` gets an event and how often it came before. None never answers.
fn start(settings: &str, status: impl Fn(&Value, usize) -> Option<u16> + Send + Sync + 'static) -> (Rig, Received) {
    let (received, stalled) = (Received::default(), Mutex::new(Vec::new()));
    let list = Arc::clone(&received);
    let receiver = Server::start(move |call| {
        let (call, mut list) = (call.read_body()?, list.lock().unwrap());
        let status = status(&call.request.json(), list.iter().filter(|seen| seen.body == call.request.body).count());
        list.push(call.request.clone());
        let Some(status) = status else {
            stalled.lock().unwrap().push(call);
            return None;
        };
        call.answer(status, b"", "")
    });
    (Setup::new(&format!("events.webhook = '{}/hook?k=v'\n{settings}", receiver.url())).start(), received)
}

fn await_quiet(rig: &Rig) {
    rig.with_sweeps("nothing waits", || (rig.admin("GET", "stats")["webhooks_pending"] == 0).then_some(()));
}

#[test]
fn each_event_is_posted_as_it_is_in_the_stream() {
    let (rig, received) = start("events.webhook_timeout = 60", |_, _| Some(204));
    rig.browser_with(json!({"login": {"user": "Zoë"}, "set": {"cart": [7]}})).update(json!({"logout": true}));
    await_quiet(&rig);
    let received = received.lock().unwrap();
    assert_eq!(received.iter().map(Message::json).collect::<Vec<_>>(), rig.events());
    assert_eq!((received.len(), &*received[0].target), (3, "/hook?k=v"));
    assert!(received.iter().all(|request| request.header("webhook-id") == request.json()["id"].as_str()));
}

#[test]
fn a_failure_is_retried_and_what_is_given_up_on_is_kept() {
    let settings = "events.webhook_retries = ['100ms', '300ms']\nevents.webhook_timeout = '3s'";
    let (rig, received) = start(settings, |event, earlier| match event["data"]["kind"].as_str().unwrap() {
        "refused" => Some(400),
        "stalled" => None,
        _ => Some(if earlier == 0 { 503 } else { 200 }),
    });
    for kind in ["stalled", "refused", "flaky"] {
        rig.browser_with(json!({"set": {"kind": kind}}));
    }
    await_quiet(&rig);
    let attempts =
        |kind| received.lock().unwrap().iter().filter(|request| request.json()["data"]["kind"] == kind).count();
    assert_eq!(["stalled", "refused", "flaky"].map(attempts), [3, 3, 2]);

    let failures = rig.admin("GET", "webhooks/failed")["failures"].take();
    let told = |failure: &Value| json!([failure["event"]["data"]["kind"], failure["attempts"], failure["error"]]);
    let mut told: Vec<_> = failures.as_array().unwrap().iter().map(told).collect();
    told.sort_by_key(Value::to_string);
    assert_eq!(told, [json!(["refused", 3, "the receiver answered 400"]), json!(["stalled", 3, "no answer in time"])]);
    assert_eq!(rig.admin("GET", "stats")["webhooks_failed"], 2);
}

#[test]
fn a_delivery_that_its_sender_did_not_survive_is_made_again() {
    let (mut rig, received) = start("", |_, earlier| (earlier > 0).then_some(200));
    rig.browser_with(json!({"set": {"a": 1}}));
    let _sweep = edge_support::Request::post(&format!("/.edge-session/sweep?token={}", edge_support::SWEEP_TOKEN))
        .open(rig.edge.port);
    edge_support::eventually("the receiver holds it", || received.lock().unwrap().len() == 1);
    (rig.edge, rig.has_reaper) = (rig.another_edge(), false);
    await_quiet(&rig);
    assert_eq!(received.lock().unwrap().len(), 2);
}

#[test]
fn a_failing_delivery_shows_at_once_and_can_be_sent_again_or_cleared() {
    static IS_MENDED: AtomicBool = AtomicBool::new(false);
    let (rig, received) =
        start("events.webhook_retries = ['1h']", |_, _| Some(if IS_MENDED.load(SeqCst) { 200 } else { 500 }));
    let await_count =
        |name, count| rig.with_sweeps(name, || Some(rig.admin("GET", "stats")).filter(|stats| stats[name] == count));
    (0..3).for_each(|n| drop(rig.browser_with(json!({"set": {"n": n}}))));
    let stats = await_count("webhooks_failing", 3);
    assert_eq!(stats["webhook_error"], "the receiver answered 500");
    assert!(stats["webhook_next_attempt"].as_i64() > Some(edge_support::now() + 3_000_000));
    let metrics = rig.edge.admin("GET", "metrics", "").body;
    assert!(metrics.contains("failing_webhooks 3\n") && metrics.contains(r#"{cause="the receiver answered 500"} 1"#));
    let findings = rig.admin("GET", "doctor")["findings"].take();
    let finding = findings.as_array().unwrap().iter().find(|finding| finding["check"] == "webhook").unwrap();
    assert!(
        finding["status"] == "warning"
            && finding["message"].as_str().unwrap().contains("500. The next attempt is in 3"),
        "{finding}"
    );

    let first = rig.admin("GET", "webhooks/pending?limit=2");
    let rest = rig.admin("GET", &format!("webhooks/pending?limit=2&cursor={}", first["next"].as_str().unwrap()));
    let listed: Vec<_> = [&first, &rest].iter().flat_map(|page| page["pending"].as_array().unwrap()).collect();
    assert_eq!((listed.len(), &rest["next"]), (3, &json!(null)));
    assert!(listed.iter().all(|waiting| waiting["attempts"] == 1 && waiting["error"] == stats["webhook_error"]));

    assert_eq!(rig.admin("POST", "webhooks/retry")["retried"], 3);
    await_count("webhooks_failed", 3);
    assert_eq!(rig.edge.admin("DELETE", "webhooks/failed", "").status, 204);
    assert_eq!(await_count("webhooks_failed", 0)["webhook_error"], json!(null));

    let given_up = rig.browser_with(json!({"set": {"n": 0.1}})).handle();
    await_count("webhooks_failing", 1);
    rig.admin("POST", "webhooks/retry");
    await_count("webhooks_failed", 1);
    let waiting = rig.browser_with(json!({"set": {"n": 4}})).handle();
    await_count("webhooks_failing", 1);
    IS_MENDED.store(true, SeqCst);
    let before = received.lock().unwrap().len();
    assert_eq!(rig.admin("POST", "webhooks/retry")["retried"], 2);
    await_quiet(&rig);
    let mut sent: Vec<_> = received.lock().unwrap()[before..]
        .iter()
        .filter(|request| request.header("webhook-signature").is_some())
        .map(Message::json)
        .collect();
    sent.sort_by_key(|event| event["handle"] != given_up);
    assert_eq!(sent, [rig.events_of(&given_up), rig.events_of(&waiting)].concat());
    assert_eq!(rig.admin("GET", "stats")["webhooks_failed"], 0);
}
