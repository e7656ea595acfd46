//! What `[[provider]]` and `[[bearer]]` have in common: whose tokens are believed, who gets in, and under which name.

use std::net::IpAddr;

use toml::de::DeValue;

use super::reader::{Section, non_empty};
use super::{Error, Url};

const GOOGLE: &str = "https://accounts.google.com";
const ALLOW: &str =
    r#""anyone", or claims and their values, as in { email = "*@example.com", "realm_access.roles" = ["staff"] }"#;

/// How an issuer's claims become a user with roles.
pub struct ClaimRules {
    /// `provider` or `bearer`, for messages.
    pub table: &'static str,
    /// Exactly as the issuer spells it.
    pub issuer: String,
    pub user_claim: String,
    pub user_prefix: String,
    pub roles_claim: Option<String>,
    /// Each claim must have one of its values. Empty for `"anyone"`.
    pub allow: Vec<(String, Vec<String>)>,
    /// `email` counts without `email_verified`.
    pub trust_email: bool,
}

impl ClaimRules {
    /// Reads the table's `name` and these rules. The outer error is a wrong value. The inner one is a missing key, which
    /// is to be told only after any misspelled key.
    pub(super) fn read(
        section: &mut Section,
        table: &'static str,
        has_prefix_by_default: bool,
    ) -> Result<Result<(String, Self), Error>, Error> {
        let name = section.text("name", "letters, digits, - and _", |text| {
            non_empty(text)
                .filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)))
        })?;
        let issuer = section.text("issuer", "an https:// URL with no query, or http:// on this machine", |text| {
            Url::base(text).filter(is_private_channel).map(|_| text.to_owned())
        })?;
        let user_claim = section.text("user_claim", "a claim's name", non_empty)?.unwrap_or_else(|| "sub".into());
        let user_prefix = section.text("user_prefix", "text", |text| Some(text.to_owned()))?;
        let roles_claim = section.text("roles_claim", "a claim's name", non_empty)?;
        let allow = section.take("allow", ALLOW, allow)?;
        let trust_email = section.flag("trust_email")?.unwrap_or(false);

        let needs_allow = format!("allow, since a public issuer vouches for anyone: use {ALLOW}");
        Ok(match (name, issuer, allow) {
            (None, ..) => Err(missing(table, "name")),
            (_, None, _) => Err(missing(table, "issuer")),
            (.., None) => Err(missing(table, &needs_allow)),
            (Some(name), Some(issuer), Some(allow)) => {
                let usual_prefix = if has_prefix_by_default { format!("{name}:") } else { String::new() };
                let user_prefix = user_prefix.unwrap_or(usual_prefix);
                Ok((name, Self { table, issuer, user_claim, user_prefix, roles_claim, allow, trust_email }))
            }
        })
    }

    /// Anyone can make a private Google account under a company's address. Only the company's own accounts have `hd`.
    pub fn needs_hd_for_domain(&self) -> bool {
        self.issuer == GOOGLE
    }

    /// The claims that decide who gets in, and with which roles.
    pub fn deciding_claims(&self) -> impl Iterator<Item = &String> {
        self.allow.iter().map(|(name, _)| name).chain(&self.roles_claim)
    }

    /// Refuses prefixes under which two users could get one name. A `[[bearer]]` may share that of another table with
    /// the same issuer, whose users are the same.
    pub(super) fn ensure_apart(&self, other: &Self) -> Result<(), Error> {
        let ours = &self.user_prefix;
        let theirs = &other.user_prefix;
        let overlap = ours.is_empty() == theirs.is_empty() && (ours.starts_with(theirs) || theirs.starts_with(ours));
        let is_shared = self.table == "bearer" && ours == theirs && self.issuer == other.issuer;
        match overlap && !is_shared {
            true => Err(Error(format!(
                "one {}.user_prefix starts with another, so two users could get one name",
                self.table
            ))),
            false => Ok(()),
        }
    }
}

/// The mistake of a table that lacks a key.
pub(super) fn missing(table: &str, key: &str) -> Error {
    Error(format!("each [[{table}]] needs a {table}.{key}"))
}

fn allow(value: &DeValue) -> Option<Vec<(String, Vec<String>)>> {
    if let Some(word) = value.as_str() {
        return word.trim().eq_ignore_ascii_case("anyone").then(Vec::new);
    }
    let one = |value: &DeValue| {
        let text = super::reader::scalar(value)?;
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
