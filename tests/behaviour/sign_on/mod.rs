//! Logins at an OpenID Connect provider.

mod login;
mod logout;
mod refresh;

use edge_support::{Browser, Message, Provider, Request, Rig, Setup};
use serde_json::{Value, json};

const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
const ROUTES: &str = "[[route]]\nprefix = '/'\nforward_cookie = true\n\
    [[route]]\nprefix = '/tool'\nlogin_provider = 'corp'\n\
    [[route]]\nprefix = '/api'\nlogin_provider = 'corp'\nrelay_token = true\n";

/// `rules` are keys of the provider `corp`, and then any further tables.
fn setup(provider: &Provider, settings: &str, rules: &str) -> Setup {
    let corp = format!("[[provider]]\nname = 'corp'\nissuer = '{}'\nclient_id = 'edge'\n{rules}", provider.issuer);
    let setup = Setup::new(&format!("{settings}\n{ROUTES}{corp}"));
    setup.variable("encryption_key", KEY).variable("client_secrets", "corp=s3cret:&\r\n")
}

fn start() -> (Provider, Rig) {
    let provider = Provider::start();
    let rig = setup(&provider, "", "allow = 'anyone'").start();
    (provider, rig)
}

fn page(target: &str) -> Request {
    Request::get(target).header("accept", "text/html").header("sec-fetch-mode", "navigate")
}

#[track_caller]
fn location(response: Message) -> String {
    response.header("location").unwrap_or_else(|| panic!("no redirect: {response:?}")).to_owned()
}

/// The address at the provider to which a stranger is sent from that page.
#[track_caller]
fn begin(browser: &mut Browser, target: &str) -> String {
    let login = location(browser.send(page(target)));
    location(browser.send(page(&login)))
}

/// The callback after a visit to `address` as the user with these claims.
fn visit(provider: &Provider, address: &str, mut claims: Value) -> String {
    provider.authorize(address, |nonce| {
        claims.as_object_mut().unwrap().entry("nonce").or_insert(json!(nonce));
        provider.sign(claims)
    })
}

#[track_caller]
fn try_login(provider: &Provider, browser: &mut Browser, claims: Value) -> Message {
    let address = location(browser.get("/.edge-session/oidc/corp/login"));
    browser.get(&visit(provider, &address, claims))
}

#[track_caller]
fn logged_in(provider: &Provider, rig: &Rig, claims: Value) -> Browser {
    let mut browser = rig.browser();
    assert_eq!(location(try_login(provider, &mut browser, claims)), "/");
    browser
}

#[track_caller]
fn bearer(browser: &Browser) -> String {
    browser.clone().get("/api").ok().seen().header("authorization").unwrap().replace("Bearer ", "")
}
