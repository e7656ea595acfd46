//! Logins cross between Spring Security and other origins, with Spring behind the edge.

use edge_support::{Request, eventually};
use serde_json::{Value, json};

use crate::browser::{Browser, Via};
use crate::cell::{Boot, Cell};
use crate::rig::Rig;

pub(crate) fn roles(context: &Value) -> Vec<&str> {
    let roles = context["roles"].as_array().unwrap().iter();
    roles.map(|role| role.as_str().unwrap()).collect()
}

fn visit(browser: &mut Browser, path: &str) -> u16 {
    browser.get(Via::Edge, path).status
}

pub(crate) fn form_login_and_logout_pass_through(rig: &Rig) {
    let mut browser = rig.browser();
    let refused = browser.get(Via::Edge, "/private");
    assert_eq!(rig.public_path(&refused), "/login");
    browser.update(json!({"set": {"cart": [7]}}));
    let (handle, mut anonymous) = (browser.handle(), browser.clone());

    let forged = browser.post_form(Via::Edge, "/login", &[("username", "alice")]);
    assert_eq!(forged.status, 403);
    let accepted = browser.log_in(Via::Edge, "alice", &[]);
    assert!(rig.public_path(&accepted).starts_with("/private"));
    assert_ne!(browser.id(), anonymous.id());
    assert_eq!(anonymous.context(), None);

    let context = browser.context().unwrap();
    assert_eq!(context["user"], "alice");
    match rig.cell.boot {
        Boot::Four if !rig.cell.is_reactive() => assert_eq!(roles(&context), ["ROLE_USER", "FACTOR_PASSWORD"]),
        _ => assert_eq!(roles(&context), ["ROLE_USER"]),
    }
    assert_eq!(context["handle"], handle);
    assert_eq!(context["data"], json!({"cart": [7]}));
    assert!(context["authenticated_at"].is_i64());
    assert_eq!(visit(&mut browser, "/private"), 200);

    browser.post_form(Via::Edge, "/session/rotate", &[]);
    assert_eq!(browser.handle(), handle);

    let mut logged_in = browser.clone();
    let token = browser.csrf_token(Via::Edge, "/logout");
    let left = browser.post_form(Via::Edge, "/logout", &[("_csrf", &token)]);
    assert_eq!(rig.public_path(&left), "/login?logout");
    for browser in [&mut browser, &mut logged_in] {
        assert_eq!(browser.user(), None);
    }
    // WebFlux logs out by removing the context and changing the id, and keeps the session.
    if !rig.cell.is_reactive() {
        eventually("the session has its ending", || rig.edge.history(&handle).len() >= 3);
        assert_eq!(rig.edge.history(&handle), ["created", "login", "deleted/external"]);
    }
}

pub(crate) fn remember_me_outlives_a_change_of_id_by_the_edge(rig: &Rig) {
    let mut browser = rig.browser();
    let accepted = browser.log_in(Via::Edge, "remy", &[("remember-me", "on")]);
    assert!(accepted.session_cookie().unwrap().contains("Max-Age=2147483647"));
    let context = browser.context().unwrap();
    let lasts = context["expires"].as_i64().unwrap() - context["created"].as_i64().unwrap();
    assert_eq!(lasts / (24 * 60 * 60 * 1000), 30);

    let rotated = browser.try_update(&json!({"rotate": true}));
    assert!(rotated.session_cookie().unwrap().contains("Max-Age="));
    assert_eq!(visit(&mut browser, "/private"), 200);
}

pub(crate) fn springs_remember_me_cookie_starts_a_session(rig: &Rig) {
    let mut browser = rig.browser();
    browser.log_in(Via::Edge, "rita", &[("remember-me", "on")]);
    browser.forget_session();
    assert_eq!(browser.context(), None);
    assert_eq!(visit(&mut browser, "/private"), 200);
    assert_eq!(browser.user().as_deref(), Some("rita"));
}

pub(crate) fn the_edges_logout_is_not_undone_by_springs_remember_me_cookie(rig: &Rig) {
    let mut browser = rig.browser();
    browser.log_in(Via::Edge, "rita", &[("remember-me", "on")]);
    assert_eq!(browser.send(Via::Edge, Request::post("/.edge-session/logout")).status, 204);
    assert_eq!(visit(&mut browser, "/private"), 302);
}

/// The kinds in Logins.java, with the user and the roles of each.
pub(crate) const KINDS: [(&str, Option<&str>, &[&str]); 15] = [
    ("oauth2", Some("583231"), &["OAUTH2_USER", "SCOPE_read"]),
    ("oidc", Some("jane"), &["OIDC_USER", "SCOPE_openid"]),
    ("saml", Some("sam@example.com"), &["ROLE_STAFF"]),
    ("passkey", Some("pascal"), &["ROLE_USER"]),
    ("one-time", Some("otis"), &["ROLE_USER"]),
    ("jwt", Some("jay"), &["SCOPE_read"]),
    ("opaque", Some("opal"), &["SCOPE_read"]),
    ("pre-authenticated", Some("rita"), &["ROLE_PROXY"]),
    ("remembered", Some("rita"), &["ROLE_USER"]),
    ("named", Some("Zoë 😀"), &["ROLE_USER", "ROLE_ADMIN"]),
    ("unauthenticated", None, &[]),
    ("one-time-request", None, &[]),
    ("bearer-request", None, &[]),
    ("anonymous", None, &[]),
    ("empty", None, &[]),
];

/// False where Spring Security's Jackson modules have nothing to read this kind of login back with.
pub(crate) fn is_storable(cell: Cell, kind: &str) -> bool {
    cell.serializer != "security"
        || match kind {
            "jwt" | "opaque" | "one-time-request" | "bearer-request" => false,
            "passkey" | "one-time" => cell.boot == Boot::Four,
            _ => true,
        }
}

pub(crate) fn every_kind_of_login_is_read(rig: &Rig) {
    for (kind, user, expected_roles) in KINDS.into_iter().filter(|(kind, ..)| is_storable(rig.cell, kind)) {
        let mut browser = rig.browser();
        browser.spring_does(&format!("/session/login/{kind}"));
        let context = browser.context().unwrap();
        assert_eq!(context["user"].as_str(), user, "{kind}");
        assert_eq!(roles(&context), expected_roles, "{kind}");
        assert!(!context.to_string().contains("s3cret"), "{kind}");
        if user.is_some() {
            assert_eq!(browser.get(Via::Spring, "/private").json()["name"].as_str(), user);
        } else {
            assert_eq!(context["authenticated"], Value::Null, "{kind}");
        }
    }
}

pub(crate) fn an_unnamed_principal_is_authenticated_and_logged(rig: &Rig) {
    let mut browser = rig.browser();
    browser.log_in(Via::Edge, "carol@example.com", &[]);
    let context = browser.context().unwrap();
    assert_eq!(context["user"], Value::Null);
    assert_eq!(context["authenticated"], true);
    assert!(roles(&context).contains(&"ROLE_MEMBER"));
    eventually("the log names the setting", || rig.edge.edge.process.log().contains("store.principal_field"));
}

pub(crate) fn a_setting_names_an_own_principal(rig: &Rig) {
    let mut browser = rig.browser();
    browser.log_in(Via::Edge, "carol@example.com", &[]);
    let context = browser.context().unwrap();
    assert_eq!(context["user"], "carol@example.com");
    assert!(!context.to_string().contains("s3cret"));
    if rig.cell.is_indexed() {
        browser.update(json!({"rotate": true}));
        assert!(rig.found_by_spring("carol@example.com").contains(&browser.id().unwrap()));
    }
}

pub(crate) fn a_principal_name_is_no_login_in_spring_security(rig: &Rig) {
    let mut browser = rig.browser();
    browser.update(json!({"login": {"user": "nick", "roles": ["ROLE_ADMIN"]}}));
    assert_eq!(visit(&mut browser, "/private"), 302);
}

pub(crate) fn another_origins_login_passes_has_role(rig: &Rig) {
    for (user, roles, admin_status) in [
        ("Zoë 😀", json!(["ROLE_USER", "ROLE_ADMIN"]), 200),
        ("bob", json!(["ROLE_USER"]), 403),
        ("nobody", json!([]), 403),
    ] {
        let mut browser = rig.browser();
        browser.update(json!({"login": {"user": user, "roles": roles}}));
        let visitor = browser.get(Via::Edge, "/private").json();
        assert_eq!(visitor, json!({"name": user, "roles": roles, "account": user}));
        assert_eq!(visit(&mut browser, "/admin"), admin_status);
        if rig.cell.is_indexed() {
            assert!(rig.found_by_spring(user).contains(&browser.id().unwrap()));
        }
        let mut logged_in = browser.clone();
        browser.update(json!({"logout": true}));
        assert_eq!(logged_in.get(Via::Spring, "/private").status, 302);
    }
}

pub(crate) fn other_roles_for_springs_user_are_refused(rig: &Rig) {
    let mut browser = rig.browser();
    browser.spring_does("/session/login/named");
    let refusal = browser.try_update(&json!({"login": {"user": "Zoë 😀", "roles": ["ROLE_USER"]}}));
    assert!(refusal.status == 502 && refusal.body.contains("store.identity"), "{refusal:?}");
    assert_eq!(roles(&browser.context().unwrap()), ["ROLE_USER", "ROLE_ADMIN"]);
    assert_eq!(visit(&mut browser, "/admin"), 200);
}

pub(crate) fn other_roles_for_springs_user_reach_spring(rig: &Rig) {
    let mut browser = rig.browser();
    browser.spring_does("/session/login/named");
    assert_eq!(visit(&mut browser, "/admin"), 200);
    browser.update(json!({"login": {"user": "Zoë 😀", "roles": ["ROLE_USER"]}}));
    assert_eq!(roles(&browser.context().unwrap()), ["ROLE_USER"]);
    assert_eq!((visit(&mut browser, "/private"), visit(&mut browser, "/admin")), (200, 403));
}

pub(crate) fn another_origins_form_posts_to_spring(rig: &Rig) {
    let offered = |browser: &mut Browser| {
        let csrf = browser.context().unwrap()["csrf"].take();
        ["header", "parameter", "token"].map(|name| csrf[name].as_str().unwrap().to_owned())
    };
    // The edge makes this token, since the session has none.
    let mut browser = rig.browser();
    browser.update(json!({"set": {"a": 1}}));
    let [_, parameter, before_login] = offered(&mut browser);
    let form = [("username", "fay"), ("password", "s3cret"), (&parameter, &before_login)];
    browser.post_form(Via::Edge, "/login", &form);

    // A servlet app makes this one, having dropped the other at login. WebFlux keeps the first.
    browser.csrf_token(Via::Spring, "/logout");
    let [header, _, token] = offered(&mut browser);
    let mut post = |token| browser.post_form(Via::Edge, "/private", &[(&parameter, token)]).status;
    assert_eq!((post(&token), post("forged")), (200, 403));
    assert_eq!(post(&before_login) == 200, rig.cell.is_reactive());
    let by_header = browser.send(Via::Edge, Request::post("/private").header(&header, &token));
    assert_eq!(by_header.status, 200);
}

pub(crate) fn an_operator_logs_a_user_out_of_spring(rig: &Rig) {
    let (mut behind, mut beside, mut other) = (rig.browser(), rig.browser(), rig.browser());
    behind.log_in(Via::Edge, "olga", &[]);
    beside.log_in(Via::Spring, "olga", &[]);
    other.log_in(Via::Edge, "otto", &[]);
    // Without Spring's index, the edge can only know of sessions that it has seen.
    if !rig.cell.is_indexed() {
        beside.context().unwrap();
    }
    let mut browsers = [behind, beside, other];
    let mut statuses = || browsers.each_mut().map(|b| b.get(Via::Spring, "/private").status);
    assert_eq!(statuses(), [200, 200, 200]);
    rig.edge.admin("DELETE", "users/olga/sessions");
    assert_eq!(statuses(), [302, 302, 200]);
}
