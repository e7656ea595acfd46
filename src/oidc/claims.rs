//! From a provider's claims to a login: who may, under which name, and with which roles.

use serde_json::Value;

use crate::config::{Config, Provider};
use crate::session::update::Login;
use crate::warn_once;

const GOOGLE: &str = "https://accounts.google.com";

/// A claim by its whole name, or else by a path with dots. An email that is not verified is none.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    if name == "email" && claims["email_verified"] != true && claims["email_verified"] != "true" {
        return &Value::Null;
    }
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |value, part| &value[part]))
}

/// The texts of a claim that is one value or a list.
fn texts(claim: &Value) -> Vec<String> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice).iter().filter_map(text).collect()
}

/// Whether they have every claim that decides who gets in, and with which roles.
pub fn are_complete(claims: &Value, provider: &Provider) -> bool {
    provider.allow.iter().map(|(name, _)| name).chain(&provider.roles_claim).all(|name| has(claims, name))
}

/// Whether they have this claim.
pub fn has(claims: &Value, name: &str) -> bool {
    !claim(claims, name).is_null()
}

/// Adds the claims of a userinfo answer. False if that is of another user.
pub fn add_user_info(claims: &mut Value, info: &Value) -> bool {
    if info["sub"] != claims["sub"] {
        return false;
    }
    // A verification is of one address.
    if info.get("email").or(info.get("email_verified")).is_some() && info["email"] != claims["email"] {
        (claims["email"], claims["email_verified"]) = (Value::Null, Value::Null);
    }
    info.as_object().into_iter().flatten().for_each(|(name, value)| claims[name] = value.clone());
    true
}

/// The name by which a person knows this account, for a page that refuses it.
pub fn account<'a>(claims: &'a Value, provider: &Provider) -> &'a str {
    let names = ["email", "preferred_username", &provider.user_claim, "sub"];
    names.into_iter().find_map(|name| claims[name].as_str()).unwrap_or_default()
}

fn unverified(name: &str) -> &'static str {
    if name == "email" { ", or is not verified" } else { "" }
}

/// The login, or why there is none, in words that hold no claim's value.
pub fn login(claims: &Value, provider: &Provider, config: &Config) -> Result<Login, String> {
    let name = &provider.user_claim;
    let user = Some(claim(claims, name)).filter(|user| !user.is_array()).and_then(|user| texts(user).pop());
    let user = user
        .filter(|user| !user.trim().is_empty())
        .ok_or(format!("the claim {name} is missing{}", unverified(name)))?;
    let user = provider.user_prefix.clone() + &user;
    let others = config.providers.iter().filter(|other| other.name != provider.name && !other.user_prefix.is_empty());
    if others.into_iter().any(|other| user.starts_with(&other.user_prefix)) {
        return Err("the user's name starts with another provider's user_prefix".into());
    }
    login_of(&user, claims, provider, config)
}

/// As [`login`], for a user whose name is settled.
pub fn login_of(user: &str, claims: &Value, provider: &Provider, config: &Config) -> Result<Login, String> {
    // Anyone can make a private Google account under a company's address. Only the company's own accounts have `hd`.
    let is_private = provider.issuer == GOOGLE && !has(claims, "hd");
    for (name, allowed) in &provider.allow {
        let counts =
            |rule: &&String| !is_private || !rule.starts_with("*@") || rule.eq_ignore_ascii_case("*@gmail.com");
        let values = texts(claim(claims, name));
        if !allowed.iter().filter(counts).any(|rule| values.iter().any(|value| matches(name, rule, value))) {
            let private = if allowed.iter().all(|rule| counts(&rule)) { "" } else { ", or the account has no hd" };
            return Err(format!(
                "the claim {name} has no value that provider.allow names{}{private}",
                unverified(name)
            ));
        }
    }
    if provider.roles_claim.as_ref().is_some_and(|name| !claims["_claim_names"][name].is_null()) {
        warn_once!(
            "roles-left-out",
            "the provider left a user's roles out, as Entra does past 200 groups: have it send fewer"
        );
    }
    let mut roles = provider.roles_claim.as_ref().map(|name| texts(claim(claims, name))).unwrap_or_default();
    roles.retain(|role| !role.trim().is_empty());
    Login::new(Some(user), Some(roles.clone())).or_else(|_| {
        roles.retain(|role| config.context.shows_role(role));
        Login::new(Some(user), Some(roles))
            .map_err(|limit| format!("{limit}; of too many roles, those of context.roles are kept"))
    })
}

fn matches(claim: &str, rule: &str, value: &str) -> bool {
    match rule.strip_prefix("*@") {
        Some(domain) => value.split_once('@').is_some_and(|(_, theirs)| theirs.eq_ignore_ascii_case(domain)),
        None => rule == value || (claim == "email" && rule.eq_ignore_ascii_case(value)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Variables;

    #[test]
    fn claims_make_a_login_only_as_the_settings_allow() {
        let staff =
            "user_claim = 'email', roles_claim = 'realm.roles', allow = {email = '*@a.example', groups = ['x', 'y']}";
        let cases = [
            (
                staff,
                json!({"email": "ann@A.example", "email_verified": true, "groups": ["y"], "realm": {"roles": ["r", ""]}}),
                Some("one:ann@A.example r"),
            ),
            (
                staff,
                json!({"email": "ann@a.example", "email_verified": "true", "groups": "x"}),
                Some("one:ann@a.example "),
            ),
            (staff, json!({"email": "ann@a.example", "groups": "x"}), None),
            (staff, json!({"email": "ann@a.example", "email_verified": true, "groups": "z"}), None),
            (staff, json!({"email": "ann@nota.example", "email_verified": true, "groups": "x"}), None),
            (staff, json!({"email": "ann@b.example@a.example", "email_verified": true, "groups": "x"}), None),
            (
                "allow = 'anyone', user_claim = 'email'",
                json!({"email": "ann@a.example", "email_verified": false}),
                None,
            ),
            ("allow = 'Anyone', user_prefix = ''", json!({"sub": 7}), Some("7 ")),
            ("allow = 'anyone', user_prefix = ''", json!({"sub": "two:ann"}), None),
            ("allow = 'anyone'", json!({"sub": " "}), None),
        ];
        for (settings, claims, expected) in cases {
            let both = "issuer = 'https://a.example', client_id = 'c'";
            let config = format!(
                "provider = [{{name = 'one', {both}, {settings}}}, {{name = 'two', {both}, allow = 'anyone'}}]"
            );
            let config = Config::parse(Variables { config, ..Variables::default() }).expect("valid settings");
            let found = login(&claims, &config.providers[0], &config)
                .map(|login| format!("{} {}", login.user, login.roles.join(",")));
            assert_eq!(found.ok().as_deref(), expected, "{claims}");
        }
    }

    #[test]
    fn google_vouches_for_a_domain_only_with_hd() {
        let allow = "allow = {email = ['*@a.example', 'bob@b.example', '*@gmail.com']}";
        let config = format!("provider = [{{name = 'g', issuer = '{GOOGLE}', client_id = 'c', {allow}}}]");
        let config = Config::parse(Variables { config, ..Variables::default() }).expect("valid settings");
        let cases = [
            ("ann@a.example", Some("a.example"), true),
            ("ann@a.example", None, false),
            ("ann@c.example", Some("a.example"), false),
            ("bob@b.example", None, true),
            ("cy@gmail.com", None, true),
        ];
        for (email, domain, gets_in) in cases {
            let claims = json!({"sub": "1", "email": email, "email_verified": true, "hd": domain});
            assert_eq!(login(&claims, &config.providers[0], &config).is_ok(), gets_in, "{claims}");
        }
    }
}
