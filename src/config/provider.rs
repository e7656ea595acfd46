//! `[[provider]]`: an OpenID Connect provider at which people log in, and how the edge is its client.

use toml::de::DeValue;

use super::claim_rules::{ClaimRules, is_private_channel, missing};
use super::reader::{Section, non_empty, pairs, scalar};
use super::{Error, Url, ensure};
use crate::time::{HOUR, MINUTE, Millis, SECOND};

/// The parameters of an authorization request that the edge sets, or that would change the flow.
const OWN_PARAMETERS: [&str; 13] = [
    "client_id",
    "client_secret",
    "code_challenge",
    "code_challenge_method",
    "id_token_hint",
    "max_age",
    "nonce",
    "redirect_uri",
    "request",
    "request_uri",
    "response_mode",
    "response_type",
    "state",
];

/// One `[[provider]]`.
pub struct Provider {
    pub name: String,
    pub rules: ClaimRules,
    pub client_id: String,
    /// The clients of Spring apps whose back-channel logouts come here too.
    pub other_client_ids: Vec<String>,
    /// Joined by spaces.
    pub scope: String,
    /// Added to each authorization request, without `prompt`.
    pub parameters: Vec<(String, String)>,
    /// The `prompt` of `parameters`, which the edge joins with its own.
    pub prompt: Option<String>,
    /// Those that are kept with the login.
    pub claims: Vec<String>,
    /// In place of the discovery document's, with [`Self::PLACEHOLDERS`].
    pub logout_url: Option<String>,
    /// The provider is asked about a login that is in use at least this often.
    pub recheck_interval: Millis,
    /// A login that the provider has not confirmed for this long does not count.
    pub max_unchecked: Millis,
}

impl Provider {
    /// What a `logout_url` may have filled in.
    pub const PLACEHOLDERS: [&str; 3] = ["{client_id}", "{return_url}", "{id_token}"];

    pub(super) fn read_all(sections: Vec<Section>) -> Result<Vec<Self>, Error> {
        let is_alone = sections.len() == 1;
        let providers =
            sections.into_iter().map(|section| Self::read(section, is_alone)).collect::<Result<Vec<_>, _>>()?;
        for (place, one) in providers.iter().enumerate() {
            for other in &providers[..place] {
                ensure(one.name != other.name, "two providers have the same provider.name")?;
                one.rules.ensure_apart(&other.rules)?;
            }
        }
        Ok(providers)
    }

    fn read(mut section: Section, is_alone: bool) -> Result<Self, Error> {
        let rules = ClaimRules::read(&mut section, "provider", !is_alone)?;
        let client_id = section.text("client_id", "the client's id at the provider", non_empty)?;
        let other_client_ids = section.list("other_client_ids", "clients' ids", non_empty)?.unwrap_or_default();
        let scopes =
            section.list("scopes", "scopes", non_empty)?.unwrap_or_else(|| vec!["email".into(), "profile".into()]);
        let scopes = scopes.iter().flat_map(|scope| scope.split_whitespace()).filter(|scope| *scope != "openid");
        let scope = ["openid"].into_iter().chain(scopes).collect::<Vec<_>>().join(" ");
        let allowed = r#"names and their values, as in { audience = "https://api.example.com" }"#;
        let mut parameters = section.take("parameters", allowed, parameters)?.unwrap_or_default();
        parameters.iter().try_for_each(check_parameter)?;
        let prompt = parameters.iter().position(|(name, _)| name == "prompt").map(|place| parameters.remove(place).1);
        let claims = section.list("claims", "claims' names", non_empty)?.unwrap_or_default();
        let allowed = format!("an https:// URL, in which {} are filled in", Self::PLACEHOLDERS.join(", "));
        let logout_url = section.text("logout_url", &allowed, logout_url)?;
        let recheck_interval = section.duration("recheck_interval", SECOND)?.unwrap_or(10 * MINUTE);
        let max_unchecked = section.duration("max_unchecked", SECOND)?.unwrap_or(12 * HOUR);
        section.finish()?;
        ensure(
            recheck_interval <= max_unchecked,
            r#"provider.max_unchecked, which is "12h" by default, must be at least provider.recheck_interval, which is "10m""#,
        )?;
        let (name, rules) = rules?;
        Ok(Self {
            client_id: client_id.ok_or_else(|| missing("provider", "client_id"))?,
            name,
            rules,
            other_client_ids,
            scope,
            parameters,
            prompt,
            claims,
            logout_url,
            recheck_interval,
            max_unchecked,
        })
    }

    /// The clients whose ID tokens and logout tokens come to the edge.
    pub fn client_ids(&self) -> impl Iterator<Item = &str> {
        [&self.client_id].into_iter().chain(&self.other_client_ids).map(String::as_str)
    }
}

fn parameters(value: &DeValue) -> Option<Vec<(String, String)>> {
    pairs(value, |name, value| Some((non_empty(name)?, scalar(value)?)))
}

fn check_parameter((name, value): &(String, String)) -> Result<(), Error> {
    let advice = match name.to_ascii_lowercase().as_str() {
        "scope" => ": use provider.scopes",
        "max_age" => ": use route.max_auth_age",
        "prompt" if name != "prompt" => ": spell it prompt",
        "prompt" if value.split_whitespace().any(|word| word.eq_ignore_ascii_case("none")) => " to none",
        own if OWN_PARAMETERS.contains(&own) => ", which is the edge's own",
        _ => return Ok(()),
    };
    Err(Error(format!("provider.parameters may not set {name}{advice}")))
}

fn logout_url(text: &str) -> Option<String> {
    let (address, query) = text.split_once('?').unwrap_or((text, ""));
    let rest = Provider::PLACEHOLDERS.iter().fold(query.to_owned(), |rest, name| rest.replace(name, ""));
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_graphic() && !b"{}".contains(&byte));
    let is_address = Url::parse(address).as_ref().is_some_and(is_private_channel);
    (is_address && is_plain(address) && is_plain(&rest)).then(|| text.to_owned())
}
