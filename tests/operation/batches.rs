//! Edits that wait for one session share a write, and each still gets its own answer.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use edge_support::{Redis, Setup};
use serde_json::json;

use crate::relay::Relay;

const EDITS: usize = 40;

#[test]
fn parallel_edits_take_few_writes_and_a_wrong_one_fails_alone() {
    let redis = Arc::new(Redis::single(""));
    let relay = Relay::to(redis.node().port);
    let rig = Setup::new("").on(&redis).variable("redis_url", &relay.url()).native(&[]).without_reaper().start();
    let browser = rig.browser_with(json!({"set": {"count": 0, "name": "pat"}}));
    let at_once = |attributes: Vec<&str>| {
        let held: Vec<_> =
            attributes.iter().map(|name| browser.hold_update(json!({"increment": {*name: 1}}))).collect();
        relay.hold(true);
        let clients: Vec<_> = held.into_iter().map(|held| held.let_go()).collect();
        // Stands for the way to a Redis that is far off.
        sleep(Duration::from_millis(300));
        relay.hold(false);
        clients.into_iter().map(|mut client| client.head().unwrap().status).collect::<Vec<_>>()
    };

    let before = redis.node().calls("evalsha");
    assert_eq!(at_once(vec!["count"; EDITS]), [200; EDITS]);
    let writes = redis.node().calls("evalsha") - before;
    assert!(writes < EDITS, "{writes}");

    let attributes: Vec<_> = (0..EDITS).map(|n| if n % 10 == 9 { "name" } else { "count" }).collect();
    let expected: Vec<_> = attributes.iter().map(|name| if *name == "name" { 502 } else { 200 }).collect();
    assert_eq!(at_once(attributes), expected);
    assert_eq!(browser.data(), json!({"count": 2 * EDITS - EDITS / 10, "name": "pat"}));
}
