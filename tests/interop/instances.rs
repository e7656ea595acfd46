//! Two instances of a Spring app behind one route, with no sticky routing.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use edge_support::{Mode, Request, Setup, eventually, free_port};
use serde_json::json;

use crate::browser::Via;
use crate::cell::{Boot, Cell};
use crate::rig::{ROUTES, Rig, start_spring};

const THINKING_TIME: std::time::Duration = std::time::Duration::from_millis(50);

/// Stops the users also when an assertion fails.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn two_instances_are_restarted_in_turn_while_users_click() {
    let cell = Cell::new(Boot::Four, "plain", "jdk");
    let (mut rig, ports) = (Rig::new(cell, &[]), [free_port(), free_port()]);
    let (redis, urls) = (rig.edge.redis.clone(), ports.map(|port| format!("http://127.0.0.1:{port}")));
    let start = |port| start_spring(&redis, 0, cell, &[&format!("server.port={port}")]);
    let mut instances = ports.map(|port| Some(start(port)));
    rig.edge =
        Setup::new(ROUTES).form(cell.layout, cell.encoding()).on(&redis).variable("origin", &urls.join(",")).start();
    let answers = |url: &str| {
        let metrics = rig.edge.edge.admin("GET", "metrics", "").ok().body;
        let series = format!("edge_session_origin_responses_total{{instance_url=\"{url}\"}} ");
        metrics.lines().find_map(|line| line.strip_prefix(&series)?.parse::<u64>().ok())
    };
    let browsers = [(); 4].map(|()| {
        let mut browser = rig.browser();
        browser.log_in(Via::Edge, "alice", &[]);
        browser
    });

    let (is_done, clicks) = (AtomicBool::new(false), AtomicU64::new(0));
    std::thread::scope(|threads| {
        let users = browsers.map(|mut browser| {
            let (is_done, clicks) = (&is_done, &clicks);
            threads.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    assert_eq!(browser.get(Via::Edge, "/private").ok().json()["name"], "alice");
                    clicks.fetch_add(1, Ordering::Relaxed);
                    std::thread::sleep(THINKING_TIME);
                }
                browser
            })
        });
        let stop = SetOnDrop(&is_done);
        let await_clicks = || {
            let enough = clicks.load(Ordering::Relaxed) + 20;
            eventually("users have clicked", || {
                assert!(!users.iter().any(|user| user.is_finished()), "a user has seen an error");
                clicks.load(Ordering::Relaxed) > enough
            });
        };
        for turn in [0, 1, 0, 1] {
            await_clicks();
            instances[turn] = None;
            await_clicks();
            // Spin can't send a body twice, so there a form could meet the instance that is down.
            if Mode::current().is_native() {
                let mut newcomer = rig.browser();
                newcomer.log_in(Via::Edge, "bob", &[]);
                let form = Request::post("/session").header("content-type", "application/json").body(json!({"a": 1}));
                newcomer.send(Via::Edge, form).ok();
            }
            let before = answers(&urls[turn]);
            instances[turn] = Some(start(ports[turn]));
            eventually("it is used again", || before.is_none() || answers(&urls[turn]) > before);
        }
        await_clicks();
        drop(stop);
        users.into_iter().for_each(|user| assert_eq!(user.join().unwrap().user().as_deref(), Some("alice")));
    });
}
