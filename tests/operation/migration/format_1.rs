//! tests/data/format-1.json is all that commit 6800960 left in Redis after these requests, with a webhook
//! whose receiver was down and no sweep: 60 logins of `many` and one of `alice`, each with `{"n":…}` as its
//! data and ten years to live, and two sessions of `overdue` that then expired.

use std::sync::Arc;

use edge_support::{Browser, Redis, Rig, Setup, now};
use serde_json::{Value, json};

use super::{count, kill_halfway, receiver, recording};

const LIVE: usize = 61;
/// A `created` and a `login` for each session.
const OLD_EVENTS: usize = 2 * (LIVE + 2);

fn recorded() -> Value {
    serde_json::from_str(include_str!("../../data/format-1.json")).unwrap()
}

fn restore(redis: &Redis) {
    recording::restore("format-1", redis);
    // A record waits for a sweep for only 30 days, and the recording grows older than that.
    for handle in recorded()["overdue"].as_array().unwrap() {
        redis.run::<()>("ZADD", ("spring:session:{edge}:due", now() - 1000, handle.as_str().unwrap()));
    }
}

/// Each recorded session's browser and handle, in the order of their `n`.
fn visitors(rig: &Rig) -> Vec<(Browser, String)> {
    let visitor = |session: &Value| {
        let mut browser = rig.browser();
        browser.cookies.insert("SESSION".into(), session["cookie"].as_str().unwrap().into());
        (browser, session["handle"].as_str().unwrap().to_owned())
    };
    recorded()["live"].as_array().unwrap().iter().map(visitor).collect()
}

fn opens_whole(redis: Redis) {
    let redis = Arc::new(redis);
    restore(&redis);
    let (receiver, received) = receiver();
    let settings = format!("events.webhook = '{}'\n[[route]]\nprefix = '/peek'\nsession = 'peek'", receiver.url());
    let mut rig = Setup::new(&settings).form("plain", "jdk").on(&redis).without_reaper().start();
    let old_keys = |rig: &Rig| [rig.keys("{edge}:id:*").len(), rig.keys("{edge}:user:*").len()];
    assert_eq!(
        (rig.events().len(), count(&rig, "sessions"), count(&rig, "users/alice/sessions")),
        (OLD_EVENTS, LIVE, 1)
    );

    kill_halfway(&mut rig);
    assert!(matches!(old_keys(&rig), [1..LIVE, 1 | 2]), "{:?}", old_keys(&rig));
    assert_eq!(count(&rig, "users/many/sessions"), LIVE - 1);

    // The oldest records have not had their turn, and the newest have.
    let mut visitors = visitors(&rig);
    for n in [0, LIVE - 2] {
        visitors[n].0.update(json!({"set": {"more": true}, "rotate": true}));
    }
    // The key for an id that was changed before its turn is left to expire.
    rig.with_sweeps("the migration has finished", || (old_keys(&rig) == [1, 0]).then_some(()));
    assert!(redis.run::<i64>("TTL", rig.key(&rig.keys("{edge}:id:*")[0])) > 0);
    for (n, (browser, handle)) in visitors.iter().enumerate() {
        let context = browser.context_at("/peek").unwrap();
        assert_eq!((&context["handle"], &context["data"]["n"]), (&json!(handle), &json!(n)));
    }

    // An ending whose hash has gone has only what the migration kept.
    for n in [0, 1, LIVE - 2, LIVE - 1] {
        let (browser, handle) = &visitors[n];
        redis.run::<()>("DEL", rig.key(&format!("sessions:{}", browser.id())));
        redis.run::<()>("ZADD", (rig.key("{edge}:due"), now() - 1000, handle));
        let data = if n == 0 || n == LIVE - 2 { json!({"n": n, "more": true}) } else { json!({"n": n}) };
        assert_eq!(rig.await_ending(handle)["data"], data);
    }
    for handle in recorded()["overdue"].as_array().unwrap().iter().map(|handle| handle.as_str().unwrap()) {
        assert_eq!(rig.history(handle), ["created", "login", "expired/idle"]);
        assert_eq!(rig.await_ending(handle)["data"], json!({"n": "overdue"}));
    }
    let newer = rig.logged_in("many");
    assert_eq!(count(&rig, "users/many/sessions"), LIVE - 3);
    rig.admin("DELETE", "users/many/sessions");
    let events = OLD_EVENTS + LIVE + 2 + 3;
    rig.with_sweeps("every event is delivered", || (received.lock().unwrap().len() == events).then_some(()));
    assert_eq!((rig.events().len(), newer.context(), rig.keys("edge:data:*")), (events, None, vec![]));
}

#[test]
fn on_one_redis() {
    opens_whole(Redis::single(""));
}

#[test]
fn on_a_cluster() {
    opens_whole(Redis::cluster());
}
