//! The context as a short-lived ES256 JWT, and the public keys that check it.
//!
//! `signing_key` holds one or more P-256 keys in PEM. The first signs and all are published, which
//! is how keys are rotated.

use std::cell::RefCell;
use std::rc::Rc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use p256::SecretKey;
use p256::ecdsa::signature::Signer as _;
use p256::ecdsa::{Signature, SigningKey};
use p256::pkcs8::DecodePrivateKey;
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::config::{self, Error};
use crate::time::{Millis, SECOND};

const VALID_SECONDS: i64 = 60;
const SIGNATURE_CHARS: usize = 86;

/// What a token says beside the context.
#[derive(Clone, Serialize)]
pub struct Claims {
    iss: &'static str,
    /// A list for an origin with several instances.
    aud: Value,
    iat: i64,
    exp: i64,
}

impl Claims {
    pub fn new(audience: Value, now: Millis) -> Self {
        Self { iss: "edge-session", aud: audience, iat: now / SECOND, exp: now / SECOND + VALID_SECONDS }
    }
}

pub struct Signer {
    key: SigningKey,
    /// Encoded, with its dot.
    header: String,
    /// The latest claims and their token. Within a second, all strangers' requests to an origin have the same.
    latest: RefCell<(String, String)>,
}

impl Signer {
    /// None if there is no key. Each of a gateway's checks asks for one, so a thread keeps the last that it made.
    pub fn new(pem: &str) -> Result<Option<Rc<Self>>, Error> {
        thread_local!(static KEPT: RefCell<(String, Option<Rc<Signer>>)> = RefCell::default());
        KEPT.with_borrow_mut(|(kept_pem, signer)| {
            if kept_pem != pem {
                *signer = keys(pem).next().transpose()?.map(|key| {
                    let header = json!({"alg": "ES256", "typ": "JWT", "kid": jwk(&key)["kid"]});
                    Rc::new(Self { key, header: BASE64.encode(header.to_string()) + ".", latest: RefCell::default() })
                });
                pem.clone_into(kept_pem);
            }
            Ok(signer.clone())
        })
    }

    /// How long the claims may be for a token of at most `budget` bytes.
    pub fn room_for_claims(&self, budget: usize) -> usize {
        budget.saturating_sub(self.header.len() + 1 + SIGNATURE_CHARS) / 4 * 3
    }

    pub fn sign(&self, claims: String) -> String {
        let mut latest = self.latest.borrow_mut();
        if latest.0 != claims {
            let signed = self.header.clone() + &BASE64.encode(&claims);
            let signature: Signature = self.key.sign(signed.as_bytes());
            *latest = (claims, signed + "." + &BASE64.encode(signature.to_bytes()));
        }
        latest.1.clone()
    }
}

pub fn jwks(pem: &str) -> Result<Value, Error> {
    let keys = keys(pem).map(|key| Ok(jwk(&key?)));
    Ok(json!({"keys": keys.collect::<Result<Vec<_>, Error>>()?}))
}

fn keys(pem: &str) -> impl Iterator<Item = Result<SigningKey, Error>> {
    let starts = pem.match_indices("-----BEGIN").map(|(at, _)| at).filter(|at| *at > 0);
    let cuts: Vec<_> = [0].into_iter().chain(starts).chain([pem.len()]).collect();
    let blocks: Vec<_> = cuts.windows(2).map(|cut| pem[cut[0]..cut[1]].trim()).collect();
    // `openssl ecparam -genkey` writes the curve's name in a block of its own.
    let blocks = blocks.into_iter().filter(|block| !block.is_empty() && !block.contains("EC PARAMETERS"));
    blocks.map(|block| {
        let key = SecretKey::from_pkcs8_pem(block).ok().or_else(|| SecretKey::from_sec1_pem(block).ok());
        key.map(SigningKey::from).ok_or_else(|| config::variable("signing_key", "P-256 private keys in PEM"))
    })
}

fn jwk(key: &SigningKey) -> Value {
    let point = key.verifying_key().to_sec1_point(false);
    let [x, y] = [point.x(), point.y()].map(|part| part.map(|bytes| BASE64.encode(bytes)));
    // The members in the order in which RFC 7638 hashes them for a key's id.
    let mut jwk = json!({"crv": "P-256", "kty": "EC", "x": x, "y": y});
    jwk["kid"] = BASE64.encode(Sha256::digest(jwk.to_string())).into();
    jwk["alg"] = "ES256".into();
    jwk["use"] = "sig".into();
    jwk
}
