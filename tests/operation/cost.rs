//! Cost as counts and sizes. Times are the benchmark's business.

use edge_support::{Request, Setup, each_layout};
use serde_json::json;

fn setup() -> Setup {
    Setup::new("session.touch_interval = '3m'\n[[route]]\nprefix = '/off'\nsession = 'off'").without_reaper()
}

#[test]
fn no_cookie_costs_no_command_a_read_one_and_a_write_one_more() {
    each_layout(setup(), |rig| {
        let mut browser = rig.browser_with(json!({"login": {"user": "frugal"}, "set": {"a": 0}}));
        let (redis, read) = (rig.redis.node(), format!("HGETALL spring:session:sessions:{}", browser.id()));
        let free = redis.commands_during(|| {
            rig.browser().get("/").ok();
            browser.get("/off").ok();
            Request::get("/").header("cookie", "SESSION=%").send(rig.edge.port).ok();
        });
        assert_eq!(free, [""; 0]);
        assert_eq!(redis.commands_during(|| drop(browser.get("/"))), [read.as_str()]);

        let write = redis.commands_during(|| drop(browser.update(json!({"set": {"b": 1}}))));
        assert!(write[0] == read && write[1].starts_with("EVALSHA"), "{write:?}");
        let is_wasteful = |command: &String| {
            command.starts_with("EVAL") || command.contains("sessionAttr:a ") || command.contains("{edge}")
        };
        assert!(write.len() <= 13 && !write[2..].iter().any(is_wasteful), "{write:?}");

        let many = (0..60).map(|n| format!("SESSION=dead-{n}; ")).collect::<String>();
        let looks =
            redis.commands_during(|| drop(Request::get("/").header("cookie", many.repeat(3)).send(rig.edge.port)));
        assert_eq!(looks.iter().filter(|command| command.starts_with("HGETALL")).count(), 60);
    });
}

#[test]
fn lists_and_idle_sweeps_cost_the_same_with_more_sessions() {
    each_layout(setup(), |rig| {
        let _own = [rig.logged_in("listed"), rig.logged_in("listed")];
        let cost = || {
            let routes = ["users/listed/sessions", "sessions?limit=2", "metrics", "sweep"];
            routes.iter().for_each(|route| drop(rig.edge.admin("GET", route, "").ok()));
            let commands = rig
                .redis
                .node()
                .commands_during(|| routes.iter().for_each(|route| drop(rig.edge.admin("GET", route, "").ok())));
            assert!(!commands.iter().any(|command| command.starts_with("KEYS") || command.starts_with("SCAN")));
            // How many minute buckets are probed depends on the time of day.
            commands.iter().filter(|command| !command.starts_with("EXISTS spring:session:expirations:")).count()
        };
        let few = cost();
        (0..100).for_each(|n| drop(rig.logged_in(&n.to_string())));
        assert_eq!(cost(), few);
    });
}
