//! Nothing that the edge keeps in Redis or sends from it grows without a bound.

use std::sync::{Arc, Mutex};

use edge_support::{Redis, Request, Rig, Server, Setup, eventually, free_port};
use serde_json::json;

fn rig(settings: &str) -> Rig {
    Setup::new(settings).on(&Arc::new(Redis::single(""))).without_reaper().start()
}

/// Makes a session with 50 KB of data, and ends it: two events of that size.
fn large_visit(rig: &Rig, n: usize) {
    rig.browser_with(json!({"set": {"n": n, "text": "x".repeat(50_000)}})).update(json!({"logout": true}));
}

#[test]
fn the_stream_and_its_pages_are_bounded_in_bytes() {
    let rig = rig("events.max_bytes = 3000000\nevents.max_length = 1000");
    (0..40).for_each(|n| large_visit(&rig, n));
    let kept: Vec<_> = rig.events().iter().map(|event| event["data"]["n"].as_u64().unwrap()).collect();
    assert_eq!(kept, (0..80).skip(51).map(|n| n / 2).collect::<Vec<_>>());

    let page = rig.admin("GET", "events?limit=1000");
    assert_eq!((page["events"].as_array().unwrap().len(), page["next"].is_string()), (20, true));
}

#[test]
fn waiting_deliveries_are_bounded_and_what_is_dropped_is_shown() {
    let webhook = format!("events.webhook = 'http://127.0.0.1:{}'\n", free_port());
    let counts =
        |rig: &Rig| ["webhooks_pending", "webhooks_dropped"].map(|name| rig.admin("GET", "stats")[name].take());

    let by_count = rig(&format!("{webhook}events.max_pending = 100"));
    (0..105).for_each(|n| drop(by_count.browser_with(json!({"set": {"n": n}}))));
    assert_eq!((counts(&by_count), by_count.events().len()), ([json!(100), json!(5)], 105));
    assert!(by_count.edge.admin("GET", "metrics", "").body.contains("edge_session_dropped_webhooks_total 5\n"));
    assert!(by_count.admin("GET", "doctor").to_string().contains("5 were dropped"));

    let by_bytes = rig(&format!("{webhook}events.max_bytes = 1000000"));
    (0..15).for_each(|n| large_visit(&by_bytes, n));
    assert_eq!(counts(&by_bytes), [19, 11]);
}

#[test]
fn a_delivery_that_hangs_holds_up_no_other() {
    let (hanging, delivered) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(0)));
    let (held, count) = (Arc::clone(&hanging), Arc::clone(&delivered));
    let receiver = Server::start(move |call| {
        let call = call.read_body()?;
        if call.request.json()["data"]["n"].as_u64()?.is_multiple_of(50) {
            held.lock().unwrap().push(call);
            return None;
        }
        *count.lock().unwrap() += 1;
        call.answer(204, b"", "")
    });
    let settings = format!("events.webhook = '{}'\nevents.webhook_timeout = '10m'", receiver.url());
    let rig = Setup::new(&settings).start();
    (0..300).for_each(|n| drop(rig.browser_with(json!({"set": {"n": n}}))));
    eventually("the others are delivered", || *delivered.lock().unwrap() == 294 && hanging.lock().unwrap().len() == 6);
    eventually("only those that hang wait", || rig.admin("GET", "stats")["webhooks_pending"] == 6);
}

#[test]
fn ready_in_a_loop_publishes_once_a_second() {
    let (rig, began) = (rig(""), edge_support::now());
    let commands = rig.redis.node().commands_during(|| {
        (0..50).for_each(|_| drop(Request::get("/.edge-session/ready").send(rig.edge.port).ok()));
    });
    let published = commands.iter().filter(|command| command.starts_with("PUBLISH")).count() as i64;
    assert!((1..=1 + (edge_support::now() - began) / 1000).contains(&published), "{published}");
}
