//! `[store]`: where sessions are kept, and in which of Spring's forms.

use super::reader::{Section, non_empty};
use super::{Error, Layout, RedisUrl, ensure};
use crate::codec::Encoding;
use crate::time::{MINUTE, Millis, SECOND};

pub const LAYOUTS: [(&str, Layout); 5] = [
    ("indexed", Layout::Indexed),
    ("plain", Layout::Plain),
    ("indexed-sorted", Layout::IndexedSorted),
    ("reactive", Layout::Reactive),
    ("reactive-indexed", Layout::ReactiveIndexed),
];

pub const ENCODINGS: [(&str, Encoding); 3] =
    [("jdk", Encoding::Jdk), ("json", Encoding::Json), ("json-typed", Encoding::JsonTyped)];

#[derive(Clone, Copy, PartialEq)]
pub enum Topology {
    Single,
    Cluster,
    Sentinel,
}

#[derive(Clone)]
pub struct StoreConfig {
    pub url: RedisUrl,
    /// A replica near this edge.
    pub read_url: Option<RedisUrl>,
    /// How far the replica may be behind and still be read.
    pub max_staleness: Millis,
    pub topology: Topology,
    /// The sentinels, or more nodes from which to learn a cluster.
    pub nodes: Vec<RedisUrl>,
    /// A cluster's nodes are reached at `redis_url`'s host, each on its own port.
    pub keep_host: bool,
    pub sentinel_master: String,
    pub namespace: String,
    pub layout: Layout,
    /// The settings name the layout, which is the operator's word that any Spring app uses it too.
    pub layout_is_stated: bool,
    /// For new sessions. Others keep the encoding that they have.
    pub encoding: Encoding,
    pub writes_security_context: bool,
    pub principal_field: Option<String>,
    /// A login in Spring's security context counts only when it has all of these.
    pub required_authorities: Vec<String>,
    pub timeout: Millis,
    pub anonymous_on_error: bool,
    /// How long an ended session's hash stays for Spring's listeners.
    pub linger: Millis,
}

impl StoreConfig {
    pub(super) fn read(mut section: Section, url: RedisUrl, read_url: Option<RedisUrl>) -> Result<Self, Error> {
        let namespace = section.text("namespace", "a key prefix, with braces only round one hash tag", |text| {
            let has_one_tag = text.matches(['{', '}']).eq(["{", "}"]) && !text.contains("{}");
            non_empty(text).filter(|text| has_one_tag || !text.contains(['{', '}']))
        })?;
        let topologies =
            [("single", Topology::Single), ("cluster", Topology::Cluster), ("sentinel", Topology::Sentinel)];
        let identities = [("principal-name", false), ("security-context", true)];
        let nodes = section.list("nodes", RedisUrl::FORM, RedisUrl::parse)?;
        let master = section.text("sentinel_master", "the master's name", non_empty)?;
        let required = section.list("required_authorities", "authorities", non_empty)?;
        let layout = section.choice("layout", &LAYOUTS)?;
        let store = Self {
            url,
            read_url,
            max_staleness: section.duration("max_staleness", SECOND / 10)?.unwrap_or(2 * SECOND),
            topology: section.choice("topology", &topologies)?,
            nodes: nodes.unwrap_or_default(),
            keep_host: section.flag("keep_host")?.unwrap_or(false),
            sentinel_master: master.unwrap_or_default(),
            namespace: namespace.unwrap_or_else(|| "spring:session".to_owned()),
            layout_is_stated: section.given().contains("layout"),
            layout,
            encoding: section.choice("encoding", &ENCODINGS)?,
            writes_security_context: section.choice("identity", &identities)?,
            principal_field: section.text("principal_field", "a field name", non_empty)?,
            required_authorities: required.unwrap_or_default(),
            timeout: section.duration("timeout", 1)?.unwrap_or(SECOND),
            anonymous_on_error: section.choice("on_error", &[("reject", false), ("anonymous", true)])?,
            linger: section.duration("linger", SECOND)?.unwrap_or(5 * MINUTE),
        };
        section.finish()?;
        ensure(
            !(store.writes_security_context && store.encoding == Encoding::Json),
            r#"store.identity = "security-context" needs store.encoding = "jdk" or "json-typed": Spring can't read a security context without type hints"#,
        )?;
        let described = !store.nodes.is_empty() && !store.sentinel_master.is_empty();
        ensure(
            described == (store.topology == Topology::Sentinel),
            r#"store.topology = "sentinel", store.sentinel_master and store.nodes (the sentinels) go together"#,
        )?;
        ensure(
            store.topology != Topology::Cluster || store.url.database == 0,
            r#"store.topology = "cluster" needs database 0 in redis_url"#,
        )?;
        if let Some(replica) = &store.read_url {
            ensure(
                store.topology != Topology::Cluster,
                r#"redis_read_url does not work with store.topology = "cluster""#,
            )?;
            ensure(replica.database == store.url.database, "redis_read_url must name the same database as redis_url")?;
        }
        Ok(store)
    }
}
