//! `[proxy]`: who may say where a request came from, and the native server's limits.

use std::net::IpAddr;

use http::HeaderName;
use ipnet::IpNet;

use super::Error;
use super::reader::{Section, header_name};
use crate::time::{Millis, SECOND};

/// The keys of `[proxy]` that a route can't set for itself.
pub struct ProxyConfig {
    trusted_proxies: Vec<IpNet>,
    pub client_ip_header: Option<HeaderName>,
    drain_timeout: Option<Millis>,
    max_pending: Option<usize>,
}

impl ProxyConfig {
    pub(super) fn read(mut section: Section) -> Result<Self, Error> {
        let trusted_proxies = section.list("trusted_proxies", "CIDRs or addresses", |text| {
            let single = || text.parse::<IpAddr>().ok().map(IpNet::from);
            text.parse().ok().or_else(single)
        })?;
        let proxy = Self {
            trusted_proxies: trusted_proxies.unwrap_or_default(),
            client_ip_header: section.text("client_ip_header", "a header name", header_name)?,
            drain_timeout: section.duration("drain_timeout", 0)?,
            max_pending: section.count("max_pending", 1..=1_000_000)?,
        };
        section.finish().map(|()| proxy)
    }

    /// Whether the address is one of `trusted_proxies`.
    pub fn trusts(&self, address: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|net| net.contains(&address.to_canonical()))
    }

    /// How long requests may take to finish once the server has been told to stop.
    pub fn drain_timeout(&self) -> Millis {
        self.drain_timeout.unwrap_or(30 * SECOND)
    }

    /// How many requests may wait for one origin's response.
    pub fn max_pending(&self) -> usize {
        self.max_pending.unwrap_or(1024)
    }

    /// Naming the header with no list of proxies says that the hosting platform itself sets it.
    pub fn platform_names_client(&self) -> bool {
        self.client_ip_header.is_some() && self.trusted_proxies.is_empty()
    }

    pub(super) fn server_setting(&self) -> Option<&'static str> {
        self.drain_timeout.map(|_| "proxy.drain_timeout").or(self.max_pending.map(|_| "proxy.max_pending"))
    }
}
