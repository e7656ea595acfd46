//! The session and its rules, as pure functions of state, update and time.
//!
//! A [`Session`] is the hash as loaded. A change is made on a copy, which remembers the fields
//! that were put, and only those are ever written.

pub mod attribute;
pub mod binding;
pub mod decision;
pub mod edit;
pub mod encoding;
pub mod grant;
mod id;
mod identity;
mod lifetime;
mod previous;
pub mod recheck;
pub mod revocation;
pub mod update;
pub mod vault;

use std::collections::BTreeSet;

use serde_json::Value;
use twox_hash::XxHash64;

use self::attribute::{ACCESSED, CREATED, DIGEST, Fields, HANDLE, INTERVAL, REMEMBER};
use self::decision::Refusal;
use self::encoding::Encodings;
pub use self::id::{Handle, SessionId};
pub use self::identity::Identity;
pub use self::lifetime::Reason;
use crate::codec::Encoding;
use crate::config::{Config, StoreConfig, Topology};
use crate::time::{Millis, SECOND};

/// Browsers keep no cookie for longer than 400 days.
pub const LONGEST_COOKIE_SECONDS: i64 = 400 * 24 * 60 * 60;
/// The year 9999. With times in this range no sum overflows.
const LATEST_TIME: Millis = 253_402_300_800_000;

/// A hash whose times are in none of the three encodings. It is no session, but it can be ended.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("a session in Redis is damaged, or in an encoding that the edge does not know, and counts as none")]
pub struct Unreadable;

/// One of Spring Session's hashes.
#[derive(Clone)]
pub struct Session {
    pub id: SessionId,
    pub handle: Handle,
    /// Whether the hash holds the handle, which it does once the edge has seen the session.
    pub is_adopted: bool,
    pub created: Millis,
    pub accessed: Millis,
    /// The idle limit in seconds. Zero is Spring's logout, and a negative one is no limit.
    pub interval: i32,
    pub identity: Identity,
    /// This is the state that an old id still sees after a kept cookie changed it. It is never written to.
    pub is_copy: bool,
    /// It may be older than the request that loaded it, so an update loads it again.
    pub is_from_replica: bool,
    fields: Fields,
    changed: BTreeSet<String>,
    encodings: Encodings,
    is_on_cluster: bool,
}

impl Session {
    /// An empty session in the configured encoding, with every field still to be written.
    pub fn new(id: SessionId, now: Millis, config: &Config) -> Self {
        let encodings = Encodings::detect(&Fields::new(), config.store.encoding);
        let mut session = Self::bare(id, (now, now, 0), Fields::new(), encodings, &config.store);
        session.put(CREATED, Some(session.encoding().long(now)));
        session.put(ACCESSED, Some(session.encoding().long(now)));
        session.set_idle_limit(config.session.idle_timeout);
        session.adopt();
        session
    }

    fn bare(
        id: SessionId,
        times: (Millis, Millis, i32),
        fields: Fields,
        encodings: Encodings,
        store: &StoreConfig,
    ) -> Self {
        let is_on_cluster = store.topology == Topology::Cluster;
        let (created, accessed, interval) = times;
        let stored = fields.get(HANDLE).and_then(|bytes| Handle::parse(&encoding::read_string(bytes)?));
        Self {
            is_adopted: stored.is_some(),
            handle: stored.unwrap_or_else(|| Handle::derive(&id, created, None, is_on_cluster)),
            id,
            created,
            accessed,
            interval,
            identity: Identity::default(),
            is_copy: false,
            is_from_replica: false,
            fields,
            changed: BTreeSet::new(),
            encodings,
            is_on_cluster,
        }
    }

    /// A hash that lacks one of Spring's three fixed fields is no session.
    pub fn read(id: SessionId, fields: Fields, store: &StoreConfig) -> Result<Option<Self>, Unreadable> {
        let fixed = [CREATED, ACCESSED, INTERVAL].map(|f| fields.get(f).filter(|v| !v.is_empty()));
        let [Some(created), Some(accessed), Some(interval)] = fixed else {
            return Ok(None);
        };
        let encodings = Encodings::detect(&fields, store.encoding);
        let number = |bytes: &[u8]| encodings.of(bytes).read_integer(bytes).ok_or(Unreadable);
        let time = |bytes| number(bytes).ok().filter(|time| (0..LATEST_TIME).contains(time)).ok_or(Unreadable);
        let times = (time(created)?, time(accessed)?, number(interval)?.try_into().map_err(|_| Unreadable)?);
        let mut session = Self::bare(id, times, fields, encodings, store);
        session.identity = Identity::read(&session, store);
        Ok(Some(session))
    }

    /// The encoding in which this session is written, whatever the setting says.
    pub fn encoding(&self) -> Encoding {
        self.encodings.own
    }

    /// The encoding of one of its values.
    pub fn encoding_of(&self, stored: &[u8]) -> Encoding {
        self.encodings.of(stored)
    }

    /// The whole hash.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// A field's value. Spring writes a removed attribute as an empty value, which counts as none.
    pub fn bytes(&self, field: &str) -> Option<&[u8]> {
        self.fields.get(field).map(Vec::as_slice).filter(|bytes| !bytes.is_empty())
    }

    /// A field that holds a `String`.
    pub fn text(&self, field: &str) -> Option<String> {
        encoding::read_string(self.bytes(field)?)
    }

    /// The fields that were put, with None for those that were removed.
    pub fn changes(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        self.changed.iter().map(|field| (field.as_str(), self.bytes(field)))
    }

    /// Sets a field, or with None removes it.
    pub fn put(&mut self, field: &str, value: Option<Vec<u8>>) {
        self.changed.insert(field.to_owned());
        match value {
            Some(bytes) => self.fields.insert(field.to_owned(), bytes),
            None => self.fields.remove(field),
        };
    }

    /// Sets an application's attribute, keeping the Java types of the value that is there.
    fn set_attribute(&mut self, name: &str, value: &Value) -> Result<(), Refusal> {
        let field = attribute::field(name);
        let stored = self.bytes(&field).unwrap_or_default();
        let bytes = self.encoding_of(stored).replace(stored, value);
        self.put(&field, Some(bytes.map_err(|cause| Refusal::Attribute { name: name.to_owned(), cause })?));
        Ok(())
    }

    /// Sets a field to a `String`.
    pub fn put_text(&mut self, field: &str, text: &str) {
        self.put(field, Some(self.encoding().string(text)));
    }

    /// This session as it is once its changes are in Redis.
    pub fn stored(mut self) -> Self {
        self.changed.clear();
        self
    }

    /// Sets how long the session may go unused.
    pub fn set_idle_limit(&mut self, limit: Millis) {
        self.interval = (limit / SECOND).try_into().unwrap_or(i32::MAX);
        self.put(INTERVAL, Some(self.encoding().int(self.interval)));
    }

    /// The `Max-Age` of the id's cookie, if it is to outlive the browser.
    pub fn cookie_lifetime(&self) -> Option<i64> {
        self.remembered_for().or(self.ordinary_idle_limit().map(|_| LONGEST_COOKIE_SECONDS))
    }

    /// The `Max-Age` that a "remember me" asked for.
    pub fn remembered_for(&self) -> Option<i64> {
        self.text(REMEMBER)?.parse().ok()
    }

    /// Makes the id outlive the browser.
    pub fn remember_for(&mut self, seconds: i64) {
        self.put_text(REMEMBER, &seconds.to_string());
    }

    /// Whether the ledger has heard of this session and of its present login.
    pub fn is_tracked(&self) -> bool {
        self.is_adopted && self.login_is_stamped()
    }

    /// Whether Spring made it, as far as the hash tells.
    pub fn is_springs(&self) -> bool {
        !self.is_adopted || self.bytes(attribute::LAYOUTS).is_some()
    }

    /// Writes the handle into the hash, so that it survives a change of id.
    pub fn adopt(&mut self) {
        self.put(HANDLE, Some(self.encoding().string(self.handle.as_str())));
        self.is_adopted = true;
    }

    /// For a session whose handle has had its ending event.
    pub fn renew_handle(&mut self) {
        self.handle = Handle::derive(&self.id, self.created, Some(&self.handle), self.is_on_cluster);
        self.adopt();
    }

    /// A separate session with this one's content.
    pub fn fork(&self, id: SessionId) -> Self {
        let mut fork = Self { id, is_copy: false, ..self.clone() };
        fork.forget_previous_id();
        fork.changed.extend(fork.fields.keys().cloned());
        fork.renew_handle();
        fork
    }

    /// A checksum of all that the ledger copies. When it differs from the stored one, someone
    /// else has written. It is a sum, so that a change can move it without healing a mismatch.
    pub fn digest(&self) -> u64 {
        let pair = |(name, value): (&str, &[u8])| XxHash64::oneshot(XxHash64::oneshot(0, name.as_bytes()), value);
        let own = pair((self.id.reveal(), &self.interval.to_be_bytes()));
        attribute::data(&self.fields).map(pair).fold(own, u64::wrapping_add)
    }

    /// The checksum as the edge last wrote it.
    pub fn stored_digest(&self) -> u64 {
        self.text(DIGEST).and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    /// Records the checksum of what the ledger now has.
    pub fn set_digest(&mut self, digest: u64) {
        self.put_text(DIGEST, &digest.to_string());
    }
}
