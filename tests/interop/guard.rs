//! A guard's `login_url` leads to Spring's own login form, and from there back to the guarded page.

use edge_support::Message;

use crate::browser::{Browser, Via};
use crate::cell::{Boot, Cell};
use crate::rig::Rig;

const PAGE: &str = "/cart/view?page=2";

/// Where a browser ends that gets this response, and what it finds there.
fn follow(rig: &Rig, browser: &mut Browser, mut response: Message) -> (String, Message) {
    for _ in 0..5 {
        let path = rig.public_path(&response).to_owned();
        response = browser.get(Via::Edge, &path);
        if response.header("location").is_none() {
            assert_eq!(response.status, 200, "at {path}");
            return (path, response);
        }
    }
    panic!("too many redirects: {response:?}");
}

fn log_in_on_the_way(boot: Boot, layout: &'static str, properties: &[&str]) {
    let rig = Rig::new(Cell::new(boot, layout, "jdk"), properties);
    let mut browser = rig.browser();
    let refused = browser.get(Via::Edge, PAGE);
    let (form, _) = follow(&rig, &mut browser, refused);
    let token = browser.csrf_token(Via::Edge, &form);
    let fields = [("username", "gail"), ("password", "s3cret"), ("_csrf", &token)];
    let accepted = browser.post_form(Via::Edge, "/login", &fields);
    let (path, page) = follow(&rig, &mut browser, accepted);
    assert_eq!(path, PAGE);
    assert_eq!(page.seen().context().unwrap()["user"], "gail");
}

#[test]
fn the_login_ends_on_the_page_when_spring_guards_everything() {
    for boot in [Boot::Three, Boot::Four] {
        for layout in ["plain", "reactive"] {
            log_in_on_the_way(boot, layout, &["app.all-private=true"]);
        }
    }
}

#[test]
fn the_login_ends_on_the_page_when_webflux_leaves_other_pages_open() {
    log_in_on_the_way(Boot::Four, "reactive", &[]);
}

/// A servlet app serves its generated form at `/login` only without a query.
#[test]
fn the_login_ends_on_the_page_when_a_servlet_app_leaves_other_pages_open() {
    log_in_on_the_way(Boot::Four, "plain", &[]);
}
