//! No logout depends on two machines' clocks agreeing.

use std::sync::Arc;

use edge_support::{Browser, Edge, Redis, Rig, Setup, now};
use serde_json::json;

use crate::{alive, await_jobs};

fn rig(redis: Redis, layout: &'static str, settings: &str) -> Rig {
    Setup::new(settings).form(layout, "jdk").on(&Arc::new(redis)).without_reaper().start()
}

fn logged_in_at(edge: &Edge, user: &str) -> Browser {
    let mut browser = Browser::new(edge.port);
    browser.log_in(user);
    browser
}

#[test]
fn a_logout_ends_logins_that_a_fast_clock_has_dated_after_it() {
    let rig = rig(Redis::single(""), "plain", "");
    let fast = rig.edge_with_clock_ahead(600);
    let [ann, bob] = ["ann", "bob"].map(|user| logged_in_at(&fast, user));
    assert!(ann.member("authenticated_at").as_i64() > Some(now() + 500_000));
    assert_eq!(rig.admin("DELETE", "users/ann/sessions"), json!({"revoked": 1, "finished": true}));
    assert_eq!(rig.admin("POST", "revoke-all"), json!({"revoked": 1, "finished": true}));
    assert_eq!(alive([&ann, &bob]), [false; 2]);
}

#[test]
fn a_job_that_waits_spares_later_logins_and_no_earlier_one_whatever_the_clocks_say() {
    for (redis, call) in
        [(Redis::single(""), ("POST", "revoke-all")), (Redis::cluster(), ("DELETE", "users/ann/sessions"))]
    {
        let rig = rig(redis, "plain", "");
        let [fast, slow] = [600, -600].map(|seconds| rig.edge_with_clock_ahead(seconds));
        // An earlier job by the fast clock must not put this one in the past.
        fast.admin("DELETE", "users/bob/sessions", "").ok();
        let earlier = logged_in_at(&fast, "ann");

        // The call fails once it has filed the job.
        let allow =
            |rule: &str| rig.redis.nodes.iter().for_each(|node| node.exec(&format!("ACL SETUSER default {rule}")));
        allow("-scan -zrevrangebylex");
        rig.edge.admin(call.0, call.1, "").problem(503, "store-unavailable");
        allow("+scan +zrevrangebylex");
        let later = logged_in_at(&slow, "ann");
        assert_eq!(alive([&earlier, &later]), [true, true]);
        await_jobs(&rig);
        assert_eq!(alive([&earlier, &later]), [false, true]);
    }
}

#[test]
fn a_logout_holds_where_its_own_edge_thinks_that_the_session_has_run_out() {
    for layout in ["indexed", "plain"] {
        let rig = rig(Redis::single(""), layout, "");
        let fast = rig.edge_with_clock_ahead(3600);
        let [leaver, by_handle, by_user, rest] = ["leaver", "handle", "user", "rest"].map(|user| rig.logged_in(user));
        Browser { port: fast.port, ..leaver.clone() }.update(json!({"logout": true}));
        fast.admin("DELETE", &format!("sessions/{}", by_handle.handle()), "");
        assert_eq!(fast.admin("DELETE", "users/user/sessions", "").json()["finished"], true);
        assert_eq!(alive([&leaver, &by_handle, &by_user, &rest]), [false, false, false, true]);
        assert_eq!(fast.admin("POST", "revoke-all", "").json()["finished"], true);
        assert_eq!(rest.context(), None);
    }
}

#[test]
fn the_limit_never_evicts_a_login_for_one_that_a_fast_clock_made_before_it() {
    let rig = rig(Redis::single(""), "indexed", "session.max_per_user = 1");
    let fast = rig.edge_with_clock_ahead(600);
    let thief = logged_in_at(&fast, "ann");
    let owner = rig.logged_in("ann");
    assert_eq!(alive([&thief, &owner]), [false, true]);
}
