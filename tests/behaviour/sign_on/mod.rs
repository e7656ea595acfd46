//! Logins at an OpenID Connect provider.

mod claims;
mod dead_ends;
mod fresh;
mod links;
mod logged_out;
mod login;
mod logout;
mod recheck;
mod recipes;
mod refresh;
mod settings;
mod strangers;
mod tools;

use edge_support::{Browser, Message, Provider, Request, Rig, Setup, eventually};
use serde_json::Value;

use crate::encoding;

const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
const LOGOUT: &str = "/.edge-session/logout";
const GRANT: &str = "sessionAttr:edge.grant";
const REFRESH: &str = "grant_type=refresh_token";
const MINUTE: i64 = 60_000;
/// `/` stands for a Spring app, which gets the cookie.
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

#[track_caller]
fn try_login(provider: &Provider, browser: &mut Browser, claims: Value) -> Message {
    let address = location(browser.get("/.edge-session/oidc/corp/login"));
    browser.get(&provider.visit(&address, claims))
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

fn form(target: &str) -> Request {
    Request::post(target).header("accept", "text/html").header("sec-fetch-mode", "navigate")
}

#[track_caller]
fn assert_page(response: &Message, status: u16, words: &[&str]) {
    assert_eq!((response.status, response.header("location")), (status, None), "{response:?}");
    assert!(words.iter().all(|word| response.body.contains(word)), "{words:?}: {}", response.body);
}

/// The address of the page's link with this label.
#[track_caller]
fn link(response: &Message, label: &str) -> String {
    let (before, _) = response.body.split_once(&format!("\">{label}</a>")).unwrap_or_else(|| panic!("{response:?}"));
    before.rsplit_once("href=\"").unwrap().1.replace("&#38;", "&")
}

/// Waits for the rechecks that run beside requests.
fn await_rechecks(rig: &Rig) {
    eventually("no recheck is under way", || rig.keys("edge:refresh:*").is_empty());
}

/// Removes the provider's cached documents and the pauses after its failures, in place of waiting.
fn forget_provider(rig: &Rig) {
    rig.keys("edge:provider:*").iter().for_each(|cached| rig.redis.run::<()>("DEL", rig.key(cached)));
}

/// Has the login rechecked, however slow the machine is, and gives the next answer of `/tool`.
fn after_recheck(rig: &Rig, browser: &Browser) -> Message {
    age_grant(rig, browser, 11 * MINUTE);
    browser.clone().get("/tool");
    await_rechecks(rig);
    browser.clone().get("/tool")
}

/// The status and the message of each of the doctor's findings about providers.
fn findings(rig: &Rig) -> Vec<String> {
    let all = rig.admin("GET", "doctor")["findings"].as_array().unwrap().clone();
    let text = |finding: &Value| format!("{} {}", finding["status"].as_str().unwrap(), finding["message"]);
    all.iter().filter(|finding| finding["check"] == "provider").map(text).collect()
}

fn grant(rig: &Rig, browser: &Browser) -> Value {
    encoding(rig).read_string(&rig.hash(&browser.id())[GRANT]).unwrap().parse().unwrap()
}

fn edit_grant(rig: &Rig, browser: &Browser, edit: impl FnOnce(&mut Value)) {
    await_rechecks(rig);
    let mut grant = grant(rig, browser);
    edit(&mut grant);
    rig.put(&browser.id(), GRANT, &encoding(rig).string(&grant.to_string()));
}

/// Moves all the times of the session's grant back, in place of waiting.
fn age_grant(rig: &Rig, browser: &Browser, millis: i64) {
    edit_grant(rig, browser, |grant| {
        for name in ["confirmed_at", "failed_at", "refresh_at", "expires"] {
            grant[name] = grant[name].as_i64().map(|time| time - millis).into();
        }
    });
}
