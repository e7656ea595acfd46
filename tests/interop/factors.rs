//! Spring Security's one-time-token login, alone and as a second factor.

use serde_json::Value;

use crate::browser::{Browser, Via};
use crate::cell::{Boot, Cell};
use crate::login::roles;
use crate::rig::Rig;

/// Security 6 has no JSON for this login.
const CELLS: [(Boot, &str); 3] = [(Boot::Three, "jdk"), (Boot::Four, "jdk"), (Boot::Four, "security")];

fn log_in_by_token(browser: &mut Browser, user: &str) {
    let csrf = browser.csrf_token(Via::Edge, "/login/ott");
    let token = browser.post_form(Via::Edge, "/ott/generate", &[("username", user), ("_csrf", &csrf)]).ok().body;
    let response = browser.post_form(Via::Edge, "/login/ott", &[("token", &token), ("_csrf", &csrf)]);
    assert!(response.status == 302 && !response.header("location").unwrap().contains("error"), "{response:?}");
}

/// Whether Spring, and a guard of the edge, let the browser in.
fn is_let_in(browser: &mut Browser) -> [bool; 2] {
    ["/private", "/cart"].map(|path| browser.get(Via::Edge, path).status == 200)
}

#[test]
fn a_one_time_token_logs_in() {
    for (boot, serializer) in CELLS {
        let rig = Rig::new(Cell::new(boot, "indexed", serializer), &["app.one-time-tokens=true"]);
        let mut browser = rig.browser();
        log_in_by_token(&mut browser, "otis");
        assert_eq!(browser.user().as_deref(), Some("otis"));
        assert_eq!(is_let_in(&mut browser), [true, true]);
        browser.update(serde_json::json!({"rotate": true}));
        assert_eq!(rig.found_by_spring("otis"), [browser.id().unwrap()].into());
    }
}

#[test]
fn one_factor_of_two_is_no_login() {
    for serializer in ["jdk", "security"] {
        let cell = Cell::new(Boot::Four, "indexed", serializer);
        let mut rig = Rig::new(cell, &["app.one-time-tokens=true", "app.two-factors=true"]);
        rig.set("store.required_authorities = ['FACTOR_PASSWORD', 'FACTOR_OTT']");
        let mut browser = rig.browser();
        browser.log_in(Via::Edge, "tom", &[]);
        let context = browser.context().unwrap();
        assert_eq!((&context["user"], &context["authenticated"]), (&Value::Null, &Value::Null));
        assert!(roles(&context).is_empty());
        assert_eq!(is_let_in(&mut browser), [false, false]);

        log_in_by_token(&mut browser, "tom");
        let context = browser.context().unwrap();
        assert_eq!(context["user"], "tom");
        let mut roles = roles(&context);
        roles.sort_unstable();
        assert_eq!(roles, ["FACTOR_OTT", "FACTOR_PASSWORD", "ROLE_USER"]);
        assert_eq!(is_let_in(&mut browser), [true, true]);
    }
}
