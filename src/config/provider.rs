//! `[[provider]]`: an OpenID Connect provider, who may log in through it, and under which name.

use std::net::IpAddr;

use toml::de::DeValue;

use super::reader::{Section, non_empty};
use super::{Error, Url, ensure};
use crate::time::{HOUR, MINUTE, Millis, SECOND};

/// One `[[provider]]`.
pub struct Provider {
    pub name: String,
    /// Exactly as the provider spells it.
    pub issuer: String,
    pub client_id: String,
    /// The clients of Spring apps whose back-channel logouts come here too.
    pub other_client_ids: Vec<String>,
    /// Joined by spaces.
    pub scope: String,
    pub user_claim: String,
    pub user_prefix: String,
    pub roles_claim: Option<String>,
    /// Each claim must have one of its values. Empty for `"anyone"`.
    pub allow: Vec<(String, Vec<String>)>,
    /// The provider is asked about a login that is in use at least this often.
    pub recheck_interval: Millis,
    /// A login that the provider has not confirmed for this long does not count.
    pub max_unchecked: Millis,
}

impl Provider {
    pub(super) fn read_all(sections: Vec<Section>) -> Result<Vec<Self>, Error> {
        let is_alone = sections.len() == 1;
        let providers =
            sections.into_iter().map(|section| Self::read(section, is_alone)).collect::<Result<Vec<_>, _>>()?;
        for (place, one) in providers.iter().enumerate() {
            for other in &providers[..place] {
                ensure(one.name != other.name, "two providers have the same provider.name")?;
                let ours = &one.user_prefix;
                let theirs = &other.user_prefix;
                let overlap =
                    ours.is_empty() == theirs.is_empty() && (ours.starts_with(theirs) || theirs.starts_with(ours));
                ensure(!overlap, "one provider.user_prefix starts with another, so two users could get one name")?;
            }
        }
        Ok(providers)
    }

    fn read(mut section: Section, is_alone: bool) -> Result<Self, Error> {
        let name = section.text("name", "letters, digits, - and _", |text| {
            non_empty(text)
                .filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)))
        })?;
        let issuer = section.text("issuer", "an https:// URL with no query, or http:// on this machine", |text| {
            Url::base(text).filter(is_private_channel).map(|_| text.to_owned())
        })?;
        let client_id = section.text("client_id", "the client's id at the provider", non_empty)?;
        let other_client_ids = section.list("other_client_ids", "clients' ids", non_empty)?.unwrap_or_default();
        let scopes =
            section.list("scopes", "scopes", non_empty)?.unwrap_or_else(|| vec!["email".into(), "profile".into()]);
        let scopes = scopes.iter().flat_map(|scope| scope.split_whitespace()).filter(|scope| *scope != "openid");
        let scope = ["openid"].into_iter().chain(scopes).collect::<Vec<_>>().join(" ");
        let user_claim = section.text("user_claim", "a claim's name", non_empty)?.unwrap_or_else(|| "sub".into());
        let user_prefix = section.text("user_prefix", "text", |text| Some(text.to_owned()))?;
        let roles_claim = section.text("roles_claim", "a claim's name", non_empty)?;
        let allow = section.take("allow", RULES, rules)?;
        let recheck_interval = section.duration("recheck_interval", SECOND)?.unwrap_or(10 * MINUTE);
        let max_unchecked = section.duration("max_unchecked", SECOND)?.unwrap_or(12 * HOUR);
        section.finish()?;
        ensure(
            recheck_interval <= max_unchecked,
            r#"provider.max_unchecked, which is "12h" by default, must be at least provider.recheck_interval, which is "10m""#,
        )?;

        let missing = |key: &str| Error(format!("each [[provider]] needs a provider.{key}"));
        let name = name.ok_or_else(|| missing("name"))?;
        Ok(Self {
            issuer: issuer.ok_or_else(|| missing("issuer"))?,
            client_id: client_id.ok_or_else(|| missing("client_id"))?,
            allow: allow
                .ok_or_else(|| missing(&format!("allow, since a public provider vouches for anyone: use {RULES}")))?,
            user_prefix: user_prefix.unwrap_or_else(|| if is_alone { String::new() } else { format!("{name}:") }),
            name,
            other_client_ids,
            scope,
            user_claim,
            roles_claim,
            recheck_interval,
            max_unchecked,
        })
    }
}

const RULES: &str =
    r#""anyone", or claims and their values, as in { email = "*@example.com", "realm_access.roles" = ["staff"] }"#;

fn rules(value: &DeValue) -> Option<Vec<(String, Vec<String>)>> {
    if let Some(word) = value.as_str() {
        return word.trim().eq_ignore_ascii_case("anyone").then(Vec::new);
    }
    let one = |value: &DeValue| {
        let text = value.as_str().map(str::to_owned).or(value.as_bool().map(|flag| flag.to_string()))?;
        (!text.strip_prefix("*@").unwrap_or(&text).contains('*')).then_some(text)
    };
    let values = |value: &DeValue| match value.as_array() {
        Some(items) => items.iter().map(|item| one(item.get_ref())).collect(),
        None => Some(vec![one(value)?]),
    };
    let table = value.as_table().filter(|table| !table.is_empty())?;
    table.iter().map(|(claim, value)| Some((claim.get_ref().to_string(), values(value.get_ref())?))).collect()
}

/// Whether secrets and keys can travel to and from this address unseen.
pub fn is_private_channel(url: &Url) -> bool {
    let host = url.host().trim_matches(['[', ']']);
    url.https || host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
