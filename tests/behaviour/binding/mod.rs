//! Sessions that are bound to their browser's key.

mod owners;
mod routes;
mod settings;
mod thieves;

use edge_session::session::binding::Binding;
use edge_support::{Browser, Device, Request, Rig, Setup, now};

use crate::encoding;

const BINDING: &str = "sessionAttr:edge.binding";
const MINUTE: i64 = 60_000;
const ROUTES: &str = "[[route]]\nprefix = '/guarded'\nrequire = 'login'\nlogin_url = '/login'\n\
    [[route]]\nprefix = '/bound'\nrequire_bound = true\nlogin_url = '/login'\n\
    [[route]]\nprefix = '/off'\nsession = 'off'\n";

fn setup(settings: &str) -> Setup {
    Setup::new(&format!("session.device_binding = true\nsession.browser_routes = true\n{settings}\n{ROUTES}"))
}

#[track_caller]
fn bound(rig: &Rig, user: &str) -> (Browser, Device) {
    let mut browser = rig.browser();
    let login = browser.log_in(user);
    let device = Device::bind(&mut browser, &login);
    (browser, device)
}

fn binding(rig: &Rig, browser: &Browser) -> Binding {
    serde_json::from_str(&encoding(rig).read_string(&rig.hash(&browser.id())[BINDING]).unwrap()).unwrap()
}

/// The browser with the short cookie that it would have been given so long ago.
fn with_cookie_from(rig: &Rig, browser: &Browser, ago: i64) -> Browser {
    let mut earlier = browser.clone();
    earlier.cookies.insert(browser.short_cookie(), binding(rig, browser).cookie(now() - ago));
    earlier
}

fn page(target: &str) -> Request {
    Request::get(target).header("accept", "text/html").header("sec-fetch-mode", "navigate")
}

/// Checks that the origin learns nothing of a session from this request, and gets no id to look up for itself.
#[track_caller]
fn assert_stranger(browser: &Browser, request: Request) {
    let seen = browser.clone().send(request).ok().seen();
    assert_eq!(seen.context(), None);
    assert!(!seen.all("cookie").concat().contains("SESSION") && seen.header("x-auth-token").is_none(), "{seen:?}");
}
