//! The variables `encryption_key` and `client_secrets`.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, XNonce};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::config::{self, Config, Variables};

const NONCE_BYTES: usize = 24;

/// The keys of `encryption_key`. The first encrypts, and any decrypts, so that they can be rotated.
pub struct Keyring(Vec<XChaCha20Poly1305>);

impl Keyring {
    pub fn of(variables: &Variables) -> Result<Self, config::Error> {
        let key = |text: &str| {
            XChaCha20Poly1305::new_from_slice(&hex::decode(text).ok().or(BASE64_STANDARD.decode(text).ok())?).ok()
        };
        let texts =
            variables.encryption_key.split(|c: char| c.is_whitespace() || c == ',').filter(|text| !text.is_empty());
        let keys = texts.map(key).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty());
        keys.map(Self)
            .ok_or_else(|| config::variable("encryption_key", "32 random bytes in Base64 or hex, one key a line"))
    }

    /// One key, from a random text.
    pub fn derived_from(secret: &str) -> Self {
        Self(vec![XChaCha20Poly1305::new(&Sha256::digest(secret))])
    }

    /// Text that only [`Self::open`] with the same `purpose` can read, and that nobody can alter.
    pub fn seal(&self, purpose: &str, value: &impl Serialize) -> String {
        let random = [(); 2].map(|()| uuid::Uuid::new_v4().into_bytes()).concat();
        let nonce = XNonce::from_iter(random.into_iter().take(NONCE_BYTES));
        let plain = serde_json::to_vec(value).unwrap_or_default();
        let sealed =
            self.0.first().and_then(|key| key.encrypt(&nonce, Payload { msg: &plain, aad: purpose.as_bytes() }).ok());
        BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed.unwrap_or_default()].concat())
    }

    pub fn open<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let open = |key: &XChaCha20Poly1305| {
            key.decrypt(&XNonce::from(*nonce), Payload { msg: sealed, aad: purpose.as_bytes() }).ok()
        };
        serde_json::from_slice(&self.0.iter().find_map(open)?).ok()
    }
}

fn lines(variables: &Variables) -> impl Iterator<Item = Option<(&str, &str)>> {
    let lines = variables.client_secrets.lines().filter(|line| !line.trim().is_empty());
    lines.map(|line| line.split_once('=').map(|(name, secret)| (name.trim(), secret.trim())))
}

/// The provider's secrets, in the order in which they are tried. A public client has none.
pub fn client_secrets<'a>(variables: &'a Variables, provider: &'a str) -> impl Iterator<Item = &'a str> {
    lines(variables).flatten().filter(move |(name, _)| *name == provider).map(|(_, secret)| secret)
}

/// Checks both, if there is a provider. A `[[bearer]]` needs no key, but uses one that is set.
pub fn check_variables(config: &Config) -> Result<(), config::Error> {
    if config.providers.is_empty() {
        let uses_key = !config.bearers.is_empty() && !config.variables.encryption_key.is_empty();
        return if uses_key { Keyring::of(&config.variables).map(drop) } else { Ok(()) };
    }
    Keyring::of(&config.variables)?;
    match lines(&config.variables).all(|line| line.is_some_and(|(name, _)| config.provider(name).is_some())) {
        true => Ok(()),
        false => Err(config::variable(
            "client_secrets",
            "lines of the form name=secret, each with the name of a [[provider]]",
        )),
    }
}
