//! A login is checked again while only a socket uses it, and the public port tells nothing of the operator's token.

use edge_support::{ADMIN_TOKEN, Browser, Provider, Request, Rig, Setup, eventually, free_port};
use serde_json::{Value, json};

use crate::{Socket, rig};

const REFRESH: &str = "grant_type=refresh_token";

fn staff(roles: &[&str]) -> Value {
    json!({"sub": "ann", "groups": "staff", "roles": roles})
}

fn start(max_unchecked: &str) -> (Provider, Rig) {
    let provider = Provider::start();
    provider.state().refreshed_claims = Some(staff(&["dev", "sre"]));
    let settings = format!(
        "route = [{{prefix = '/', login_provider = 'corp'}}]\n\
        [[provider]]\nname = 'corp'\nissuer = '{}'\nclient_id = 'edge'\nroles_claim = 'roles'\n\
        allow = {{ groups = 'staff' }}\nrecheck_interval = '1s'\nmax_unchecked = '{max_unchecked}'",
        provider.issuer
    );
    let rig = Setup::new(&settings).variable("encryption_key", &"07".repeat(32)).native(&[]).start();
    (provider, rig)
}

fn logged_in(provider: &Provider, rig: &Rig) -> Browser {
    let mut browser = rig.browser();
    let start = browser.get("/.edge-session/oidc/corp/login");
    browser.get(&provider.visit(start.header("location").unwrap(), staff(&["sre", "dev"])));
    browser
}

fn await_more_rechecks(provider: &Provider, count: usize) {
    let before = provider.calls(REFRESH).len();
    eventually("the provider has been asked again", || provider.calls(REFRESH).len() >= before + count);
}

#[test]
fn a_socket_stays_open_while_its_login_is_confirmed_and_closes_when_its_roles_change() {
    let (provider, rig) = start("12h");
    let browser = logged_in(&provider, &rig);
    let other = rig.another_edge();
    let mut sockets =
        [rig.edge.port, rig.edge.port, other.port].map(|port| Socket::open(&Browser { port, ..browser.clone() }));
    // Each refresh token works once, so a check that was made twice would end the login.
    await_more_rechecks(&provider, 2);
    assert!(sockets.iter_mut().all(Socket::works));

    provider.state().refreshed_claims = Some(staff(&["dev"]));
    assert_eq!(sockets.map(Socket::close_code), [1008; 3]);
    assert_eq!(browser.member("roles"), json!(["dev"]));
}

#[test]
fn a_socket_outlasts_an_outage_and_closes_when_its_account_is_disabled() {
    let (provider, rig) = start("12h");
    let browser = logged_in(&provider, &rig);
    let mut socket = Socket::open(&browser);
    provider.state().token_error = Some((503, "temporarily_unavailable"));
    await_more_rechecks(&provider, 2);
    assert!(socket.works());

    provider.state().token_error = Some((400, "invalid_grant"));
    assert_eq!(socket.close_code(), 1008);
    browser.clone().get("/").problem(401, "login-required");
}

#[test]
fn a_socket_closes_once_its_login_has_gone_unconfirmed_for_max_unchecked() {
    let (provider, rig) = start("8s");
    let socket = Socket::open(&logged_in(&provider, &rig));
    provider.state().is_down = true;
    assert_eq!(socket.close_code(), 1008);
}

#[test]
fn beside_admin_listen_no_answer_of_the_public_port_depends_on_the_admin_token() {
    let rig = rig("session.browser_routes = true", &["--admin-listen", &format!("127.0.0.1:{}", free_port())]);
    let routes = [
        "check/x",
        "check/",
        "check/nginx",
        "oidc/x",
        "oidc/x/y",
        "oidc/x/login",
        "jwks.json",
        "health",
        "me",
        "logout",
        "x",
    ];
    for route in routes {
        for method in ["GET", "POST", "DELETE", "OPTIONS"] {
            let [right, wrong] = [ADMIN_TOKEN, "a-guess-at-the-admin-token"].map(|token| {
                let request = Request::new(method, &format!("/.edge-session/{route}"));
                let mut response = request.header("authorization", format!("Bearer {token}")).send(rig.edge.port);
                response.headers.retain(|(name, _)| name != "date" && name != "x-request-id");
                (response.status, response.headers, response.body)
            });
            assert_eq!(right, wrong, "{method} {route}");
        }
    }
}
