//! Checks a provider's signed tokens. `jsonwebtoken` reads them, and checks the signature, `exp` and `nbf`.
//! Choosing the key, and the rules that OpenID Connect adds, are here.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::Value;

use super::issuer::Issuer;
use crate::time::{MINUTE, Millis, SECOND};

/// No other is believed: not `none`, and none that a client's secret could make.
pub const ALGORITHMS: [&str; 9] = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"];
/// How far the provider's clock may be from ours.
pub const MAX_SKEW: Millis = MINUTE;
/// An ID token or a logout token is used as soon as it is made.
pub const MAX_AGE: Millis = 10 * MINUTE;
const MIN_RSA_BYTES: usize = 256;
/// So that a token with no `kid` costs a bounded time.
const MAX_KEYS_TRIED: usize = 8;

/// What is wrong with a token.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("it is not a JWT signed with an RSA, P-256, P-384 or Ed25519 key")]
    Form,
    #[error("none of the provider's keys has signed it")]
    Signature,
    #[error("its claim {0} is missing or wrong")]
    Claim(&'static str),
}

/// A token that its issuer has signed, and that is valid now.
pub struct Verified {
    /// The header's `typ`.
    pub media_type: Option<String>,
    pub claims: Value,
}

/// Checks that one of the keys in this JWKS has signed the token for that issuer, and that it is valid now.
pub fn verify(token: &str, jwks: &Value, issuer: &Issuer) -> Result<Verified, Fault> {
    let header = jsonwebtoken::decode_header(token).map_err(|_| Fault::Form)?;
    let name = ALGORITHMS.into_iter().find(|name| name.parse().is_ok_and(|known: Algorithm| known == header.alg));
    let (Some(name), None) = (name, &header.crit) else {
        return Err(Fault::Form);
    };
    let mut validation = Validation::new(header.alg);
    validation.leeway = (MAX_SKEW / SECOND) as u64;
    validation.validate_nbf = true;
    validation.validate_aud = false;

    let agrees = |ours: &Value, theirs: Option<&str>| ours.is_null() || theirs.is_none_or(|theirs| ours == theirs);
    let fits = |key: &&Value| agrees(&key["kid"], header.kid.as_deref()) && agrees(&key["alg"], Some(name));
    let keys = signing_keys(jwks).filter(fits).filter_map(|jwk| Some((jwk, decoding_key(jwk, name)?)));
    for (jwk, key) in keys.take(MAX_KEYS_TRIED) {
        let claims = match jsonwebtoken::decode::<Value>(token, &key, &validation).map_err(|error| error.into_kind()) {
            Ok(decoded) if decoded.claims.is_object() => decoded.claims,
            Err(ErrorKind::ExpiredSignature | ErrorKind::MissingRequiredClaim(_)) => return Err(Fault::Claim("exp")),
            Err(ErrorKind::ImmatureSignature | ErrorKind::InvalidClaimFormat(_)) => return Err(Fault::Claim("nbf")),
            Ok(_) | Err(ErrorKind::Json(_) | ErrorKind::Base64(_)) => return Err(Fault::Form),
            Err(_) => continue,
        };
        ensure("iss", issuer.has_issued(&claims, jwk))?;
        return Ok(Verified { media_type: header.typ, claims });
    }
    Err(Fault::Signature)
}

/// What a token says, which nobody has vouched for yet.
pub fn unchecked_claims(token: &str) -> Result<Value, Fault> {
    jsonwebtoken::dangerous::insecure_decode_claims(token).ok().filter(Value::is_object).ok_or(Fault::Form)
}

/// The keys of a JWKS that are for signatures, and of a kind that [`verify`] knows.
pub fn signing_keys(jwks: &Value) -> impl Iterator<Item = &Value> {
    let keys = jwks["keys"].as_array().into_iter().flatten();
    let is_known =
        |key: &Value| key["kty"] == "RSA" || matches!(key["crv"].as_str(), Some("P-256" | "P-384" | "Ed25519"));
    keys.filter(move |key| key["use"] != "enc" && is_known(key))
}

/// None if the key is not for this algorithm, or is too short.
pub fn decoding_key(jwk: &Value, algorithm: &str) -> Option<DecodingKey> {
    let member = |name: &str| Some(jwk[name].as_str()?.trim_end_matches('='));
    let bytes = |name: &str| BASE64_URL_SAFE_NO_PAD.decode(member(name)?).ok();
    match (algorithm, jwk["crv"].as_str()) {
        ("ES256", Some("P-256")) | ("ES384", Some("P-384")) => {
            DecodingKey::from_ec_components(member("x")?, member("y")?).ok()
        }
        ("EdDSA", Some("Ed25519")) if bytes("x")?.len() == 32 => DecodingKey::from_ed_components(member("x")?).ok(),
        (_, None) if algorithm.starts_with(['R', 'P']) => {
            // Some providers put a zero in front, as for a signed number.
            let modulus: Vec<_> = bytes("n")?.into_iter().skip_while(|byte| *byte == 0).collect();
            let exponent = bytes("e")?;
            (modulus.len() >= MIN_RSA_BYTES).then(|| DecodingKey::from_rsa_raw_components(&modulus, &exponent))
        }
        _ => None,
    }
}

/// A token's audiences, be they one or a list.
pub fn audiences(claims: &Value) -> &[Value] {
    claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice)
}

/// Checks what ID tokens and logout tokens have in common: that they are for one of the clients, and fresh.
pub fn check_for_client(claims: &Value, clients: &[&str], now: Millis) -> Result<(), Fault> {
    let is_ours = |client: &Value| client.as_str().is_some_and(|client| clients.contains(&client));
    let audiences = audiences(claims);
    ensure("aud", audiences.iter().any(is_ours))?;
    ensure("azp", if claims["azp"].is_null() { audiences.iter().all(is_ours) } else { is_ours(&claims["azp"]) })?;
    ensure("iat", time(claims, "iat").is_some_and(|at| (now - MAX_AGE..=now + MAX_SKEW).contains(&at)))
}

/// A claim that holds a time.
pub fn time(claims: &Value, name: &str) -> Option<Millis> {
    claims[name].as_f64().map(|seconds| (seconds as Millis).saturating_mul(SECOND))
}

/// Blames that claim unless it `holds`.
pub fn ensure(claim: &'static str, holds: bool) -> Result<(), Fault> {
    holds.then_some(()).ok_or(Fault::Claim(claim))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Node's `crypto` made these. The one that is not valid has an RSA key of 1,024 bits.
    const TOKENS: &str = include_str!("../../tests/data/tokens.json");

    #[test]
    fn each_algorithm_counts_with_its_own_key_and_payload_alone() {
        let issuer = Issuer::of(&json!({"issuer": "https://a.example"}), "https://a.example").expect("the same issuer");
        let rows: Vec<Value> = serde_json::from_str(TOKENS).expect("JSON");
        assert!(ALGORITHMS.iter().all(|name| rows.iter().any(|row| row["algorithm"] == *name)));
        for row in &rows {
            let token = row["token"].as_str().expect("a token");
            let counts = |token: &str, keys: Vec<&Value>| verify(token, &json!({"keys": keys}), &issuer).is_ok();
            assert_eq!(counts(token, vec![&row["key"]]), row["valid"], "{}", row["algorithm"]);
            let bob = json!({"iss": "https://a.example", "sub": "bob", "exp": 4_102_444_800_u64});
            let payload = token.split('.').nth(1).expect("a payload");
            assert!(!counts(
                &token.replace(payload, &BASE64_URL_SAFE_NO_PAD.encode(bob.to_string())),
                vec![&row["key"]]
            ));
            let others = rows.iter().map(|other| &other["key"]).filter(|key| **key != row["key"]);
            assert!(!counts(token, others.collect()));
        }
    }
}
