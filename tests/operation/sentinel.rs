//! Sentinel. scripts/test also runs the behaviour suite on it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use edge_session::session::revocation::Target;
use edge_support::{Browser, Message, Node, Provider, Redis, Request, Rig, eventually, in_parallel, until};
use serde_json::json;

use crate::faults::SETTINGS;
use crate::history::under_load;
use crate::topology::rig;
use crate::{alive, sign_on};

#[test]
fn the_history_holds_through_sentinel_failovers() {
    let rig = rig(Redis::sentinel(), SETTINGS);
    let verdict = under_load(&rig, 7, |load| {
        rig.redis.crash_master_of("any");
        load.await_successes(200);
        rig.redis.crash_master_of("any");
        rig.redis.sentinels[0].signal("STOP");
    });
    eprintln!("{verdict}");
    verdict.assert_clean();
}

#[test]
fn the_history_holds_through_planned_sentinel_failovers() {
    let rig = rig(Redis::sentinel(), SETTINGS);
    let verdict = under_load(&rig, 8, |load| {
        for _ in 0..2 {
            rig.redis.begin_sentinel_failover();
            load.await_successes(200);
            rig.redis.finish_sentinel_failover();
        }
    });
    eprintln!("{verdict}");
    verdict.assert_clean();
}

#[test]
fn logouts_just_after_a_planned_sentinel_failover_hold() {
    let rig = rig(Redis::sentinel(), "");
    let browsers: Vec<_> = (0..10).map(|n| rig.logged_in(&n.to_string())).collect();
    let reader = rig.another_edge();
    let at_reader = |browser: &Browser| Browser { port: reader.port, ..browser.clone() }.context();
    assert!(browsers.iter().all(|browser| at_reader(browser).is_some()));
    rig.redis.begin_sentinel_failover();
    for browser in &browsers {
        eventually("the logout is done", || browser.clone().try_update(json!({"logout": true})).status == 200);
        assert_eq!(at_reader(browser), None);
    }
    rig.redis.finish_sentinel_failover();
    assert!(browsers.iter().all(|browser| browser.context().is_none()));
}

#[test]
fn a_sentinel_that_names_a_replica_is_not_believed() {
    let mut group = Redis::sentinel();
    let port = group.nodes[1].port;
    let stale = Node::with_flags(&format!("sentinel monitor main 127.0.0.1 {port} 1"), &["--sentinel"]);
    group.settings =
        group.settings.replace("store.nodes = [", &format!("store.nodes = ['redis://127.0.0.1:{}', ", stale.port));
    assert_eq!(rig(group, "").logged_in("current").member("user"), "current");
}

/// Has the sentinels replace no server while a test runs, and logs a browser in.
fn with_patience(group: Redis) -> (Rig, Browser) {
    group.sentinels.iter().for_each(|sentinel| sentinel.exec("SENTINEL SET main down-after-milliseconds 600000"));
    let rig = rig(group, "store.timeout = '500ms'");
    let browser = until("a login is stored", || {
        let mut browser = rig.browser();
        (browser.try_update(json!({"login": {"user": "pat"}})).status == 200).then_some(browser)
    });
    (rig, browser)
}

/// A failover as it looks to an edge that can't hear the sentinel which leads it. No sentinel can undo it.
fn promote_unannounced(replica: &Node) {
    replica.exec("ACL SETUSER default -slaveof");
    replica.exec("REPLICAOF NO ONE");
}

#[test]
fn a_logout_is_not_done_while_a_failover_that_no_sentinel_tells_of_would_undo_it() {
    let (rig, browser) = with_patience(Redis::sentinel());
    let replica = &rig.redis.nodes[1];
    promote_unannounced(replica);
    browser.clone().try_update(json!({"logout": true})).problem(503, "store-unavailable");
    assert!(replica.run::<bool>("EXISTS", rig.key(&format!("sessions:expires:{}", browser.id()))));
}

#[test]
fn an_edge_that_does_not_hear_every_sentinel_shows_nothing_from_a_master_that_was_replaced() {
    for is_named in [true, false] {
        let mut group = Redis::sentinel();
        let leader = format!(", \"redis://127.0.0.1:{}\"", group.sentinels[2].port);
        if !is_named {
            group.settings = group.settings.replace(&leader, "");
        }
        let (rig, mut browser) = with_patience(group);
        rig.redis.sentinels[2].signal("STOP");
        // A real leader takes this long from the start of a failover to the promotion.
        std::thread::sleep(Duration::from_millis(100));
        eventually("reads pass", || browser.get("/").status == 200);
        promote_unannounced(&rig.redis.nodes[1]);
        browser.get("/").problem(503, "store-unavailable");
    }
}

#[test]
fn a_write_waits_for_a_replica_that_could_be_promoted_and_not_for_one_that_is_lost() {
    let stalls: [fn(&Node); 2] = [|node| node.exec("CLIENT PAUSE 600000 WRITE"), |node| node.signal("STOP")];
    for stall in stalls {
        let (rig, mut browser) = with_patience(Redis::sentinel());
        let stalled_at = Instant::now();
        stall(&rig.redis.nodes[1]);
        eventually("reads pass", || browser.get("/").status == 200);
        eventually("writes pass again", || browser.try_update(json!({"set": {"a": 1}})).status == 200);
        // Sentinel may promote a replica for five seconds from its last answer, and pings it each second.
        assert!(stalled_at.elapsed() > Duration::from_secs(2), "a write was done that the replica lacks");
        rig.redis.nodes[1].signal("CONT");
    }
}

/// Leaves the replica without its master. It goes on answering, so Sentinel would still promote it.
fn cut_off(replica: &Node) {
    replica.exec("CONFIG SET masteruser nobody");
    replica.exec("CONFIG SET masterauth wrong");
    replica.exec("CLIENT KILL TYPE master");
}

/// Has the replica wait for a snapshot that its master takes ten seconds for each key to write.
fn resynchronize_slowly(master: &Node, replica: &Node) {
    // Redis gives up a snapshot on disk as soon as no replica waits for it.
    master.exec("CONFIG SET repl-diskless-sync no");
    master.exec("CONFIG SET rdb-key-save-delay 10000000");
    replica.exec("REPLICAOF NO ONE");
    replica.run::<()>("REPLICAOF 127.0.0.1", master.port);
    eventually("the snapshot has begun", || replica.info("master_sync_in_progress").unwrap() == "1");
}

fn rig_with(provider: &Provider) -> Rig {
    sign_on::setup(provider, "store.timeout = '5s'").on(&Arc::new(Redis::sentinel())).without_reaper().start()
}

#[track_caller]
fn assert_uncertain(answer: Message) {
    assert!(answer.problem(503, "store-unavailable").contains("the logout is not certain"), "{answer:?}");
}

#[test]
fn no_kind_of_logout_is_called_done_until_a_replica_has_resynchronized() {
    let provider = Provider::start();
    let rig = rig_with(&provider);
    let [mut leaver, by_route, by_handle, by_user, owner, other, mut rest] =
        ["leaver", "route", "handle", "user", "owner", "owner", "rest"].map(|user| rig.logged_in(user));
    let signed_on = sign_on::logged_in(&provider, &rig, "ann");
    let session = format!("sessions/{}", by_handle.handle());
    let [master, replica] = &rig.redis.nodes[..] else { unreachable!() };
    resynchronize_slowly(master, replica);
    rest.update(json!({"logout": true, "login": {"user": "rest"}, "set": {"a": 1}}));

    let logouts: [&(dyn Fn() -> Message + Sync); 5] = [
        &|| leaver.clone().try_update(json!({"logout": true})),
        &|| by_route.clone().send(Request::post("/.edge-session/logout")),
        &|| owner.clone().try_update(json!({"revoke": "others"})),
        &|| rig.edge.admin("DELETE", &session, ""),
        &|| rig.edge.admin("DELETE", "users/user/sessions", ""),
    ];
    let try_all = || in_parallel(logouts.len(), |index| assert_uncertain(logouts[index]()));
    std::thread::scope(|threads| {
        let by_provider = threads.spawn(|| sign_on::log_out(&provider, &rig, "ann"));
        try_all();
        eventually("the provider's word has arrived", || signed_on.context().is_none());
        assert_eq!(alive([&leaver, &by_route, &by_handle, &by_user, &other]), [false; 5]);
        assert_eq!(alive([&owner, &rest]), [true; 2]);
        let doctor = threads.spawn(|| rig.admin("GET", "doctor").to_string());
        assert_uncertain(rig.edge.admin("GET", &format!("logouts/{}", Target::User("user".into()).id()), ""));
        assert!(doctor.join().unwrap().contains("logouts get 503"));
        // Asking again finds nothing to end, and proves no more.
        try_all();
        assert!(!by_provider.is_finished() || by_provider.join().unwrap().status == 503);

        master.exec("CONFIG SET rdb-key-save-delay 0");
        master.exec("CLIENT KILL TYPE replica");
    });
    let expires_key = rig.key(&format!("sessions:expires:{}", leaver.id()));
    eventually("the logout is done", || leaver.try_update(json!({"logout": true})).status == 200);
    assert!(!replica.run::<bool>("EXISTS", expires_key));
    assert!(!rig.admin("GET", "doctor").to_string().contains("logouts get 503"));
}

#[test]
fn a_browser_whose_logout_is_not_certain_starts_no_login_by_itself() {
    let provider = Provider::start();
    let rig = rig_with(&provider);
    let logouts = [Request::post("/.edge-session/logout"), Request::post("/").update(json!({"logout": true}))];
    let browsers = ["ann", "bob"].map(|user| sign_on::logged_in(&provider, &rig, user));
    cut_off(&rig.redis.nodes[1]);
    for (mut browser, logout) in browsers.into_iter().zip(logouts) {
        assert_uncertain(browser.send(logout));
        let page =
            browser.send(Request::get("/api").header("accept", "text/html").header("sec-fetch-mode", "navigate"));
        assert!(page.status == 401 && page.body.contains("Log out at corp"), "{page:?}");
    }
    eventually("the tokens are revoked", || provider.calls("/revoke").len() == 2);
}

/// None if the edge gives no answer.
fn is_logged_in(browser: &Browser) -> Option<bool> {
    let answer = browser.clone().get("/");
    (answer.status == 200).then(|| answer.seen().context().is_some())
}

#[test]
fn a_logout_that_a_planned_failover_undoes_was_not_called_done_and_can_be_repeated() {
    let (rig, mut browser) = with_patience(Redis::sentinel());
    let (stolen, replica) = (browser.clone(), &rig.redis.nodes[1]);
    cut_off(replica);
    std::thread::scope(|threads| {
        let logout = threads.spawn(|| browser.try_update(json!({"logout": true})));
        eventually("the session has ended", || is_logged_in(&stolen) == Some(false));
        rig.redis.sentinels[0].lead_failover();
        logout.join().unwrap().problem(503, "store-unavailable");
    });
    eventually("the session is back", || is_logged_in(&stolen) == Some(true));
    eventually("the logout is done", || browser.try_update(json!({"logout": true})).status == 200);
    assert!(!until("the edge answers", || is_logged_in(&stolen)));
}

#[test]
fn a_logout_is_not_done_while_sentinel_could_go_back_to_the_old_master() {
    let mut group = Redis::sentinel();
    // Sentinel takes about ten seconds to make the old master a replica. Here it never does.
    group.nodes[0].exec("ACL SETUSER default -slaveof");
    // The leader lists the old master among the replicas only when it has given up on this one, and the edge hears no other.
    let laggard = Node::start(&format!("replicaof 127.0.0.1 {}\nreplica-priority 0", group.nodes[0].port));
    laggard.exec("ACL SETUSER default -slaveof");
    for other in &group.sentinels[..2] {
        group.settings = group.settings.replace(&format!("\"redis://127.0.0.1:{}\", ", other.port), "");
    }
    let (rig, browser) = with_patience(group);
    let leader = &rig.redis.sentinels[2];
    eventually("the leader knows its priority", || {
        leader.known_replicas().iter().any(|replica| replica["slave-priority"] == "0")
    });
    let log_out = || browser.clone().try_update(json!({"logout": true})).problem(503, "store-unavailable");
    leader.lead_failover();
    eventually("the replica is promoted", || rig.redis.nodes[1].is_master());
    eventually("the session has ended", || {
        log_out();
        is_logged_in(&browser) == Some(false)
    });
    eventually("the failover is over", || {
        !leader.run::<Vec<String>>("SENTINEL master", "main").contains(&"failover-state".into())
    });
    log_out();
    leader.lead_failover();
    eventually("the session is back", || is_logged_in(&browser) == Some(true));
}
