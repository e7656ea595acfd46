//! Each session gets one `created` and exactly one ending, with its user and its data.

use edge_support::{Request, Setup, each_form, each_layout, now};
use serde_json::json;

use crate::{encoding, number};

#[test]
fn a_logout_is_told_once_and_a_change_of_id_not_at_all() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"set": {"cart": [7], "gone": 1}}));
        let (handle, first_id) = (browser.handle(), browser.id());
        browser.log_in("teller");
        browser.update(json!({"rotate": true, "remove": ["gone"], "set": {"long": "x".repeat(9000)}}));
        let (last_id, before) = (browser.id(), now());
        browser.update(json!({"logout": true}));
        rig.admin("POST", "sweep");

        assert_eq!(rig.history(&handle), ["created", "login", "deleted/logout"]);
        let events = rig.events_of(&handle);
        assert_eq!((&events[0]["user"], &events[1]["user"]), (&json!(null), &json!("teller")));
        assert_eq!(
            (&events[2]["user"], &events[2]["data"]),
            (&json!("teller"), &json!({"cart": [7], "long": "x".repeat(9000)}))
        );
        assert!((before..=now()).contains(&events[2]["at"].as_i64().unwrap()));
        assert!([first_id, last_id].iter().all(|id| !json!(events).to_string().contains(id)));
    });
}

#[test]
fn an_idle_session_expires_and_leaves_no_index_entry() {
    each_form(|rig| {
        let mut browser = rig.browser_with(json!({"login": {"user": "idler"}, "set": {"cart": [7]}}));
        let handle = browser.handle();
        browser.update(json!({"set": {"cart": [7, 8]}, "timeout": 1}));
        let ending = rig.await_ending(&handle);
        assert_eq!((&ending["user"], &ending["data"]), (&json!("idler"), &json!({"cart": [7, 8]})));
        rig.with_sweeps("the indexes are clean", || rig.keys("*idler").is_empty().then_some(()));
        assert_eq!(rig.history(&handle), ["created", "login", "expired/idle"]);
    });
}

#[test]
fn a_session_that_someone_else_made_and_changed_is_told_of() {
    each_form(|rig| {
        let (encoding, id) = (encoding(rig), "made-by-spring");
        rig.put(id, "creationTime", &encoding.long(now()));
        rig.put(id, "lastAccessedTime", &encoding.long(now()));
        rig.put(id, "maxInactiveInterval", &encoding.int(1800));
        let mut browser = rig.browser();
        browser.cookies.insert("SESSION".into(), id.into());
        let handles = edge_support::in_parallel(3, |_| browser.handle());
        assert!(handles.iter().all(|handle| *handle == handles[0]));

        rig.put(id, "sessionAttr:cart", &encoding.encode(&json!([7])).unwrap());
        browser.update(json!({"set": {"b": 1}}));
        // The ledger hears of the cart beside that request, which on a busy machine takes over a second.
        let snapshot = rig.key(&rig.keys(&format!("edge:data:*{id}*"))[0]);
        let has_cart = || rig.redis.run::<bool>("HEXISTS", (&snapshot, "sessionAttr:cart"));
        edge_support::eventually("the snapshot has the cart", has_cart);
        browser.update(json!({"timeout": 1}));
        let ending = rig.await_ending(&handles[0]);
        assert_eq!(ending["data"], json!({"cart": [7], "b": 1}));
        assert_eq!(rig.history(&handles[0]), ["created", "expired/idle"]);
    });
}

#[test]
fn a_sweep_believes_the_hash_and_not_an_index() {
    each_layout(Setup::new(""), |rig| {
        let browser = rig.logged_in("alive");
        let (id, handle) = (browser.id(), browser.handle());
        let past = (now() / 60_000 - 1) * 60_000;
        rig.redis.run::<()>("ZADD", (rig.ledger_key(&handle, "due"), past, &handle));
        rig.redis.run::<()>("ZADD", (rig.key("sessions:expirations"), past, encoding(rig).string(&id)));
        rig.redis.run::<()>(
            "SADD",
            (rig.key(&format!("expirations:{past}")), encoding(rig).string(&format!("expires:{id}"))),
        );
        assert_eq!(rig.admin("POST", "sweep")["ended"], 0);
        assert_eq!((browser.member("user"), rig.history(&handle).len()), (json!("alive"), 2));
        let due: i64 = rig.redis.run("ZSCORE", (rig.ledger_key(&handle, "due"), &handle));
        assert!(due > now() && due <= number(rig, &id, "lastAccessedTime") + 1_800_000);
    });
}

#[test]
fn the_stream_is_paged_in_either_order_and_capped() {
    let rig = Setup::new("events.max_length = 100").start();
    let handles: Vec<_> = (0..5).map(|n| rig.browser_with(json!({"set": {"n": n}})).handle()).collect();
    let first = rig.admin("GET", "events?limit=3");
    let second = rig.admin("GET", &format!("events?limit=3&cursor={}", first["next"].as_str().unwrap()));
    let paged = [&first, &second].into_iter().flat_map(|page| page["events"].as_array().unwrap());
    assert_eq!(paged.map(|event| event["handle"].as_str().unwrap()).collect::<Vec<_>>(), handles);
    assert_eq!(
        (&second["next"], &rig.admin("GET", "events?order=newest&limit=1")["events"][0]["handle"]),
        (&json!(null), &json!(handles[4]))
    );
    let later = rig.admin("GET", &format!("events?cursor={}", second["position"].as_str().unwrap()));
    assert_eq!((&later["events"], &later["position"]), (&json!([]), &second["position"]));

    // Each of a cluster's shards keeps its own part, and Redis trims a stream only in large pieces.
    if rig.redis.nodes.len() > 2 {
        return;
    }
    (0..300).for_each(|_| drop(Request::get("/").update(json!({"set": {"a": 1}})).send(rig.edge.port)));
    assert!((100..=200).contains(&rig.events().len()));
}

#[test]
fn an_ending_has_what_each_write_set_and_not_what_one_removed() {
    each_layout(Setup::new(""), |rig| {
        let mut browser = rig.browser_with(json!({"set": {"kept": 1, "changed": 1, "removed": 1}}));
        let handle = browser.handle();
        browser.update(json!({"set": {"changed": 2}, "remove": ["removed"]}));
        browser.update(json!({"login": {"user": "writer"}, "append": {"list": [1]}}));
        browser.update(json!({"rotate": true}));
        // Only the snapshot is left to tell of it.
        rig.redis.run::<()>("PEXPIRE", (rig.key(&format!("sessions:{}", browser.id())), 20));
        edge_support::eventually("the hash has gone", || rig.hash(&browser.id()).is_empty());
        if let [due] = &rig.keys(&format!("{{edge*}}:session:{handle}"))[..] {
            let shard = due.split(':').next().unwrap();
            rig.redis.run::<()>("ZADD", (rig.key(&format!("{shard}:due")), "XX", now() - 1, &handle));
        }
        rig.admin("POST", "sweep");
        assert_eq!(rig.await_ending(&handle)["data"], json!({"kept": 1, "changed": 2, "list": [1]}));
    });
}
