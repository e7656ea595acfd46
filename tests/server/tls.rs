//! TLS to clients, origins and Redis, and HTTP/2. curl is the client.

use std::process::Command;
use std::sync::Arc;

use edge_support::{Browser, Edge, Redis, Request, Rig, Server, Setup, free_port, in_parallel, server_command};
use serde_json::json;
use tempfile::TempDir;

use crate::{Socket, rig};

/// A certificate for `localhost` that nobody trusts yet.
pub struct Certificate {
    pub chain: String,
    pub key: String,
    _files: TempDir,
}

impl Certificate {
    pub fn new() -> Self {
        let files = tempfile::tempdir().unwrap();
        let [chain, key] = ["cert.pem", "key.pem"].map(|name| files.path().join(name).display().to_string());
        let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=edge-test \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
        let mut openssl = Command::new("openssl");
        assert!(
            openssl.args(make.split(' ')).args(["-out", &chain, "-keyout", &key]).output().unwrap().status.success()
        );
        Self { chain, key, _files: files }
    }

    fn flags(&self) -> [&str; 4] {
        ["--tls-cert", &self.chain, "--tls-key", &self.key]
    }

    /// Another edge like the rig's, which trusts this certificate.
    fn trusted_by(&self, rig: &Rig) -> Edge {
        Edge::listening(server_command("serve", &rig.variables).env("SSL_CERT_FILE", &self.chain), free_port())
    }
}

#[track_caller]
pub fn curl(arguments: &[&str]) -> String {
    let mut curl = Command::new("curl");
    let output = curl.args(["--silent", "--show-error", "--noproxy", "*"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn clients_get_http_2_or_1_1_under_tls_and_a_secure_cookie() {
    let certificate = Certificate::new();
    let rig = rig("session.create = 'always'", &certificate.flags());
    let url = format!("https://localhost:{}/", rig.edge.port);
    for (flag, status_line) in [("--http2", "HTTP/2 200"), ("--http1.1", "HTTP/1.1 200")] {
        let response =
            curl(&[flag, "--cacert", &certificate.chain, "-i", "-H", "host: shop.example", "-d", "a body", &url]);
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        assert!(head.starts_with(status_line) && head.contains("; Secure"), "{head}");
        let seen: edge_support::Message = serde_json::from_str(body).unwrap();
        assert_eq!((seen.header("x-forwarded-proto"), &*seen.body), (Some("https"), "a body"));
        assert_eq!(seen.header("x-forwarded-host"), Some("shop.example"));
    }
    assert!(Request::get("/").try_send(rig.edge.port).is_err());
}

#[test]
fn http_2_without_tls_has_split_cookies_heads_and_filtered_trailers() {
    let trailing = Server::start(|mut call| {
        let head = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\ntrailer: x-sum\r\n\r\n";
        let body = "1\r\na\r\n0\r\nx-sum: 7\r\nedge-session-update: forged\r\nset-cookie: forged\r\n\r\n";
        call.wire.write([head, body].concat()).ok().map(|()| call.wire)
    });
    let rig = rig(&format!("[[route]]\nprefix = '/trailing'\norigin = '{}'", trailing.url()), &[]);
    let ask = |path: &str, more: &[&str]| {
        curl(&[&["--http2-prior-knowledge", &format!("http://127.0.0.1:{}{path}", rig.edge.port)], more].concat())
    };
    let ours = format!("cookie: SESSION={}", rig.logged_in("two").cookies["SESSION"]);
    let seen: edge_support::Message = serde_json::from_str(&ask("/", &["-H", "cookie: a=1", "-H", &ours])).unwrap();
    assert_eq!((&seen.context().unwrap()["user"], seen.header("via")), (&json!("two"), Some("2 edge-session")));
    assert!(seen.header("cookie").unwrap().starts_with("a=1; SESSION="));

    assert!(ask("/.edge-session/health", &["--head"]).contains("content-length: 15"));
    let response = ask("/trailing", &["--dump-header", "-"]);
    assert!(response.contains("x-sum: 7") && !response.contains("forged"), "{response}");
}

#[test]
fn parallel_http_2_requests_count_as_connections() {
    let (certificate, silent) = (Certificate::new(), Server::start(|mut call| call.wire.rest().ok().and(None)));
    let flags = [&certificate.flags()[..], &["--max-connections", "2"]].concat();
    let rig = Setup::new("proxy.head_timeout = '5s'").variable("origin", &silent.url()).native(&flags).start();
    let urls = format!("https://localhost:{}/[1-4]", rig.edge.port);
    let bodies = curl(&["--http2", "--parallel", "--cacert", &certificate.chain, &urls]);
    assert_eq!(["origin-too-slow", ":overloaded"].map(|name| bodies.matches(name).count()), [2, 2], "{bodies}");
}

#[test]
fn an_origins_certificate_must_be_trusted_and_name_it() {
    let certificate = Certificate::new();
    let secure = rig("", &certificate.flags());
    let by_address = format!("[[route]]\nprefix = '/address'\norigin = 'https://127.0.0.1:{}'", secure.edge.port);
    let origin = format!("https://localhost:{}", secure.edge.port);
    let rig = Setup::new(&by_address).variable("origin", &origin).native(&[]).start();
    assert!(rig.browser().get("/").problem(502, "origin-failed").contains("certificate"));

    let trusting = certificate.trusted_by(&rig);
    let mut browser = Browser::new(trusting.port);
    assert_eq!(browser.get("/").ok().seen().header("x-forwarded-proto"), Some("https"));
    assert!(Socket::open(&browser).works());
    assert!(browser.get("/address").problem(502, "origin-failed").contains("certificate"));
}

#[test]
fn many_clients_share_a_few_connections_to_redis_under_tls() {
    let (certificate, port) = (Certificate::new(), free_port());
    let Certificate { chain, key, .. } = &certificate;
    let redis =
        Redis::single(&format!("tls-port {port}\ntls-cert-file {chain}\ntls-key-file {key}\ntls-auth-clients no"));
    let setup = Setup::new("").on(&Arc::new(redis)).variable("redis_url", &format!("rediss://localhost:{port}"));
    let rig = setup.native(&[]).without_reaper().start();
    assert!(rig.browser().get("/.edge-session/ready").problem(503, "store-unavailable").contains("certificate"));

    let trusting = certificate.trusted_by(&rig);
    in_parallel(128, |n| {
        let mut browser = Browser::new(trusting.port);
        browser.log_in(&n.to_string());
        (0..3).for_each(|_| assert_eq!(browser.member("user"), n.to_string()));
    });
    // One for each worker, two for the reaper, and this one.
    let cores = std::thread::available_parallelism().unwrap().get();
    assert!(rig.redis.node().info("connected_clients").unwrap().parse::<usize>().unwrap() <= cores + 3);
}

#[test]
fn a_certificate_that_cannot_be_used_ends_the_start() {
    let ([one, other], variables) = ([(); 2].map(|()| Certificate::new()), [("origin", "http://a".into())].into());
    for (chain, key, words) in [
        (&one.chain, &other.key, "must be the key of"),
        (&one.key, &one.key, "PEM certificate"),
        (&one.chain, &one.chain, "PEM private key"),
    ] {
        assert!(Edge::refusal(&variables, &["--tls-cert", chain, "--tls-key", key]).contains(words), "{words}");
    }
}
