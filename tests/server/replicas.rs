//! Several edges on one Redis: servers that restart in turn, and a server beside the components.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use edge_support::{Browser, Edge, Process, Request, eventually, free_port, in_parallel, server_command};
use serde_json::json;

use crate::{Socket, rig};

/// With the upstream block that docs/server.md shows.
fn nginx(directory: &std::path::Path, port: u16, servers: [u16; 2]) -> Process {
    let page = std::fs::read_to_string("docs/server.md").unwrap();
    let upstream = page[page.find("upstream edge").unwrap()..].split_inclusive('}').next().unwrap();
    let upstream = upstream.replace(":3001", &format!(":{}", servers[0])).replace(":3002", &format!(":{}", servers[1]));
    let paths =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;")).concat();
    let location = "location / { proxy_pass http://edge; proxy_http_version 1.1; proxy_set_header Connection ''; }";
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; {paths} {upstream} server {{ listen 127.0.0.1:{port}; {location} }} }}"
    );
    std::fs::write(directory.join("nginx.conf"), config).unwrap();
    let process = Process::spawn(Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory));
    process.await_port(port);
    process
}

#[test]
fn two_servers_behind_nginx_restart_in_turn_and_no_post_fails() {
    let (rig, ports, front) = (rig("", &["--no-reaper"]), [free_port(), free_port()], free_port());
    let start = |port| Edge::listening(server_command("serve", &rig.variables).args(["--drain-delay", "0"]), port);
    let (mut servers, directory) = (ports.map(start), tempfile::tempdir().unwrap());
    let _nginx = nginx(directory.path(), front, ports);

    let (posts, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let post_until_over = |_| {
        let (mut browser, mut statuses) = (Browser::new(front), BTreeMap::<u16, usize>::new());
        for n in (1..).take_while(|_| !is_over.load(Relaxed)) {
            let response = browser.send(Request::post("/").body("order").update(json!({"set": {"n": n}})));
            *statuses.entry(response.status).or_default() += 1;
            posts.fetch_add(1, Relaxed);
        }
        (browser, statuses)
    };
    let clients = std::thread::scope(|threads| {
        let load = threads.spawn(|| in_parallel(8, post_until_over));
        let restarts = threads.spawn(|| {
            for turn in [0, 1, 0, 1, 0, 1] {
                let enough = posts.load(Relaxed) + 100;
                eventually("the load has gone on", || posts.load(Relaxed) >= enough);
                servers[turn].process.signal("TERM");
                assert!(servers[turn].process.wait().success());
                servers[turn] = start(ports[turn]);
            }
        });
        let restarts = restarts.join();
        is_over.store(true, Relaxed);
        restarts.and(load.join()).unwrap()
    });
    for (browser, statuses) in clients {
        assert_eq!(Vec::from_iter(statuses.keys()), [&200], "{statuses:?}");
        assert_eq!(browser.data(), json!({"n": statuses[&200]}));
    }
}

#[test]
fn a_server_and_the_components_share_their_sessions() {
    let rig = rig("", &[]);
    let components = Edge::start("deploy/hosted.toml", &rig.variables, &[]);
    let via = |port, browser: Browser| Browser { port, ..browser };

    let mut browser = via(components.port, rig.logged_in("both"));
    let (handle, socket) = (browser.handle(), Socket::open(&via(rig.edge.port, browser.clone())));
    browser.update(json!({"set": {"a": 1}, "rotate": true}));
    browser = via(rig.edge.port, browser);
    browser.update(json!({"set": {"b": 2}}));
    browser = via(components.port, browser);
    assert_eq!((browser.member("user"), browser.data()), (json!("both"), json!({"a": 1, "b": 2})));
    browser.update(json!({"logout": true}));
    assert_eq!(socket.close_code(), 1008);
    assert_eq!(rig.history(&handle), ["created", "login", "deleted/logout"]);

    // The components have no reaper here, so the server's ends their sessions.
    browser.log_in("idle");
    let handle = browser.handle();
    browser.update(json!({"timeout": 1}));
    assert_eq!(rig.await_ending(&handle)["reason"], "idle");
}
