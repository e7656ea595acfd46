//! Reads what a browser sends for a bound session. `sfv` reads the structured fields, and `jsonwebtoken` the proofs.

use jsonwebtoken::{Header, Validation};
use serde::Deserialize;
use serde_json::{Map, Value};
use sfv::{BareItem, Item, List, ListEntry, Parser};

use crate::oidc::jwt;

/// Those that a login offers. No other is believed.
pub const ALGORITHMS: [&str; 2] = ["ES256", "RS256"];
/// Enough for a proof with an RSA key of 4,096 bits. It also bounds what a registration stores.
const MAX_BYTES: usize = 4096;

/// A JWT in which a browser has signed a challenge. Nothing has vouched for it yet.
pub struct Proof {
    token: String,
    header: Header,
    algorithm: &'static str,
}

#[derive(Deserialize)]
struct Claims {
    jti: String,
}

impl Proof {
    /// Reads the value of `Secure-Session-Response`.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let token = text(line)?;
        let header = jsonwebtoken::decode_header(&token).ok()?;
        let algorithm = ALGORITHMS.into_iter().find(|name| name.parse().ok() == Some(header.alg))?;
        (header.typ.as_deref() == Some("dbsc+jwt") && header.crit.is_none()).then_some(Self {
            token,
            header,
            algorithm,
        })
    }

    /// The challenge, if this key has signed it. The key is one that [`Self::verify_by_own_key`] gave.
    pub fn verify(&self, key: &str) -> Option<String> {
        let key = jwt::decoding_key(&serde_json::from_str(key).ok()?, self.algorithm)?;
        let mut validation = Validation::new(self.header.alg);
        // The challenge has its own time, and is good for one session only.
        validation.required_spec_claims.clear();
        validation.validate_exp = false;
        validation.validate_aud = false;
        Some(jsonwebtoken::decode::<Claims>(&self.token, &key, &validation).ok()?.claims.jti)
    }

    /// For a registration: the public key in the proof's header, and the challenge that it has signed.
    pub fn verify_by_own_key(&self) -> Option<(String, String)> {
        let mut jwk: Map<String, Value> = serde_json::from_value(serde_json::to_value(&self.header.jwk).ok()?).ok()?;
        jwk.retain(|name, _| ["crv", "x", "y", "n", "e"].contains(&name.as_str()));
        let key = Value::from(jwk).to_string();
        let challenge = self.verify(&key)?;
        Some((key, challenge))
    }
}

/// The text of a field that holds one item. The draft has a string there, and Chromium sends a token.
pub fn text(line: &[u8]) -> Option<String> {
    text_of(&parser(line)?.parse::<Item>().ok()?.bare_item)
}

/// The identifiers in a line of `Secure-Session-Skipped`.
pub fn skipped(line: &[u8]) -> Vec<String> {
    let identifier = |entry: &ListEntry| match entry {
        ListEntry::Item(reason) => text_of(reason.params.get("session_identifier")?),
        ListEntry::InnerList(_) => None,
    };
    let list = parser(line).and_then(|parser| parser.parse::<List>().ok());
    list.iter().flatten().filter_map(identifier).collect()
}

fn parser(line: &[u8]) -> Option<Parser<'_>> {
    (line.len() <= MAX_BYTES).then(|| Parser::new(line))
}

fn text_of(item: &BareItem) -> Option<String> {
    match item {
        BareItem::String(text) => Some(text.as_str().to_owned()),
        BareItem::Token(text) => Some(text.as_str().to_owned()),
        _ => None,
    }
}
