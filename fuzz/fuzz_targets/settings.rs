//! Any text as the settings and as `operator_tokens`: no panic. Then any choice of routes: where those are accepted, no
//! request that a guarded route covers takes a route with no login, unless some route says `require = "none"`.

#![no_main]

use edge_session::admin;
use edge_session::config::{Config, Variables};

const HOSTS: [&str; 4] = ["", "host = 'a.example',", "host = '*.example',", "host = 'b.example',"];
const PREFIXES: [&str; 4] = ["/", "/a", "/a/b", "/b"];
const METHODS: [&str; 4] = ["", "", "methods = ['GET'],", "methods = ['POST', 'PUT'],"];
const ORIGINS: [&str; 4] = ["", "origin = 'http://x',", "origin = 'http://x/a',", "strip_prefix = true,"];
const BEARER: &str = "bearer = [{name = 'b', issuer = 'https://b.example', audiences = 'api', allow = 'anyone'}]";
const LINES: [&str; 7] = [
    "csrf = true",
    "require = 'login'",
    "bearer = 'b'",
    "require_roles = ['A']",
    "session = 'off'",
    "vault = []",
    "head_timeout = 5",
];

fn parse(config: String) -> Option<Config> {
    Config::parse(Variables { origin: "http://o".into(), config, ..Variables::default() }).ok()
}

/// A route from two bytes. None says `require = "none"`.
fn route(bytes: &[u8]) -> String {
    let pick = |choices: [&'static str; 4], shift: u8| choices[usize::from(bytes[0] >> shift & 3)];
    let line = LINES[usize::from(bytes[1]) % LINES.len()];
    format!("{{{} prefix = '{}', {} {} {line}}}", pick(HOSTS, 0), pick(PREFIXES, 2), pick(METHODS, 4), pick(ORIGINS, 6))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes).into_owned();
    let _ = admin::check_secrets(&Variables { operator_tokens: text.clone(), ..Variables::default() });
    parse(text);

    let routes: Vec<_> = bytes.chunks_exact(2).take(5).map(route).collect();
    let Some(Config { routes, .. }) = parse(format!("{BEARER}\nroute = [{}]", routes.join(", "))) else {
        return;
    };
    for host in ["a.example", "b.example", "c.example", "other"] {
        for path in [&[][..], &["a"], &["a", "b", "c"], &["a", "c"], &["b"], &["c"]] {
            for method in ["GET", "HEAD", "POST", "DELETE"] {
                let mut covering = routes.near(host, path).into_iter().filter(|r| r.takes(method) && r.covers(path));
                assert!(routes.choose(host, method, path).require_login || !covering.any(|route| route.require_login));
            }
        }
    }
});
