//! Any discovery document, keys, token and claims: no panic, no key sent over plain HTTP, and no login that the
//! settings leave out.
//!
//! The input has a line for each: the discovery document, the JWKS, the token, the claims, and userinfo's answer.

#![no_main]

use edge_session::config::{Config, Url, Variables, is_private_channel};
use edge_session::oidc::issuer::{self, Issuer};
use edge_session::oidc::{claims, jwt};
use edge_session::session::grant::Subject;
use serde_json::{Value, json};

const ISSUER: &str = "https://a.example";
const TENANTS: &str = "https://b.example/common/v2.0";
const SETTINGS: &str = "
    [[provider]]
    name = 'p'
    issuer = 'https://a.example'
    client_id = 'c'
    user_claim = 'email'
    roles_claim = 'access.my.app.roles'
    claims = ['name', 'org.teams', 'email']
    allow = {email = '*@a.example'}
    [[bearer]]
    name = 'ci'
    issuer = 'https://b.example/common/v2.0'
    audiences = 'api'
    roles_claim = 'scope'
    allow = {tid = 't', groups = 'g'}";

fn check_token(discovery: &Value, jwks: &Value, token: &str, config: &Config) {
    if let Ok(url) = issuer::endpoint(discovery, "jwks_uri") {
        assert!(is_private_channel(&Url::parse(url).unwrap()));
    }
    Subject::of_token(token);
    let unchecked = jwt::unchecked_claims(token);
    for name in [ISSUER, TENANTS] {
        let Ok(issuer) = Issuer::of(discovery, name) else {
            continue;
        };
        let _ = issuer.check_rules(&config.bearers[0].rules);
        if let Ok(verified) = jwt::verify(token, jwks, &issuer) {
            assert_eq!(Ok(&verified.claims), unchecked.as_ref());
        }
    }
}

fn check_claims(mut claims: Value, info: &Value, config: &Config) {
    let _ = jwt::check_for_client(&claims, &["c"], 1 << 40);
    Issuer::may_have_issued(TENANTS, &claims);
    let tenants = Issuer::of(&json!({"issuer": "https://b.example/{tenantid}/v2.0"}), TENANTS).unwrap();
    if tenants.has_issued(&claims, info) {
        assert_eq!(claims["iss"], format!("https://b.example/{}/v2.0", claims["tid"].as_str().unwrap()));
    }
    claims::add_user_info(&mut claims, info);
    let provider = &config.providers[0];
    claims::account(&claims, &provider.rules);
    let is_verified = claims["email_verified"] == true || claims["email_verified"] == "true";
    let kept = claims::kept(&claims, provider);
    assert!((is_verified || !kept.contains_key("email")) && Value::from(kept).to_string().len() < 2100);
    if let Ok(login) = claims::login(&claims, &provider.rules, config) {
        assert!(
            is_verified && login.user.to_ascii_lowercase().ends_with("@a.example") && !login.user.starts_with("ci:")
        );
    }
    if let Ok(login) = claims::login(&claims, &config.bearers[0].rules, config) {
        assert!(login.user.starts_with("ci:") && !claims["tid"].is_null() && !claims["groups"].is_null());
        assert!(login.roles.iter().all(|role| !role.trim().is_empty()));
    }
}

libfuzzer_sys::fuzz_target!(init: edge_session::log::redirect(|_, _| ()), |text: &str| {
    thread_local!(static CONFIG: Config = Config::parse(Variables { config: SETTINGS.into(), ..Variables::default() }).unwrap());
    let lines: Vec<_> = text.split('\n').collect();
    let line = |place: usize| lines.get(place).copied().unwrap_or_default();
    // The edge reads no document that is not an object.
    let object = |place| line(place).parse().ok().filter(Value::is_object).unwrap_or_else(|| json!({}));
    CONFIG.with(|config| {
        check_token(&object(0), &object(1), line(2), config);
        check_claims(object(3), &object(4), config);
    });
});
