//! New settings, secrets and certificates, with no restart.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use edge_support::{Browser, Edge, Redis, Request, Rig, Server, Setup, eventually, free_port, server_command};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tls::Certificate;
use crate::{Socket, metric, raise_file_limit, rig};

/// The files of a server, beside a rig whose Redis and origin it shares.
struct Files {
    rig: Rig,
    directory: TempDir,
}

impl Files {
    fn new(rig: Rig) -> Self {
        let files = Self { rig, directory: tempfile::tempdir().unwrap() };
        files.set_settings("");
        files.replace("secret", "first");
        files
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// As Kubernetes does it: the name is a link, which is swapped for one to a new file.
    fn replace(&self, name: &str, content: impl AsRef<[u8]>) {
        let (_, file) = tempfile::NamedTempFile::new_in(&self.directory).unwrap().keep().unwrap();
        fs::write(&file, content).unwrap();
        symlink(file, self.path("link")).unwrap();
        fs::rename(self.path("link"), self.path(name)).unwrap();
    }

    fn set_settings(&self, more: &str) {
        self.replace("edge.toml", format!("{}\n{more}", self.rig.variables["config"]));
    }

    fn set_certificate(&self, certificate: &Certificate) {
        self.replace("cert.pem", fs::read(&certificate.chain).unwrap());
        self.replace("key.pem", fs::read(&certificate.key).unwrap());
    }

    fn command(&self) -> Command {
        let mut command = server_command("serve", &self.rig.variables);
        command.arg("--config").arg(self.path("edge.toml")).env("EDGE_SESSION_ORIGIN_SECRET_FILE", self.path("secret"));
        if self.path("cert.pem").exists() {
            command.arg("--tls-cert").arg(self.path("cert.pem")).arg("--tls-key").arg(self.path("key.pem"));
        }
        command
    }

    fn serve(&self, flags: &[&str]) -> Edge {
        Edge::listening(self.command().args(flags), free_port())
    }
}

/// Sends SIGHUP, and gives the line of that type which it causes.
#[track_caller]
fn hang_up(edge: &Edge, kind: &str) -> Value {
    let lines = || {
        let lines = edge.process.log().lines().flat_map(str::parse::<Value>).collect::<Vec<_>>();
        lines.into_iter().filter(|line| line["type"] == kind).collect::<Vec<_>>()
    };
    let before = lines().len();
    edge.process.signal("HUP");
    eventually(kind, || lines().len() > before);
    lines().remove(before)
}

fn secret_at_origin(edge: &Edge) -> String {
    Request::get("/").send(edge.port).ok().seen().header("edge-session-secret").unwrap().to_owned()
}

fn presents(edge: &Edge, certificate: &Certificate) -> bool {
    let url = format!("https://localhost:{}/.edge-session/health", edge.port);
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--fail", "--noproxy", "*", "--cacert", &certificate.chain, &url])
        .output()
        .unwrap()
        .status
        .success()
}

const GUARD: &str = "[[route]]\nprefix = '/private'\nrequire = 'login'";

#[test]
fn sighup_applies_new_settings_and_a_request_in_flight_keeps_the_old() {
    let files = Files::new(rig("", &[]));
    let edge = files.serve(&[]);
    let mut browser = Browser::new(edge.port);
    let held = browser.hold(Request::post("/private").update(json!({"login": {"user": "early"}})));
    files.set_settings(GUARD);
    assert_eq!(hang_up(&edge, "reloaded")["changed"], json!(["config"]));
    (0..4).for_each(|_| drop(browser.get("/private").problem(401, "login-required")));
    browser.accept(held.release().ok());
    browser.get("/private").ok();

    let unchanged = hang_up(&edge, "reloaded");
    assert!(unchanged["changed"] == json!([]) && unchanged["note"].as_str().unwrap().contains("restart"));
}

#[test]
fn a_mistake_gets_the_usual_message_and_changes_nothing() {
    let files = Files::new(rig("", &[]));
    files.set_settings(GUARD);
    let edge = files.serve(&[]);
    let refused = |words: &str| {
        let line = hang_up(&edge, "reload-refused");
        assert!(line["cause"].as_str().unwrap().contains(words), "{line}");
        Request::get("/private").send(edge.port).problem(401, "login-required");
        assert_eq!(secret_at_origin(&edge), "first");
    };
    files.set_settings("session.idle_timout = 5");
    refused("session.idle_timout is not a setting");
    files.replace("edge.toml", "\n");
    refused("config has become empty");
    fs::remove_file(files.path("edge.toml")).unwrap();
    refused("can't read");
    files.set_settings("");
    files.replace("secret", "\n");
    refused("origin_secret has become empty");
    assert!(metric(&edge, r#"reloads_total{outcome="refused"}"#) >= Some(4.0));
}

#[test]
fn a_secret_follows_its_file_and_the_settings_do_so_only_under_watch() {
    let files = Files::new(rig("", &[]));
    let (plain, watching) = (files.serve(&[]), files.serve(&["--watch"]));
    let await_secret = |secret| {
        files.replace("secret", secret);
        eventually(secret, || [&plain, &watching].iter().all(|edge| secret_at_origin(edge) == secret));
        [&plain, &watching].map(|edge| Request::get("/private").send(edge.port).status)
    };
    files.set_settings(GUARD);
    assert_eq!(await_secret("second"), [200, 401]);
    // A mistake in the settings holds up no secret, and is logged once.
    files.set_settings("not TOML");
    assert_eq!([await_secret("third"), await_secret("fourth")], [[200, 401]; 2]);
    assert_eq!([&plain, &watching].map(|edge| edge.process.log().matches("reload-refused").count()), [0, 1]);
}

#[test]
fn a_certificate_follows_its_files_once_they_fit_together() {
    let (files, [old, new]) = (Files::new(rig("", &[])), [(); 2].map(|()| Certificate::new()));
    files.set_certificate(&old);
    let edge = files.serve(&[]);
    files.replace("cert.pem", fs::read(&new.chain).unwrap());
    edge.process.await_output("must be the key of");
    assert!(presents(&edge, &old) && !presents(&edge, &new));
    files.set_certificate(&new);
    eventually("the new one is in use", || presents(&edge, &new));
}

#[test]
fn a_new_redis_password_is_taken_up_once_redis_takes_it() {
    let redis = Arc::new(Redis::single(""));
    let files = Files::new(Setup::new("").on(&redis).native(&[]).without_reaper().start());
    let url = |user| format!("redis://{user}:s3cret@127.0.0.1:{}", redis.node().port);
    redis.node().exec("ACL SETUSER old on >s3cret ~* &* +@all");
    files.replace("redis", url("old"));
    let mut command = files.command();
    command.env_remove("EDGE_SESSION_REDIS_URL").env("EDGE_SESSION_REDIS_URL_FILE", files.path("redis"));
    let edge = Edge::listening(&mut command, free_port());
    let mut browser = Browser::new(edge.port);
    browser.log_in("steady");

    files.replace("redis", url("new"));
    edge.process.await_output("the new redis_url does not work");
    assert_eq!(browser.member("user"), "steady");
    redis.node().exec("ACL SETUSER new on >s3cret ~* &* +@all");
    edge.process.await_output("\"reloaded\"");
    redis.node().exec("ACL DELUSER old");
    assert_eq!(browser.member("user"), "steady");
    // The reaper has the new password too.
    let handle = browser.handle();
    browser.update(json!({"timeout": 1}));
    eventually("it has ended", || files.rig.events().iter().any(|e| e["handle"] == handle && e["type"] == "expired"));
}

#[test]
fn a_reload_closes_only_the_sockets_that_it_would_refuse() {
    let files = Files::new(rig("", &[]));
    let edge = files.serve(&[]);
    let (stranger, mut user) = (Browser::new(edge.port), Browser::new(edge.port));
    user.log_in("user");
    let mut kept = [(&user, "/private"), (&stranger, "/"), (&user, "/moved")].map(|(who, at)| Socket::open_at(who, at));
    let refused = [(&stranger, "/private"), (&user, "/admin")].map(|(who, at)| Socket::open_at(who, at));
    user.update(json!({"rotate": true}));

    let moved = format!("[[route]]\nprefix = '/moved'\norigin = '{}'", Server::echoing().url());
    files.set_settings(&format!("{GUARD}\n{moved}\n[[route]]\nprefix = '/admin'\nrequire_roles = ['ROLE_ADMIN']"));
    hang_up(&edge, "reloaded");
    assert_eq!(refused.map(Socket::close_code), [1008; 2]);
    assert!(kept.iter_mut().all(Socket::works));
    user.update(json!({"logout": true}));
    let [private, ..] = kept;
    assert_eq!(private.close_code(), 1008);
}

/// Stops the load also when an assertion fails.
pub struct SetOnDrop<'a>(pub &'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_hundred_reloads_fail_no_post_and_close_none_of_a_thousand_sockets() {
    raise_file_limit();
    let (files, certificates) = (Files::new(rig("", &[])), [(); 2].map(|()| Certificate::new()));
    files.set_certificate(&certificates[0]);
    let edge = files.serve(&["--threads", "2"]);
    // Another edge speaks TLS for the test. It looks at no session, and never repeats a POST.
    files.replace("trusted.pem", certificates.iter().flat_map(|it| fs::read(&it.chain).unwrap()).collect::<Vec<_>>());
    let mut variables = files.rig.variables.clone();
    variables.insert("origin", format!("https://localhost:{}", edge.port));
    variables.insert("config", "cookie.name = 'FRONT'\n[[route]]\nprefix = '/'\nsession = 'off'".into());
    let mut front = server_command("serve", &variables);
    let front = Edge::listening(front.arg("--no-reaper").env("SSL_CERT_FILE", files.path("trusted.pem")), free_port());
    let logged_in = |user: usize| {
        let mut browser = Browser::new(front.port);
        browser.log_in(&user.to_string());
        browser
    };
    let users: Vec<_> = (0..20).map(logged_in).collect();
    let mut sockets: Vec<_> = users.iter().cycle().take(1000).map(Socket::open).collect();
    let canaries = [(); 4].map(|()| Socket::open_at(&users[0], "/canary"));

    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let post = |user| {
            let (mut browser, mut posts) = (logged_in(user), 0);
            while !is_done.load(Ordering::Relaxed) {
                let request = Request::post("/").body("a form").update(json!({"increment": {"posts": 1}}));
                assert_eq!(browser.send(request).ok().seen().body, "a form");
                posts += 1;
            }
            assert!(posts > 0 && browser.data() == json!({"posts": posts}));
        };
        (20..24).for_each(|user| drop(threads.spawn(move || post(user))));
        let _stop = SetOnDrop(&is_done);
        for round in 1..=100 {
            if round % 5 == 1 {
                files.set_settings(&format!("mistake_{round} = 1"));
                edge.process.signal("HUP");
                edge.process.await_output(&format!("mistake_{round} is not a setting"));
                continue;
            }
            let (header, certificate) = (format!("x-round-{round}"), &certificates[round / 10 % 2]);
            let canary =
                if round == 100 { "[[route]]\nprefix = '/canary'\nrequire_roles = ['ROLE_ADMIN']" } else { "" };
            files.set_settings(&format!("[[route]]\nprefix = '/'\nuser_header = '{header}'\n{canary}"));
            if round % 10 == 0 {
                files.set_certificate(certificate);
            }
            edge.process.signal("HUP");
            eventually(&header, || users[0].clone().get("/").ok().seen().header(&header).is_some());
            assert!(round % 10 != 0 || presents(&edge, certificate));
        }
        // They were opened last, so each other socket has been judged by the time that they close.
        assert_eq!(canaries.map(Socket::close_code), [1008; 4]);
    });
    assert!(sockets.iter_mut().all(Socket::works));
}
