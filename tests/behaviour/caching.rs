//! A response that depends on a session is never kept for someone else.

use std::process::Command;
use std::sync::LazyLock;

use edge_support::{Browser, Message, Process, Request, Rig, free_port};
use serde_json::json;

const FOR_CDNS: [&str; 5] =
    ["cdn-cache-control", "cloudflare-cdn-cache-control", "surrogate-control", "edge-control", "x-accel-expires"];
const PERSONAL: [&str; 3] = ["/guarded", "/vault", "/named"];

static RIG: LazyLock<Rig> = LazyLock::new(|| {
    Rig::new(
        "[[route]]\nprefix = '/guarded'\nrequire = 'login'\n[[route]]\nprefix = '/vault'\nvault = ['sid']\n\
         [[route]]\nprefix = '/named'\nuser_header = 'X-User'\n[[route]]\nprefix = '/off'\nsession = 'off'\n\
         [[route]]\nprefix = '/own'\nrequire = 'login'\ncache = 'origin'",
    )
});

/// A request whose origin answers with this `Cache-Control`, and tells CDNs to keep the response.
fn cacheable(path: &str, control: &str) -> Request {
    let request = FOR_CDNS.iter().fold(Request::get(path), |request, name| request.answer(name, "600"));
    if control.is_empty() { request } else { request.answer("Cache-Control", control) }
}

fn verdict(response: &Message) -> (Option<&str>, usize) {
    (response.header("cache-control"), FOR_CDNS.iter().filter_map(|name| response.header(name)).count())
}

#[test]
fn an_app_that_does_not_know_of_the_session_cannot_make_a_response_public() {
    let mut browser = RIG.logged_in("guarded");
    for path in PERSONAL {
        for control in ["public, max-age=600", "S-MaxAge=600, max-age=600, PUBLIC"] {
            let response = browser.send(cacheable(path, control).answer("Vary", "Accept")).ok();
            assert_eq!(verdict(&response), (Some("private, max-age=600"), 0), "{path}");
            assert_eq!(response.header("vary"), Some("Accept, Cookie"));
        }
    }
    assert_eq!(verdict(&browser.send(cacheable("/own", "public"))), (Some("public"), 5));
    // What a stranger is shown may be kept, but not for those who have a session.
    let strangers = RIG.browser().send(cacheable("/vault", "public"));
    assert_eq!((verdict(&strangers), strangers.header("vary")), ((Some("public"), 5), Some("Cookie")));
}

#[test]
fn with_a_session_a_response_is_private_unless_its_origin_says_otherwise() {
    let mut browser = RIG.browser_with(json!({"set": {"cart": [7]}}));
    for (control, expected) in [
        ("", (Some("private"), 0)),
        ("max-age=60", (Some("private, max-age=60"), 0)),
        ("no-store", (Some("private, no-store"), 0)),
        ("private=\"a, b\", max-age=60", (Some("private, max-age=60"), 0)),
        ("no-cache=\"a, public, b\"", (Some("private, no-cache=\"a, public, b\""), 0)),
        ("public, private", (Some("private"), 0)),
        ("public, max-age=60", (Some("public, max-age=60"), 5)),
        ("s-maxage=60", (Some("s-maxage=60"), 5)),
    ] {
        for status in [200, 304, 404] {
            assert_eq!(verdict(&browser.send(cacheable("/", control).answer_status(status))), expected, "{control}");
        }
    }
    for response in [browser.send(cacheable("/off", "max-age=60")), RIG.browser().send(cacheable("/", "max-age=60"))] {
        assert_eq!((verdict(&response), response.header("vary")), ((Some("max-age=60"), 5), None));
    }
}

#[test]
fn a_browser_keeps_no_guarded_page_and_asks_again_for_a_file_with_no_lifetime() {
    let mut browser = RIG.logged_in("keeper");
    let file = |path, control| cacheable(path, control).answer("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT");
    for (request, expected) in [
        (file("/guarded", ""), "private, no-cache"),
        (file("/guarded", "s-maxage=60"), "private, no-cache"),
        (file("/guarded", "no-store"), "private, no-store"),
        (file("/guarded", "max-age=60"), "private, max-age=60"),
        (file("/guarded", "").answer("Expires", "Wed, 01 Jan 2070 00:00:00 GMT"), "private"),
        (file("/guarded", "max-age=60").header("sec-fetch-mode", "navigate"), "private, no-store"),
        (file("/guarded", "max-age=60").answer("Content-Type", "Text/HTML; charset=utf-8"), "private, no-store"),
        (file("/own", "max-age=60").header("sec-fetch-mode", "navigate"), "max-age=60"),
        (file("/", "max-age=60").header("sec-fetch-mode", "navigate"), "private, max-age=60"),
    ] {
        assert_eq!(browser.send(request).ok().header("cache-control"), Some(expected));
    }
}

#[test]
fn nginx_with_a_cache_gives_a_stranger_nothing_of_a_users() {
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path t;"));
    // Many CDNs ignore `Vary`, and keep what says nothing about caching.
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}}
        http {{ access_log off; {} proxy_cache_path cache keys_zone=pages:1m;
          server {{ listen 127.0.0.1:{port}; location / {{
            proxy_pass http://127.0.0.1:{}; proxy_http_version 1.1; proxy_cache pages; proxy_cache_valid any 10m;
            proxy_ignore_headers Vary Set-Cookie; add_header X-Cache $upstream_cache_status always; }} }} }}",
        temporary.concat(),
        RIG.edge.port
    );
    std::fs::write(directory.path().join("nginx.conf"), config).unwrap();
    let nginx =
        Process::spawn(Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory.path()));
    nginx.await_port(port);

    let mut user = Browser::new(port);
    let login = cacheable("/login", "public, max-age=600").update(json!({"login": {"user": "alice"}}));
    user.send(login).ok();
    let mut pages = vec![("/", "max-age=600"), ("/silent", "")];
    pages.extend(PERSONAL.map(|path| (path, "public, max-age=600")));
    for (path, control) in pages {
        assert!(user.send(cacheable(path, control)).ok().body.contains("alice"));
        let strangers = Request::get(path).send(port);
        assert!(!strangers.body.contains("alice") && strangers.header("x-cache") == Some("MISS"), "{path}");
    }
    assert_eq!(Request::get("/login").send(port).header("set-cookie"), None);

    // The cache does work, where a route leaves the choice to its origin.
    user.send(cacheable("/own", "public, max-age=600")).ok();
    assert_eq!(Request::get("/own").send(port).header("x-cache"), Some("HIT"));
}
