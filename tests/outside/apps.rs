//! The Flask and Django examples, with the settings that they come with, and a new Django project.

use std::process::Command;

use edge_support::{Process, Request, Setup, free_port};
use serde_json::json;

use crate::PYTHON;

fn settings(example: &str) -> String {
    std::fs::read_to_string(format!("examples/{example}/edge-session.toml")).unwrap()
}

#[test]
fn flasks_cookie_never_reaches_the_browser_and_an_operator_logs_its_user_out() {
    let port = free_port();
    let arguments = format!("-m flask --app examples/flask-vault/app.py run --port {port}");
    let flask = Process::spawn(Command::new(PYTHON).args(arguments.split(' ')).env("SECRET_KEY", "for the test"));
    flask.await_port(port);
    let rig = Setup::new(&settings("flask-vault")).variable("origin", &format!("http://127.0.0.1:{port}")).start();
    let login = |user| {
        Request::post("/login")
            .header("content-type", "application/x-www-form-urlencoded")
            .body(format!("user={user}&password=s3cret"))
    };

    let mut browser = rig.browser();
    let response = browser.send(login("alice"));
    assert_eq!((response.status, response.all("set-cookie").len()), (302, 1));
    assert_eq!(browser.cookies.keys().collect::<Vec<_>>(), ["SESSION"]);
    assert!(browser.get("/").body.contains("Hello, alice"));

    // A cookie that Flask itself signed counts for nothing from a browser.
    let mut thief = rig.browser();
    thief.accept(login("mallory").send(port));
    assert!(thief.with_cookies(Request::get("/")).send(port).body.contains("Hello, mallory"));
    assert!(thief.get("/").body.contains("Log in"));

    let mut old_tab = browser.clone();
    browser.send(Request::post("/logout"));
    assert!(browser.get("/").body.contains("Log in") && old_tab.get("/").body.contains("Log in"));

    browser.send(login("bob"));
    assert!(browser.get("/").body.contains("Hello, bob"));
    let handle = rig.admin("GET", "sessions")["sessions"][0]["handle"].as_str().unwrap().to_owned();
    assert_eq!(rig.edge.admin("DELETE", &format!("sessions/{handle}"), "").status, 204);
    assert!(browser.get("/").body.contains("Log in"));
    assert_eq!(rig.history(&handle), ["created", "deleted/revoked"]);
}

#[test]
fn django_accepts_a_login_made_on_another_origin() {
    let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
    let wiki = || {
        let mut command = Command::new(PYTHON);
        command.arg("examples/django-remote-user/wiki.py").env("SECRET_KEY", "for the test");
        command.env("DATABASE", directory.path().join("wiki.sqlite3"));
        command
    };
    assert!(wiki().arg("migrate").output().unwrap().status.success());
    let django = Process::spawn(wiki().args(["runserver", "--noreload", &port.to_string()]));
    django.await_port(port);
    let rig = Setup::new(&settings("django-remote-user").replace("8000", &port.to_string())).start();

    let mut browser = rig.browser();
    let page = Request::get("/wiki/")
        .header("accept", "text/html")
        .header("X-WebAuth-User", "admin")
        .header("X_WebAuth_User", "admin");
    assert_eq!(browser.send(page.clone()).header("location"), Some("/?next=%2Fwiki%2F"));
    for user in ["alice", "bob"] {
        browser.log_in(user);
        for _ in 0..2 {
            assert_eq!(browser.send(page.clone()).ok().body, format!("Django knows {user}"));
        }
    }
    assert_eq!(browser.cookies.keys().collect::<Vec<_>>(), ["SESSION"]);
    browser.update(json!({"logout": true}));
    assert_eq!(browser.send(page).status, 302);
}

#[test]
fn djangos_admin_logs_in_when_the_server_keeps_the_host() {
    let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
    let python = |arguments: &str| {
        let mut command = Command::new(std::path::absolute(PYTHON).unwrap());
        command.args(arguments.split(' ')).current_dir(&directory).env("DJANGO_SUPERUSER_PASSWORD", "s3cret");
        command
    };
    let superuser = "manage.py createsuperuser --noinput --username alice --email alice@example.com";
    for step in ["-m django startproject plain .", "manage.py migrate", superuser] {
        assert!(python(step).output().unwrap().status.success(), "{step}");
    }
    let django = Process::spawn(&mut python(&format!("manage.py runserver --noreload {port}")));
    django.await_port(port);

    let log_in = |settings: &str| {
        let rig = Setup::new(settings).variable("origin", &format!("http://127.0.0.1:{port}")).native(&[]).start();
        let mut browser = rig.browser();
        let form = browser.get("/admin/login/").ok().body;
        let token = form.split(r#"name="csrfmiddlewaretoken" value=""#).nth(1).unwrap().split('"').next().unwrap();
        let login = Request::post("/admin/login/?next=/admin/")
            .header("origin", format!("http://127.0.0.1:{}", rig.edge.port))
            .header("content-type", "application/x-www-form-urlencoded")
            .body(format!("csrfmiddlewaretoken={token}&username=alice&password=s3cret"));
        (browser.send(login).status, browser.get("/admin/").body.contains("Site administration"))
    };
    // Django compares `Origin` with `Host`.
    assert_eq!(log_in(""), (403, false));
    assert_eq!(log_in("proxy.preserve_host = true"), (302, true));
    assert_eq!(log_in("proxy.preserve_host = true\n[[route]]\nprefix = '/'\nvault = '*'"), (302, true));
}

#[test]
fn two_tools_on_two_hosts_share_one_login() {
    let (ports, directory) = ([(); 3].map(|()| free_port()), tempfile::tempdir().unwrap());
    let python = |arguments: &str| {
        let mut command = Command::new(PYTHON);
        command.args(arguments.split(' ')).env("SECRET_KEY", "for the test").env("PASSWORD", "s3cret");
        Process::spawn(command.env("DATABASE", directory.path().join("wiki.sqlite3")))
    };
    assert!(python("examples/django-remote-user/wiki.py migrate").wait().success());
    let apps = [
        "-m flask --app examples/two-hosts/login.py run --port",
        "examples/django-remote-user/wiki.py runserver --noreload",
        "-m http.server --bind 127.0.0.1 --directory docs",
    ];
    let apps: Vec<_> = apps.iter().zip(ports).map(|(app, port)| python(&format!("{app} {port}"))).collect();
    apps.iter().zip(ports).for_each(|(app, port)| app.await_port(port));
    let config = (8001..)
        .zip(ports)
        .fold(settings("two-hosts"), |text, (ours, port)| text.replace(&format!(":{ours}"), &format!(":{port}")));
    let rig = Setup::new(&config).variable("origin", "").start();
    let at = |tool: &str, request: Request| {
        request.header("host", format!("{tool}.tools.localhost:3000")).header("accept", "text/html")
    };

    let mut browser = rig.browser();
    let sent = browser.send(at("wiki", Request::get("/wiki/?page=1")));
    assert!(sent.header("location").unwrap().starts_with("http://login.tools.localhost:3000/login?next=http"));
    let form = Request::post("/login").header("content-type", "application/x-www-form-urlencoded");
    let back = browser.send(at("login", form.body("user=ann&password=s3cret")));
    assert_eq!(back.header("location"), Some("http://wiki.tools.localhost:3000/wiki/?page=1"));
    assert!(back.session_cookie().unwrap().contains("Domain=tools.localhost"));
    assert!(browser.send(at("wiki", Request::get("/wiki/"))).ok().body.contains("ann"));
    assert!(browser.send(at("files", Request::get("/"))).ok().body.contains("gateways.md"));
    assert_eq!(browser.send(at("other", Request::get("/"))).status, 404);

    browser.clone().send(at("login", Request::post("/logout")));
    assert_eq!(["wiki", "files"].map(|tool| browser.send(at(tool, Request::get("/"))).status), [302; 2]);
}
