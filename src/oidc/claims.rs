//! From an issuer's claims to a login: who may, under which name, and with which roles.

use serde_json::{Map, Value};

use crate::config::{ClaimRules, Config, Provider};
use crate::log;
use crate::session::update::Login;

/// For all the claims that a login keeps, as JSON. Each request reads them, and each origin is sent them.
const MAX_KEPT_BYTES: usize = 2048;

/// Why claims give no login.
pub struct Refusal {
    /// For the log. It holds no claim's value.
    pub cause: String,
    /// For the person, where there is more to say than that they may not.
    pub advice: Option<&'static str>,
}

impl From<String> for Refusal {
    fn from(cause: String) -> Self {
        Self { cause, advice: None }
    }
}

/// A claim by its whole name, or else by a path with dots. Each step of the path may have dots of its own.
pub fn find<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    let below = |(dot, _)| find(claims.get(name.get(..dot)?)?, name.get(dot + 1..)?);
    claims.get(name).filter(|value| !value.is_null()).or_else(|| name.rmatch_indices('.').find_map(below))
}

/// As [`find`], where an email that nobody vouches for is none.
pub fn claim<'a>(claims: &'a Value, name: &str, rules: &ClaimRules) -> Option<&'a Value> {
    if is_unverified(claims, name, rules) { None } else { find(claims, name) }
}

fn is_unverified(claims: &Value, name: &str, rules: &ClaimRules) -> bool {
    let is_verified = claims["email_verified"] == true || claims["email_verified"] == "true";
    name == "email" && !claims["email"].is_null() && !is_verified && !rules.trust_email
}

/// The texts of a claim that is one value, a list, or an object whose keys are the values.
pub fn texts(claim: &Value) -> Vec<String> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    match claim {
        Value::Array(items) => items.iter().filter_map(text).collect(),
        Value::Object(members) => {
            let held = members.iter().filter(|(_, value)| !value.is_null() && **value != false);
            held.map(|(key, _)| key.clone()).collect()
        }
        one => Vec::from_iter(text(one)),
    }
}

fn values(claims: &Value, name: &str, rules: &ClaimRules) -> Vec<String> {
    match claim(claims, name, rules) {
        Some(Value::String(scopes)) if matches!(name, "scope" | "scp") => {
            scopes.split_whitespace().map(str::to_owned).collect()
        }
        found => found.map(texts).unwrap_or_default(),
    }
}

/// Whether they have every claim that decides who gets in, and with which roles.
pub fn are_complete(claims: &Value, rules: &ClaimRules) -> bool {
    rules.deciding_claims().all(|name| claim(claims, name, rules).is_some())
}

/// Whether they lack a claim that decides, or one that is to be kept.
pub fn need_user_info(claims: &Value, provider: &Provider) -> bool {
    let rules = &provider.rules;
    rules.deciding_claims().chain(&provider.claims).any(|name| claim(claims, name, rules).is_none())
}

/// Those that `provider.claims` names, as far as they fit.
pub fn kept(claims: &Value, provider: &Provider) -> Map<String, Value> {
    let mut room = MAX_KEPT_BYTES;
    let mut kept = Map::new();
    for name in &provider.claims {
        if is_unverified(claims, name, &provider.rules) {
            log::warn("claim-left-out", unverified(&provider.rules).cause);
        } else if let Some(value) = find(claims, name) {
            match room.checked_sub(name.len() + value.to_string().len()) {
                Some(left) => {
                    room = left;
                    kept.insert(name.clone(), value.clone());
                }
                None => log::warn(
                    "claim-left-out",
                    format_args!("with {name}, provider.claims pass {MAX_KEPT_BYTES} bytes"),
                ),
            }
        }
    }
    kept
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
pub fn account<'a>(claims: &'a Value, rules: &ClaimRules) -> &'a str {
    let names = ["email", "preferred_username", &rules.user_claim, "sub"];
    names.into_iter().find_map(|name| claims[name].as_str()).unwrap_or_default()
}

/// The login, or why there is none.
pub fn login(claims: &Value, rules: &ClaimRules, config: &Config) -> Result<Login, Refusal> {
    let name = &rules.user_claim;
    let user = claim(claims, name, rules).filter(|user| !user.is_array() && !user.is_object());
    let Some(user) = user.and_then(|user| texts(user).pop()).filter(|user| !user.trim().is_empty()) else {
        return Err(blame(claims, name, rules, "is missing"));
    };
    let user = rules.user_prefix.clone() + &user;
    let mut prefixes = config.claim_rules().map(|other| &other.user_prefix);
    if prefixes.any(|prefix| !prefix.is_empty() && *prefix != rules.user_prefix && user.starts_with(prefix)) {
        return Err("the user's name starts with the user_prefix of another provider or bearer".to_owned().into());
    }
    login_of(&user, claims, rules, config)
}

/// As [`login`], for a user whose name is settled.
pub fn login_of(user: &str, claims: &Value, rules: &ClaimRules, config: &Config) -> Result<Login, Refusal> {
    if let Some(name) = rules.deciding_claims().find(|name| is_left_out(claims, name)) {
        return Err(too_many_groups(format!(
            "the provider left the claim {name} out because the user has too many groups, as Entra does past 200: \
            have it send only the groups that are assigned to the app, or use app roles"
        )));
    }
    let is_private = rules.needs_hd_for_domain() && find(claims, "hd").is_none();
    for (name, allowed) in &rules.allow {
        let counts =
            |rule: &&String| !is_private || !rule.starts_with("*@") || rule.eq_ignore_ascii_case("*@gmail.com");
        let values = values(claims, name, rules);
        if !allowed.iter().filter(counts).any(|rule| values.iter().any(|value| matches(name, rule, value))) {
            let private = if allowed.iter().all(|rule| counts(&rule)) { "" } else { ", or the account has no hd" };
            return Err(blame(claims, name, rules, &format!("has no value that {}.allow names{private}", rules.table)));
        }
    }
    Login::from_provider(user, Vec::new())?;
    let mut roles = rules.roles_claim.as_ref().map(|name| values(claims, name, rules)).unwrap_or_default();
    roles.retain(|role| !role.trim().is_empty());
    Login::from_provider(user, roles.clone()).or_else(|_| {
        roles
            .retain(|role| config.context.shows_role(role) || config.routes.iter().any(|route| route.names_role(role)));
        Login::from_provider(user, roles)
            .map_err(|limit| too_many_groups(format!("{limit}: name those that apps need in context.roles")))
    })
}

/// Whether the token says that it had no room for this claim.
fn is_left_out(claims: &Value, name: &str) -> bool {
    let is_elsewhere = !claims["_claim_names"][name].is_null() || (name == "groups" && claims["hasgroups"] == true);
    is_elsewhere && find(claims, name).is_none()
}

fn too_many_groups(cause: String) -> Refusal {
    let advice = "It is in too many groups for the login provider to pass on. Tell the site’s administrator.";
    Refusal { cause, advice: Some(advice) }
}

fn blame(claims: &Value, name: &str, rules: &ClaimRules, fault: &str) -> Refusal {
    if is_unverified(claims, name, rules) { unverified(rules) } else { format!("the claim {name} {fault}").into() }
}

fn unverified(rules: &ClaimRules) -> Refusal {
    let cause = format!(
        "the claim email is not verified: if users can't choose their own address at this issuer, set {}.trust_email = true",
        rules.table
    );
    Refusal { cause, advice: Some("The login provider has not confirmed its email address.") }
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
            ("allow = 'anyone'", json!({"sub": {"a": 1}}), None),
            ("allow = 'anyone', user_claim = 'email', trust_email = true", json!({"email": "a@b"}), Some("one:a@b ")),
            (
                "allow = {'urn:roles' = 'a'}, roles_claim = 'urn:roles'",
                json!({"sub": "1", "urn:roles": {"a": {"7": "org"}, "b": true, "c": false}}),
                Some("one:1 a,b"),
            ),
            (
                "allow = 'anyone', roles_claim = 'resource_access.my.app.roles'",
                json!({"sub": "1", "resource_access": {"my": {"roles": ["x"]}, "my.app": {"roles": ["r"]}}}),
                Some("one:1 r"),
            ),
            ("allow = {'k8s.io.namespace' = 'ci'}", json!({"sub": "1", "k8s.io": {"namespace": "ci"}}), Some("one:1 ")),
            ("allow = {scope = 'b'}, roles_claim = 'scope'", json!({"sub": "1", "scope": "a b"}), Some("one:1 a,b")),
            ("allow = {team = 'b'}", json!({"sub": "1", "team": "a b"}), None),
            ("allow = {owner_id = 7}", json!({"sub": "1", "owner_id": "7"}), Some("one:1 ")),
            ("allow = 'anyone', roles_claim = 'groups'", json!({"sub": "1", "hasgroups": true}), None),
        ];
        for (settings, claims, expected) in cases {
            let both = "issuer = 'https://a.example', client_id = 'c'";
            let config = format!(
                "provider = [{{name = 'one', {both}, {settings}}}, {{name = 'two', {both}, allow = 'anyone'}}]"
            );
            let config = Config::parse(Variables { config, ..Variables::default() }).expect("valid settings");
            let found = login(&claims, &config.providers[0].rules, &config)
                .map(|login| format!("{} {}", login.user, login.roles.join(",")));
            assert_eq!(found.ok().as_deref(), expected, "{claims}");
        }
    }

    #[test]
    fn google_vouches_for_a_domain_only_with_hd() {
        let allow = "allow = {email = ['*@a.example', 'bob@b.example', '*@gmail.com']}";
        let config =
            format!("provider = [{{name = 'g', issuer = 'https://accounts.google.com', client_id = 'c', {allow}}}]");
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
            assert_eq!(login(&claims, &config.providers[0].rules, &config).is_ok(), gets_in, "{claims}");
        }
    }
}
