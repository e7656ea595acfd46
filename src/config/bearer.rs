//! `[[bearer]]`: an issuer whose JWTs count as a login for one request.

use super::claim_rules::{ClaimRules, missing};
use super::reader::{Section, non_empty};
use super::{Error, Provider, ensure};

/// One `[[bearer]]`.
pub struct Bearer {
    pub name: String,
    pub rules: ClaimRules,
    /// A token must be for one of these.
    pub audiences: Vec<String>,
}

impl Bearer {
    pub(super) fn read_all(sections: Vec<Section>, providers: &[Provider]) -> Result<Vec<Self>, Error> {
        let bearers = sections.into_iter().map(Self::read).collect::<Result<Vec<_>, _>>()?;
        for (place, one) in bearers.iter().enumerate() {
            for other in &bearers[..place] {
                ensure(one.name != other.name, "two [[bearer]] tables have the same bearer.name")?;
                one.rules.ensure_apart(&other.rules)?;
            }
            for provider in providers {
                one.rules.ensure_apart(&provider.rules)?;
                if let Some(client) = provider.client_ids().find(|id| one.audiences.iter().any(|ours| ours == id)) {
                    return Err(Error(format!(
                        "bearer.audiences has \"{client}\", a client id of the provider \"{}\", so its ID tokens would \
                        count: give the API an audience of its own",
                        provider.name
                    )));
                }
            }
        }
        Ok(bearers)
    }

    fn read(mut section: Section) -> Result<Self, Error> {
        let rules = ClaimRules::read(&mut section, "bearer", true)?;
        let audiences = section.list("audiences", "audiences", non_empty)?.unwrap_or_default();
        section.finish()?;
        let (name, rules) = rules?;
        if audiences.is_empty() {
            return Err(missing("bearer", "audiences, so that a token for another API opens nothing"));
        }
        Ok(Self { name, rules, audiences })
    }
}
