//! Mistakes in the settings of providers and bearers, and those that only discovery shows.

use edge_session::config::{Config, Variables};
use edge_support::{Provider, parameters};
use serde_json::json;

use super::{begin, findings, location, setup};

#[test]
fn each_mistake_names_its_setting() {
    const CI: &str = "name = 'ci', issuer = 'https://ci.example', allow = 'anyone'";
    let ci = format!("{CI}, audiences = 'api'");
    // More keys of the provider, the keys of a bearer, the keys of a route, and a part of the message.
    let cases = [
        ("parameters = {state = 'x'}", &*ci, "", Some("provider.parameters may not set state")),
        ("parameters = {Redirect_URI = 'x'}", &ci, "", Some("may not set Redirect_URI")),
        ("parameters = {scope = 'x'}", &ci, "", Some("use provider.scopes")),
        ("parameters = {prompt = 'none'}", &ci, "", Some("may not set prompt to none")),
        ("parameters = ['a']", &ci, "", Some("provider.parameters")),
        ("parameters = {a = true, b = 7, prompt = 'consent'}", &ci, "", None),
        ("logout_url = 'http://p.example/out'", &ci, "", Some("provider.logout_url")),
        ("logout_url = 'https://p.example/out?to={return}'", &ci, "", Some("{return_url}")),
        ("claims = 'name'", &ci, "login_provider = 'p', claim_headers = {X-Name = 'name'}", None),
        ("claims = 'name'", &ci, "login_provider = 'p', claim_headers = {X-Mail = 'email'}", Some("provider.claims")),
        ("claims = 'name'", &ci, "user_header = 'X-A', claim_headers = {x_a = 'name'}", Some("one header twice")),
        ("claims = 'name'", &ci, "claim_headers = {Cookie = 'name'}", Some("route.claim_headers")),
        ("claims = 'name'", &ci, "session = 'off', claim_headers = {X-A = 'name'}", Some("claim_headers")),
        ("", &ci, "require = 'login', max_auth_age = '5m'", Some("needs route.login_provider")),
        ("", &ci, "login_provider = 'p', max_auth_age = 0", Some("route.max_auth_age")),
        ("", &ci, "login_provider = 'p', max_auth_age = 'OFF'", None),
        ("", CI, "", Some("bearer.audiences")),
        ("", "name = 'ci', issuer = 'https://ci.example', audiences = 'api'", "", Some("bearer.allow")),
        ("", &format!("{CI}, audiences = ['api', 'c']"), "", Some("its ID tokens would count")),
        ("other_client_ids = 'api'", &ci, "", Some("its ID tokens would count")),
        ("", &format!("{ci}, user_prefix = ''"), "", Some("bearer.user_prefix")),
        ("", &format!("{}, user_prefix = ''", ci.replace("ci.example", "p.example")), "", None),
        ("", &ci.replace("https", "http"), "", Some("bearer.issuer")),
        ("", &ci, "bearer = 'cd'", Some("the name of no [[bearer]]")),
        ("", &ci, "bearer = 'ci', require = 'none'", Some("route.require")),
        ("", &ci, "bearer = 'ci', session = 'off', relay_token = true, claim_headers = {X-A = 'a'}", None),
    ];
    for (more, bearer, route, expected) in cases {
        let config = format!(
            "bearer = [{{{bearer}}}]\n[[route]]\nprefix = '/'\n{}\n\
            [[provider]]\nname = 'p'\nissuer = 'https://p.example'\nclient_id = 'c'\nallow = 'anyone'\n{more}",
            route.replace(", ", "\n")
        );
        let mistake = Config::parse(Variables { config, ..Variables::default() }).err().map(|error| error.to_string());
        let is_right =
            expected.map_or(mistake.is_none(), |part| mistake.as_ref().is_some_and(|text| text.contains(part)));
        assert!(is_right, "{more}; {bearer}; {route}: {mistake:?}");
    }
}

#[test]
fn parameters_are_added_and_their_prompt_never_replaces_the_edges_own() {
    let provider = Provider::start();
    let rules = "allow = 'anyone'\nparameters = { audience = 'https://a.example/?b&c', prompt = 'consent' }";
    let rig = setup(&provider, "", rules).start();
    let mut browser = rig.browser();
    let usual = parameters(&begin(&mut browser, "/tool"));
    assert_eq!((&*usual["audience"], &*usual["prompt"]), ("https://a.example/?b&c", "consent"));
    let asking = location(browser.get("/.edge-session/oidc/corp/login?prompt=login"));
    assert_eq!((&*parameters(&asking)["prompt"], asking.matches("prompt=").count()), ("login consent", 1));
    let silent = location(browser.send(super::form(super::LOGOUT)));
    assert_eq!((&*parameters(&silent)["prompt"], silent.matches("prompt=").count()), ("none", 1));
}

#[test]
fn the_doctor_names_each_mismatch_that_discovery_shows() {
    let provider = Provider::start();
    let route = "[[route]]\nprefix = '/pay'\nlogin_provider = 'corp'\nmax_auth_age = '5m'";
    let rules = "allow = { email = '*@a.example' }\nscopes = ['email', 'groups']\nparameters = { prompt = 'consent' }";
    let rig = setup(&provider, route, rules).start();
    let usual = findings(&rig);
    let cases = [
        ("scopes_supported", json!(["openid", "email"]), "warning", "the scope groups"),
        ("id_token_signing_alg_values_supported", json!(["HS256"]), "error", "none of RS256"),
        ("response_types_supported", json!(["id_token"]), "error", "code flow"),
        ("token_endpoint_auth_methods_supported", json!(["private_key_jwt"]), "error", "no client secret"),
        ("code_challenge_methods_supported", json!(["plain"]), "warning", "S256"),
        ("prompt_values_supported", json!(["none", "login"]), "warning", "the prompt consent"),
        ("claims_supported", json!(["auth_time"]), "warning", "provider.trust_email"),
        ("claims_supported", json!(["email_verified"]), "warning", "route.max_auth_age"),
        ("end_session_endpoint", json!(null), "warning", "provider.logout_url"),
        ("token_endpoint", json!("http://a.example/token"), "error", "no token_endpoint on HTTPS"),
        ("issuer", json!("https://a.example"), "error", "exactly the provider's own"),
    ];
    for (member, value, status, words) in cases {
        provider.state().discovery = json!({member: value});
        let new: Vec<_> = findings(&rig).into_iter().filter(|finding| !usual.contains(finding)).collect();
        assert!(matches!(&*new, [one] if one.starts_with(status) && one.contains(words)), "{member}: {new:?}");
    }
}
