//! A browser's half of Device Bound Session Credentials, with a key of its own. tests/browser has the real Chromium.

use std::sync::atomic::{AtomicU32, Ordering};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{Signature, SigningKey};
use serde_json::{Value, json};

use crate::{Browser, Message, Request};

pub struct Device {
    key: SigningKey,
    /// What the edge calls the binding, once there is one.
    pub identifier: String,
}

impl Default for Device {
    fn default() -> Self {
        static KEYS: AtomicU32 = AtomicU32::new(1);
        let scalar = KEYS.fetch_add(1, Ordering::Relaxed).to_be_bytes().repeat(8);
        Self { key: SigningKey::from_slice(&scalar).unwrap(), identifier: String::new() }
    }
}

impl Device {
    /// Takes up the offer in the answer to a login.
    #[track_caller]
    pub fn bind(browser: &mut Browser, login: &Message) -> Self {
        let mut device = Self::default();
        device.register(browser, login);
        device
    }

    /// As [`Self::bind`], and gives the edge's answer.
    #[track_caller]
    pub fn register(&mut self, browser: &mut Browser, login: &Message) -> Message {
        let answer = browser.send(self.registration(login)).ok();
        self.identifier = answer.json()["session_identifier"].as_str().unwrap().into();
        answer
    }

    /// The challenge in the answer to a login.
    #[track_caller]
    pub fn offered_challenge(login: &Message) -> &str {
        let offer = login.header("secure-session-registration").unwrap_or_else(|| panic!("no offer: {login:?}"));
        let start = r#"(ES256 RS256);path="/.edge-session/device/register";challenge=""#;
        offer.strip_prefix(start).unwrap().trim_end_matches('"')
    }

    #[track_caller]
    pub fn registration(&self, login: &Message) -> Request {
        Self::registration_with(&self.proof(json!({"jwk": self.jwk()}), Self::offered_challenge(login)))
    }

    pub fn registration_with(proof: &str) -> Request {
        Request::post("/.edge-session/device/register").header("secure-session-response", proof)
    }

    /// The first request of a renewal, which has no proof.
    pub fn question(&self) -> Request {
        Request::post("/.edge-session/device/refresh").header("sec-secure-session-id", &self.identifier)
    }

    #[track_caller]
    pub fn fetch_challenge(&self, browser: &mut Browser) -> String {
        let refusal = browser.send(self.question());
        refusal.problem(403, "bad-proof");
        let challenge = refusal.header("secure-session-challenge").unwrap();
        challenge.strip_suffix(&format!("\";id=\"{}\"", self.identifier)).unwrap()[1..].to_owned()
    }

    /// The second request of a renewal.
    pub fn answer(&self, challenge: &str) -> Request {
        self.question().header("secure-session-response", self.proof(json!({}), challenge))
    }

    #[track_caller]
    pub fn renew(&self, browser: &mut Browser) {
        let challenge = self.fetch_challenge(browser);
        assert_eq!(browser.send(self.answer(&challenge)).ok().json()["session_identifier"], self.identifier);
    }

    /// A proof with these members over the usual ones of its header.
    pub fn proof(&self, mut header: Value, challenge: &str) -> String {
        for (name, usual) in [("typ", "dbsc+jwt"), ("alg", "ES256")] {
            header.as_object_mut().unwrap().entry(name).or_insert(usual.into());
        }
        let signed = [header, json!({"jti": challenge})].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature: Signature = self.key.sign(signed.as_bytes());
        format!("{signed}.{}", BASE64.encode(signature.to_bytes()))
    }

    pub fn jwk(&self) -> Value {
        let point = self.key.verifying_key().to_sec1_point(false);
        let (x, y) = point.as_bytes()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)})
    }
}

impl Browser {
    /// The name of its one short cookie.
    #[track_caller]
    pub fn short_cookie(&self) -> String {
        let names: Vec<_> = self.cookies.keys().filter(|name| name.starts_with("SESSION.bound.")).collect();
        assert_eq!(names.len(), 1, "{names:?}");
        names[0].clone()
    }

    /// Its cookies as they are once the short one has run out.
    pub fn ten_minutes_later(&self) -> Self {
        let mut later = self.clone();
        later.cookies.retain(|name, _| !name.starts_with("SESSION.bound."));
        later
    }
}
