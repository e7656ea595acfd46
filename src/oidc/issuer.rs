//! Who signs tokens, as a discovery document tells it.
//!
//! An issuer for many tenants has `{tenantid}` in its name. Each token names its tenant in `tid`, and is from the
//! issuer with that filled in.

use serde_json::Value;

use super::call::unavailable;
use crate::config::{ClaimRules, Url, is_private_channel};
use crate::problem::{Kind, Problem};

const TENANT: &str = "{tenantid}";

/// An issuer's name.
pub struct Issuer(String);

/// The address of the discovery document of the issuer that the settings name.
pub fn discovery_url(issuer: &str) -> String {
    format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'))
}

/// One of the addresses in a discovery document.
pub fn endpoint<'a>(document: &'a Value, name: &str) -> Result<&'a str, Problem> {
    let url = document[name].as_str().filter(|url| Url::parse(url).as_ref().is_some_and(is_private_channel));
    url.ok_or_else(|| unavailable(format_args!("the provider's discovery document has no {name} on HTTPS")))
}

impl Issuer {
    /// Refuses a discovery document that is not of the `expected` issuer.
    pub fn of(document: &Value, expected: &str) -> Result<Self, Problem> {
        match document["issuer"].as_str().map(|name| Self(name.to_owned())) {
            Some(issuer) if issuer.is_named(expected) => Ok(issuer),
            _ => Err(unavailable(format_args!(
                "the setting issuer must be exactly the provider's own, {:.200}",
                document["issuer"].to_string()
            ))),
        }
    }

    /// Whether a token with these claims can be from the issuer that the settings name, before its discovery is known.
    pub fn may_have_issued(name: &str, claims: &Value) -> bool {
        let (Some(issuer), tenant) =
            (claims["iss"].as_str(), claims["tid"].as_str().filter(|tenant| is_tenant(tenant)))
        else {
            return false;
        };
        issuer == name || tenant.is_some_and(|tenant| Self(issuer.replacen(tenant, TENANT, 1)).is_named(name))
    }

    /// Anyone can make a tenant, and have it say anything of its users' groups and addresses.
    pub fn check_rules(&self, rules: &ClaimRules) -> Result<(), Problem> {
        let table = rules.table;
        let names_tenants = rules.allow.iter().any(|(name, _)| name == "tid" || name == "iss");
        let mistake = if !self.has_many_tenants() || names_tenants {
            return Ok(());
        } else if !rules.allow.is_empty() {
            format!(r#"{table}.allow must name them, as in {{ tid = ["…"] }}, or be "anyone""#)
        } else if rules.trust_email {
            format!("{table}.trust_email needs an allow that names them by tid")
        } else {
            return Ok(());
        };
        Err(Kind::BadConfiguration.because(format_args!("the issuer has many tenants, so {mistake}")))
    }

    fn has_many_tenants(&self) -> bool {
        self.0.contains(TENANT)
    }

    /// Whether this is its name, for any tenant.
    pub fn is_named(&self, name: &str) -> bool {
        let tenant = || {
            let (before, after) = self.0.split_once(TENANT)?;
            name.strip_prefix(before)?.strip_suffix(after)
        };
        self.0 == name || tenant().is_some_and(is_tenant)
    }

    /// Whether a token with these claims, which that key has signed, is from this issuer. A key may be for one tenant only.
    pub fn has_issued(&self, claims: &Value, key: &Value) -> bool {
        if !self.has_many_tenants() {
            return claims["iss"] == self.0;
        }
        claims["tid"].as_str().is_some_and(|tenant| {
            let is_issuer = |name: &str| claims["iss"] == name.replace(TENANT, tenant);
            is_tenant(tenant) && is_issuer(&self.0) && key["issuer"].as_str().is_none_or(is_issuer)
        })
    }
}

fn is_tenant(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_from_the_tenant_that_it_names_and_that_its_key_is_for() {
        let document = json!({"issuer": "https://a.example/{tenantid}/v2.0"});
        for other in ["https://b.example/common/v2.0", "https://a.example/x/y/v2.0", "https://a.example/common"] {
            assert!(Issuer::of(&document, other).is_err(), "{other}");
        }
        let issuer = Issuer::of(&document, "https://a.example/common/v2.0").expect("the same issuer");
        let cases = [
            ("t1", json!("t1"), None, true),
            ("t1", json!("t1"), Some("{tenantid}"), true),
            ("t1", json!("t1"), Some("t1"), true),
            ("t1", json!("t1"), Some("t2"), false),
            ("t1", json!("t2"), None, false),
            ("t1", json!(null), None, false),
            ("{tenantid}", json!("{tenantid}"), None, false),
        ];
        let name = |tenant: &str| format!("https://a.example/{tenant}/v2.0");
        for (named, tid, keys_tenant, expected) in cases {
            let claims = json!({"iss": name(named), "tid": tid});
            assert_eq!(issuer.has_issued(&claims, &json!({"issuer": keys_tenant.map(name)})), expected, "{claims}");
        }
    }
}
