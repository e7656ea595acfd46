//! Asks each provider and each issuer of bearer tokens afresh: for its discovery document, its keys and its time.

use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

use super::{Report, Status};
use crate::config::{ClaimRules, Config, Provider};
use crate::header::Headers;
use crate::host::Host;
use crate::oidc::issuer::{self, Issuer};
use crate::oidc::{call, client_secrets, jwt};
use crate::problem::Problem;
use crate::time::{self, SECOND};

type Finding = (Status, String);

pub(super) async fn examine<H: Host>(config: &Config, report: &mut Report) {
    let providers = config.providers.iter().map(|provider| (&provider.name, &provider.rules, Some(provider)));
    for (name, rules, provider) in providers.chain(config.bearers.iter().map(|one| (&one.name, &one.rules, None))) {
        let findings = match examine_issuer::<H>(rules).await {
            Ok((findings, discovery)) => {
                [findings, provider.map(|provider| mismatches(&discovery, provider, config)).unwrap_or_default()]
                    .concat()
            }
            Err(problem) => vec![(Status::Error, problem.to_string())],
        };
        for (status, message) in findings {
            report.add(rules.table, (status, format!("{name}: {message}")));
        }
    }
}

/// What is found of its keys and its clock, and its discovery document.
async fn examine_issuer<H: Host>(rules: &ClaimRules) -> Result<(Vec<Finding>, Value), Problem> {
    let (head, discovery) = call::get::<H>(&issuer::discovery_url(&rules.issuer)).await?.into_parts();
    let date = head.headers.text("date").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
    let skew = date.map(|date| date.as_millisecond() - time::now());
    Issuer::of(&discovery, &rules.issuer)?.check_rules(rules)?;
    let jwks = call::get::<H>(issuer::endpoint(&discovery, "jwks_uri")?).await?.into_body();

    let keys = match jwt::signing_keys(&jwks).count() {
        0 => (Status::Error, format!("it has no key for {}", jwt::ALGORITHMS.join(", "))),
        count => (Status::Ok, format!("discovery works, and it has {}", super::counted(count, "key", "keys"))),
    };
    let clock = match skew {
        None => (Status::Warning, "it does not tell its time".into()),
        Some(skew) if skew.abs() < jwt::MAX_SKEW / 4 => (Status::Ok, "its clock agrees with the edge's".into()),
        Some(skew) => (
            if skew.abs() < jwt::MAX_SKEW { Status::Warning } else { Status::Error },
            format!(
                "its clock is {} s from the edge's, and past {} s logins can fail",
                skew / SECOND,
                jwt::MAX_SKEW / SECOND
            ),
        ),
    };
    Ok((vec![keys, clock], discovery))
}

/// Where the settings ask for what the discovery document does not offer. Its lists of scopes and claims need not be
/// complete, so a lack there is only a warning.
fn mismatches(discovery: &Value, provider: &Provider, config: &Config) -> Vec<Finding> {
    let lacks = |list: &str, wanted: &[&str]| {
        discovery[list].as_array().is_some_and(|all| !all.iter().any(|one| wanted.iter().any(|wanted| one == wanted)))
    };
    let mut findings = Vec::new();
    let mut note =
        |applies: bool, status, message: &str| findings.extend(applies.then(|| (status, message.to_owned())));

    for name in ["authorization_endpoint", "token_endpoint"] {
        if let Err(problem) = issuer::endpoint(discovery, name) {
            note(true, Status::Error, &problem.detail);
        }
    }
    note(lacks("response_types_supported", &["code"]), Status::Error, "it does not offer the code flow");
    let message = format!("it signs ID tokens with none of {}: give it a signing key", jwt::ALGORITHMS.join(", "));
    note(lacks("id_token_signing_alg_values_supported", &jwt::ALGORITHMS), Status::Error, &message);
    let has_secret = client_secrets(&config.variables, &provider.name).next().is_some();
    let takes_no_secret =
        lacks("token_endpoint_auth_methods_supported", &["client_secret_basic", "client_secret_post"]);
    note(has_secret && takes_no_secret, Status::Error, "it takes no client secret, and client_secrets has one for it");
    note(lacks("code_challenge_methods_supported", &["S256"]), Status::Warning, "it does not list PKCE with S256");

    for scope in provider.scope.split(' ').filter(|scope| *scope != "openid") {
        let message = format!("it does not list the scope {scope}: if logins fail, take that out of provider.scopes");
        note(lacks("scopes_supported", &[scope]), Status::Warning, &message);
    }
    for prompt in provider.prompt.iter().flat_map(|prompt| prompt.split_whitespace()) {
        let message = format!("it does not list the prompt {prompt}, which provider.parameters has");
        note(lacks("prompt_values_supported", &[prompt]), Status::Warning, &message);
    }
    let rules = &provider.rules;
    let uses_email =
        rules.deciding_claims().chain([&rules.user_claim]).chain(&provider.claims).any(|name| name == "email");
    note(
        uses_email && !rules.trust_email && lacks("claims_supported", &["email_verified"]),
        Status::Warning,
        "it does not list the claim email_verified: if it sends none, email counts only with provider.trust_email",
    );
    let mut own_routes = config.routes.iter().filter(|route| route.login_provider.as_ref() == Some(&provider.name));
    note(
        own_routes.any(|route| route.max_auth_age.is_some()) && lacks("claims_supported", &["auth_time"]),
        Status::Warning,
        "it does not list the claim auth_time: if it sends none, nobody passes route.max_auth_age",
    );

    note(
        provider.logout_url.is_none() && issuer::endpoint(discovery, "end_session_endpoint").is_err(),
        Status::Warning,
        "it offers no logout, so its own session outlives a logout here: if it has an address for that, set provider.logout_url",
    );
    note(
        discovery["backchannel_logout_supported"] != true,
        Status::Warning,
        "it offers no back-channel logout, so a logout there ends no session here",
    );
    findings
}
