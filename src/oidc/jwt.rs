//! Checks a provider's signed tokens: ID tokens and logout tokens.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use p256::ecdsa::signature::Verifier;
use p256::ecdsa::{Signature, VerifyingKey};
use rsa::{BigUint, Pkcs1v15Sign, Pss, RsaPublicKey};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::time::{MINUTE, Millis, SECOND};

/// No other is believed: not `none`, and none that a client's secret could make.
pub const ALGORITHMS: [&str; 3] = ["RS256", "PS256", "ES256"];
/// How far the provider's clock may be from ours.
pub const MAX_SKEW: Millis = MINUTE;
/// A token is used as soon as it is made.
pub const MAX_AGE: Millis = 10 * MINUTE;
const MIN_RSA_BITS: usize = 2048;
/// So that a token with no `kid` costs a bounded time.
const MAX_KEYS_TRIED: usize = 8;

/// What is wrong with a token.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("it is not a JWT signed with RS256, PS256 or ES256")]
    Form,
    #[error("none of the provider's keys has signed it")]
    Signature,
    #[error("its claim {0} is missing or wrong")]
    Claim(&'static str),
}

/// The claims of a token that one of the keys in this JWKS has signed.
pub fn verify(token: &str, jwks: &Value) -> Result<Value, Fault> {
    let (signed, signature) = token.rsplit_once('.').ok_or(Fault::Form)?;
    let (header, claims) = signed.split_once('.').ok_or(Fault::Form)?;
    let object = |part| serde_json::from_slice(&decode(part)?).ok().filter(Value::is_object);
    let ((header, claims), signature) = object(header).zip(object(claims)).zip(decode(signature)).ok_or(Fault::Form)?;
    let algorithm = header["alg"]
        .as_str()
        .filter(|name| ALGORITHMS.contains(name) && header["crit"].is_null())
        .ok_or(Fault::Form)?;

    let agrees = |one: &Value, other: &Value| one.is_null() || other.is_null() || one == other;
    let fits = |key: &&Value| agrees(&key["kid"], &header["kid"]) && agrees(&key["alg"], &header["alg"]);
    let mut keys = signing_keys(jwks).filter(fits).take(MAX_KEYS_TRIED);
    keys.find_map(|key| has_signed(key, algorithm, signed.as_bytes(), &signature))
        .map(|()| claims)
        .ok_or(Fault::Signature)
}

/// The keys of a JWKS that are for signatures, and of a kind that [`verify`] knows.
pub fn signing_keys(jwks: &Value) -> impl Iterator<Item = &Value> {
    let keys = jwks["keys"].as_array().into_iter().flatten();
    keys.filter(|key| key["use"] != "enc" && (key["kty"] == "RSA" || key["crv"] == "P-256"))
}

fn has_signed(key: &Value, algorithm: &str, message: &[u8], signature: &[u8]) -> Option<()> {
    let member = |name: &str| decode(key[name].as_str()?);
    if algorithm == "ES256" {
        let key = VerifyingKey::from_sec1_bytes(&[vec![4], member("x")?, member("y")?].concat()).ok()?;
        return key.verify(message, &Signature::from_slice(signature).ok()?).ok();
    }
    let modulus = Some(BigUint::from_bytes_be(&member("n")?)).filter(|modulus| modulus.bits() >= MIN_RSA_BITS)?;
    let key = RsaPublicKey::new(modulus, BigUint::from_bytes_be(&member("e")?)).ok()?;
    let digest = Sha256::digest(message);
    match algorithm {
        "RS256" => key.verify(Pkcs1v15Sign::new::<Sha256>(), &digest, signature).ok(),
        _ => key.verify(Pss::new::<Sha256>(), &digest, signature).ok(),
    }
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

/// Checks what both kinds of token have: that it is from the issuer, for one of the clients, and fresh.
pub fn check_claims(claims: &Value, issuer: &str, clients: &[&str], now: Millis) -> Result<(), Fault> {
    let is_ours = |client: &Value| client.as_str().is_some_and(|client| clients.contains(&client));
    let time = |name: &str| claims[name].as_f64().map(|seconds| (seconds as Millis).saturating_mul(SECOND));
    let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    ensure("iss", claims["iss"] == issuer)?;
    ensure("aud", audiences.iter().any(is_ours))?;
    ensure("azp", if claims["azp"].is_null() { audiences.iter().all(is_ours) } else { is_ours(&claims["azp"]) })?;
    ensure("iat", time("iat").is_some_and(|at| (now - MAX_AGE..=now + MAX_SKEW).contains(&at)))?;
    ensure("exp", time("exp").is_some_and(|at| at > now - MAX_SKEW))?;
    ensure("nbf", time("nbf").is_none_or(|at| at <= now + MAX_SKEW))
}

/// Blames that claim unless it `holds`.
pub fn ensure(claim: &'static str, holds: bool) -> Result<(), Fault> {
    holds.then_some(()).ok_or(Fault::Claim(claim))
}
