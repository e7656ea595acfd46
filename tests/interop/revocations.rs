//! An edge with no settings at all logs people out of a Boot app with none, while they use it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use edge_support::{Redis, Request, Setup, in_parallel};

use crate::browser::Via;
use crate::cell::{Boot, Cell};
use crate::rig::Rig;

/// Stops the users also if the test fails, which would else wait for them for ever.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn nobody_who_was_logged_in_outruns_a_logout() {
    let redis = Arc::new(Redis::single(""));
    let mut rig = Rig::on(&redis, 0, Cell::new(Boot::Four, "plain", "jdk"), &[]);
    rig.edge = Setup::new("").on(&redis).variable("config", "").start();
    let calls = [("DELETE", "users/olga/sessions"), ("POST", "revoke-all")];
    // One call can list all keys, and then it can't.
    for (other_keys, (method, route)) in [0, 20_000].into_iter().flat_map(|keys| calls.map(|call| (keys, call))) {
        redis.run::<()>("EVAL", ("for i = 1, ARGV[1] + 0 do redis.call('SET', 'other' .. i, '') end", 0, other_keys));
        let stranger = rig.browser();
        let log_in = |user| {
            let mut browser = stranger.clone();
            browser.log_in(Via::Spring, user, &[]);
            browser
        };
        let earlier = in_parallel(6, |_| log_in("olga"));
        let has_finished = AtomicBool::new(false);
        let earlier = std::thread::scope(|threads| {
            threads.spawn(|| {
                // Not `log_in`, which fails if `revoke-all` ends the session that it is making.
                while !has_finished.load(SeqCst) {
                    let mut newcomer = stranger.clone();
                    for path in ["/session/login/oauth2", "/session/rotate"] {
                        newcomer.send(Via::Spring, Request::post(path));
                    }
                }
            });
            let rotating = threads.spawn(|| {
                in_parallel(earlier.len(), |n| {
                    let mut browser = earlier[n].clone();
                    while !has_finished.load(SeqCst) {
                        browser.send(Via::Spring, Request::post("/session/rotate"));
                    }
                    browser
                })
            });
            let finish = SetOnDrop(&has_finished);
            if rig.edge.admin(method, route)["finished"] == false {
                let is_done = || rig.edge.admin("GET", "stats")["revocations_pending"] == 0;
                rig.edge.with_sweeps("the logout has finished", || is_done().then_some(()));
            }
            drop(finish);
            rotating.join().unwrap()
        });
        for mut browser in earlier {
            assert_ne!(browser.get(Via::Spring, "/private").status, 200, "{route} among {other_keys}");
        }
    }
    // Spring complains of the sessions that ended under its requests.
    rig.spring.take_log();
}
