//! Real nginx, Caddy and Traefik, on the recipes in docs/gateways.md, in front of both hosts.

use std::path::Path;
use std::process::Command;

use edge_session::codec::Encoding;
use edge_session::session::binding::Binding;
use edge_support::{
    Browser, Device, GATEWAY_TOKEN, Held, Mode, Process, Provider, Request, Rig, Setup, eventually, free_port,
};
use serde_json::json;
use tempfile::TempDir;

const ROUTES: &str = "store.on_error = 'anonymous'
    [[route]]\nprefix = '/tool'\nrequire = 'login'\nlogin_url = '/login'\nuser_header = 'X-User'\nroles_header = 'X-Roles'
    [[route]]\nhost = 'admin.example'\nrequire_any_role = ['ROLE_ADMIN']\norigin = 'http://admin.internal'
    [[route]]\nprefix = '/reviews'\nattributes = ['drafts']";

/// What a gateway does with a WebSocket.
#[derive(Clone, Copy, PartialEq)]
enum Sockets {
    Carries,
    /// It can't remove a header from the answer to the handshake.
    CarriesUnfiltered,
    HandsToTheEdge,
}

type Gateway = fn(&Rig, u16, &Path) -> Command;

/// The page's first block in that language. A second has the lines for sign-on, which go after `anchor`.
fn recipe(language: &str, anchor: &str, rig: &Rig, port: u16) -> String {
    let (page, fence) = (std::fs::read_to_string("docs/gateways.md").unwrap(), format!("```{language}\n"));
    let mut blocks = page.split(&fence).skip(1).map(|rest| rest.split("```").next().unwrap());
    let text = blocks.next().unwrap().replacen(anchor, &[anchor, blocks.next().unwrap_or_default()].concat(), 1);
    let text = text.replace("8000", "<gateway>").replace("3000", "<edge>").replace("8080", "<origin>");
    let values = [("<gateway>", port), ("<edge>", rig.edge.port), ("<origin>", rig.origin.port)];
    values
        .iter()
        .fold(text.replace("GATEWAY_TOKEN", GATEWAY_TOKEN), |text, (name, port)| text.replace(name, &port.to_string()))
}

fn nginx(rig: &Rig, port: u16, directory: &Path) -> Command {
    let paths =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path tmp;")).concat();
    let recipe = recipe("nginx", "listen 8000;\n", rig, port).replace("listen ", "listen 127.0.0.1:");
    let config =
        format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {paths} {recipe} }}");
    std::fs::write(directory.join("nginx.conf"), config).unwrap();
    let mut command = Command::new("nginx");
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory);
    command
}

fn caddy(program: &str, rig: &Rig, port: u16, directory: &Path) -> Command {
    let config =
        "{\n\tadmin off\n\tdefault_bind 127.0.0.1\n}\n".to_owned() + &recipe("caddyfile", "route {\n", rig, port);
    std::fs::write(directory.join("Caddyfile"), config).unwrap();
    let mut command = Command::new(program);
    command.args(["run", "--config"]).arg(directory.join("Caddyfile")).env("HOME", directory);
    command
}

fn traefik(rig: &Rig, port: u16, directory: &Path) -> Command {
    std::fs::write(directory.join("edge.yml"), recipe("yaml", "", rig, port)).unwrap();
    let mut command = Command::new("target/gateways/bin/traefik");
    command.args([&format!("--entrypoints.web.address=127.0.0.1:{port}"), "--global.checknewversion=false"]);
    command.arg("--providers.file.filename").arg(directory.join("edge.yml"));
    command
}

/// The gateway's port, and what keeps it running.
fn start(gateway: Gateway, rig: &Rig) -> (u16, (Process, TempDir)) {
    let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
    let process = Process::spawn(&mut gateway(rig, port, directory.path()));
    process.await_port(port);
    (port, (process, directory))
}

fn through(gateway: Gateway, sockets: Sockets) {
    let setup = Setup::new(ROUTES)
        .variable("gateway_token", GATEWAY_TOKEN)
        .variable("origin_secret", "s3cret")
        .without_reaper();
    for (setup, is_native) in [(setup.clone(), Mode::current().is_native()), (setup.native(&[]), true)] {
        let rig = setup.start();
        let (port, _running) = start(gateway, &rig);
        eventually("the gateway has read its routes", || Request::get("/").send(port).status == 200);
        let user = Browser {
            port,
            ..rig
                .browser_with(json!({"login": {"user": "ann", "roles": ["A", "B"]}, "set": {"text": "x".repeat(5750)}}))
        };
        guards_and_tells(user.clone());
        believes_no_client(&user);
        match sockets != Sockets::HandsToTheEdge || is_native {
            true => checks_a_handshake(user.clone(), sockets),
            false => _ = user.clone().send(handshake()).problem(501, "upgrade-unsupported"),
        }

        rig.redis.node().kill();
        assert!(user.clone().get("/tool").status >= 500);
        assert_eq!(user.clone().get("/").ok().seen().header("edge-session-status"), Some("unavailable"));
    }
}

fn guards_and_tells(mut user: Browser) {
    let mut stranger = Browser::new(user.port);
    let seen = stranger.get("/").ok().seen();
    assert_eq!(seen.header("edge-session-status"), Some("none"));
    assert_eq!(["edge-session", "x-user", "x-roles", "cookie"].map(|name| seen.header(name)), [None; 4]);
    assert_eq!([stranger.get("/tool").status, stranger.send(Request::post("/tool").body("a=1")).status], [401; 2]);
    let sent = stranger.send(Request::get("/tool/a?b=1").header("accept", "text/html"));
    assert!(
        sent.status == 302 && sent.header("location").unwrap().ends_with("/login?next=%2Ftool%2Fa%3Fb%3D1"),
        "{sent:?}"
    );
    assert_eq!(stranger.cookies["SESSION.next"], "/tool/a?b=1");
    for path in ["/TOOL", "/x/../tool", "/tool;a", "//tool", "/%74ool", "/tool#a"] {
        assert_ne!(stranger.get(path).status, 200, "{path}");
    }
    assert_eq!(user.send(Request::get("/").header("host", "Admin.Example.:81")).status, 403);
    assert_ne!(user.send(Request::get("http://admin.example/").header("host", "other.example")).status, 200);

    let response = user.send(Request::post("/tool").body("order").update(r#"{"logout":true}"#)).ok();
    let seen = response.seen();
    assert_eq!((response.header("edge-session-update"), &*seen.body), (None, "order"));
    let told = ["x-user", "x-roles", "edge-session-secret", "edge-session-gateway"].map(|name| seen.header(name));
    assert_eq!((told, seen.header("edge-session-status")), ([Some("ann"), Some("A,B"), Some("s3cret"), None], None));
    assert!(seen.header("edge-session").unwrap().len() > 5900 && seen.header("cookie").unwrap().contains("SESSION="));
    let limited = user.get("/reviews").ok().seen();
    assert_eq!(
        (limited.header("cookie").unwrap_or_default(), limited.context().unwrap()["data"].take()),
        ("", json!({}))
    );
}

fn believes_no_client(user: &Browser) {
    let names = "Edge-Session edge_session Edge.Session EDGE-SESSION-STATUS Edge-Session-Secret Edge-Session-Gateway \
        Edge_Session_Status Edge-Session-Update Edge-Session-Other X-User x_user X.User X-Roles";
    for (name, mut browser) in
        names.split_whitespace().flat_map(|name| [(name, user.clone()), (name, Browser::new(user.port))])
    {
        for path in ["/", "/tool"] {
            let response = browser.send(Request::get(path).header(name, "forged"));
            assert!(
                matches!(response.status, 200 | 400 | 401 | 403) && !response.body.contains("forged"),
                "{name}: {response:?}"
            );
        }
    }
    let claims = [
        ("x-forwarded-uri", "/"),
        ("x-forwarded-method", "OPTIONS"),
        ("x-forwarded-host", "a"),
        ("connection", "x-forwarded-uri"),
    ];
    for (name, value) in claims {
        assert_ne!(Request::get("/tool").header(name, value).send(user.port).status, 200, "{name}");
    }
}

fn handshake() -> Request {
    let handshake = Request::get("/tool").header("connection", "Upgrade").header("upgrade", "websocket");
    handshake.header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==").header("sec-websocket-version", 13)
}

fn checks_a_handshake(mut user: Browser, sockets: Sockets) {
    let handshake = handshake();
    assert_eq!(handshake.send(user.port).status, 401);
    assert_eq!(user.send(handshake.clone().header("origin", "https://other.example")).status, 403);

    let Held { mut origin, mut client } =
        user.hold(handshake.header("origin", format!("http://127.0.0.1:{}", user.port)));
    assert_eq!(origin.request.context().unwrap()["user"], "ann");
    let accept = "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\nedge-session-update: {}\r\n\r\n";
    origin.wire.write(accept).unwrap();
    let accepted = client.head().unwrap();
    assert_eq!(accepted.status, 101);
    assert!(accepted.header("edge-session-update").is_none() || sockets == Sockets::CarriesUnfiltered);
    origin.wire.write(b"\x81\x02hi").unwrap();
    assert_eq!(client.read(4).unwrap(), b"\x81\x02hi");
}

fn signs_on_and_off(gateway: Gateway) {
    let provider = Provider::start();
    let settings = format!(
        "proxy.trusted_proxies = ['127.0.0.1/32']
        provider = [{{name = 'p', issuer = '{}', client_id = 'edge', allow = 'anyone'}}]
        route = [{{prefix = '/', login_provider = 'p', user_header = 'X-User'}}]",
        provider.issuer
    );
    let setup = Setup::new(&settings).variable("gateway_token", GATEWAY_TOKEN).without_reaper();
    let rig = setup.variable("encryption_key", &"ab".repeat(32)).start();
    let (port, _running) = start(gateway, &rig);
    let (mut browser, base) = (Browser::new(port), format!("http://127.0.0.1:{port}"));
    // The answer at the end of the redirects that stay on the gateway.
    let open = |browser: &mut Browser, address: &str| {
        let mut address = address.to_owned();
        for _ in 0..5 {
            let response = browser.send(Request::get(&address).header("accept", "text/html"));
            match response.header("location").map(|to| to.strip_prefix(&base).unwrap_or(to)) {
                Some(path) if path.starts_with('/') => address = path.to_owned(),
                _ => return response,
            }
        }
        panic!("too many redirects, to {address}");
    };

    let sent = open(&mut browser, "/tool?a=1");
    let id_token = |nonce: &str| provider.sign(json!({"sub": "ann", "nonce": nonce}));
    let seen = open(&mut browser, &provider.authorize(sent.header("location").unwrap(), id_token)).ok().seen();
    assert_eq!((&*seen.target, seen.header("x-user"), seen.header("cookie")), ("/tool?a=1", Some("ann"), None));

    browser.send(Request::post("/.edge-session/logout"));
    let page = open(&mut browser, "/tool");
    assert!(page.body.contains("You are logged out"), "{page:?}");
}

fn holds_back_a_copied_cookie(gateway: Gateway) {
    let setup = Setup::new(&format!("session.device_binding = true\n{ROUTES}")).without_reaper();
    let rig = setup.variable("gateway_token", GATEWAY_TOKEN).start();
    let (port, _running) = start(gateway, &rig);
    eventually("the gateway has read its routes", || Request::get("/").send(port).status == 200);
    let mut owner = rig.browser();
    let login = owner.log_in("ann");
    Device::bind(&mut owner, &login);
    owner.port = port;
    let seen = owner.get("/tool").ok().seen();
    assert_eq!(seen.header("cookie"), Some(&*format!("SESSION={}", owner.cookies["SESSION"])));

    let mut thief = owner.ten_minutes_later();
    assert_eq!((thief.get("/tool").status, thief.get("/").ok().seen().header("cookie")), (401, None));

    let stored = Encoding::Jdk.read_string(&rig.hash(&owner.id())["sessionAttr:edge.binding"]).unwrap();
    owner.cookies.insert(owner.short_cookie(), serde_json::from_str::<Binding>(&stored).unwrap().cookie(0));
    assert!(owner.get("/tool?a").header("location").unwrap().ends_with("/tool?a"));
    assert_eq!(owner.cookies, thief.cookies, "the expired cookie was not cleared");
}

#[test]
fn nginx_asks_the_edge() {
    through(nginx, Sockets::Carries);
    signs_on_and_off(nginx);
    holds_back_a_copied_cookie(nginx);
}

#[test]
fn caddy_asks_the_edge() {
    let gateway: Gateway = |rig, port, directory| caddy("target/gateways/bin/caddy", rig, port, directory);
    through(gateway, Sockets::Carries);
    signs_on_and_off(gateway);
    holds_back_a_copied_cookie(gateway);
}

/// Before 2.9, Caddy copies a header that the answer lacks as the text of its placeholder.
#[test]
fn debians_caddy_asks_the_edge() {
    let gateway: Gateway = |rig, port, directory| caddy("caddy", rig, port, directory);
    through(gateway, Sockets::CarriesUnfiltered);
    signs_on_and_off(gateway);
    holds_back_a_copied_cookie(gateway);
}

#[test]
fn traefik_asks_the_edge() {
    through(traefik, Sockets::HandsToTheEdge);
    holds_back_a_copied_cookie(traefik);
}
