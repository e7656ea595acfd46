//! Who the client is and which address it used. Forwarded headers count only from a trusted proxy.

use std::net::{IpAddr, SocketAddr};

use http::header::{HOST, USER_AGENT};
use http::uri::Authority;
use serde_json::json;

use crate::config::ProxyConfig;
use crate::header::{Headers, is_like, starts_like};
use crate::message::Head;
use crate::problem::{Kind, Problem};

const MAX_USER_AGENT_CHARS: usize = 200;

/// Headers that servers, frameworks and their plug-ins take for a proxy's word on the client's
/// address, host, scheme, path prefix, certificate or name.
const CLAIMS: [&str; 36] = [
    "cf-connecting-ip",
    "cf-connecting-ipv6",
    "cf-ipcountry",
    "cf-pseudo-ipv4",
    "cf-visitor",
    "client-ip",
    "do-connecting-ip",
    "fastly-client-ip",
    "fastly-ssl",
    "fly-client-ip",
    "forwarded-for",
    "front-end-https",
    "proxy-client-ip",
    "script-name",
    "true-client-ip",
    "wl-proxy-client-ip",
    "x-appengine-remote-addr",
    "x-appengine-user-ip",
    "x-arr-clientcert",
    "x-arr-ssl",
    "x-azure-clientip",
    "x-azure-socketip",
    "x-client-cert",
    "x-client-ip",
    "x-cluster-client-ip",
    "x-envoy-external-address",
    "x-host",
    "x-http-host-override",
    "x-nf-client-connection-ip",
    "x-original-host",
    "x-originating-ip",
    "x-proxyuser-ip",
    "x-real-ip",
    "x-scheme",
    "x-script-name",
    "x-url-scheme",
];
const CLAIM_PREFIXES: [&str; 12] = [
    "client-cert",
    "cloudfront-forwarded-",
    "cloudfront-viewer-",
    "remote-",
    "ssl-client-",
    "x-auth-request-",
    "x-forwarded",
    "x-original-forwarded-",
    "x-remote-",
    "x-ssl-",
    "x-vercel-forwarded-",
    "x-webauth-",
];

/// What the host knows of the connection that a request came on.
#[derive(Clone, Copy)]
pub struct Connection {
    /// None where the host does not tell it.
    pub peer: Option<IpAddr>,
    pub https: bool,
}

/// The client, as far as the edge can vouch for it.
#[derive(Clone)]
pub struct Client {
    pub peer: Option<IpAddr>,
    pub peer_is_trusted: bool,
    pub address: Option<IpAddr>,
    pub https: bool,
    /// The host and port that the browser asked for.
    pub authority: Authority,
}

/// Whether an origin might believe this header about who or where the client is.
pub fn is_claim(name: &str) -> bool {
    CLAIMS.iter().any(|claim| is_like(name, claim)) || CLAIM_PREFIXES.iter().any(|prefix| starts_like(name, prefix))
}

impl Client {
    /// Refuses a request that names no valid host, or several.
    pub fn of(request: &Head, connection: Connection, config: &ProxyConfig) -> Result<Self, Problem> {
        let headers = &request.headers;
        let peer = connection.peer.map(|peer| peer.to_canonical());
        let peer_is_trusted = peer.is_some_and(|peer| config.trusts(peer));

        // Each proxy adds to the end of these lists, so what the client wrote itself is at their start.
        let told = |name| if peer_is_trusted { headers.items(name).collect() } else { Vec::new() };
        let mut client = peer;
        let mut proxies = 0;
        for hop in told("x-forwarded-for").into_iter().rev().map_while(address) {
            client = Some(hop);
            proxies += 1;
            if !config.trusts(hop) {
                break;
            }
        }
        let outermost = |name| told(name).into_iter().rev().take(proxies.max(1)).next_back();

        let named = match &config.client_ip_header {
            Some(name) if peer_is_trusted || config.platform_names_client() => {
                headers.items(name).last().and_then(address)
            }
            _ => None,
        };
        let scheme = outermost("x-forwarded-proto");
        let https = scheme.map_or(connection.https, is_secure);

        let asked = || request.uri.authority().map(Authority::as_str).or(headers.text(HOST));
        let host = outermost("x-forwarded-host").or_else(asked).and_then(authority);
        let host = match host {
            Some(host) if headers.lines(HOST).count() <= 1 => host,
            _ => return Err(Kind::BadRequest.because("the request must name one valid host")),
        };
        // A proxy that ends TLS often tells its port and not its scheme, so neither usual port is added.
        let port = outermost("x-forwarded-port").filter(|port| host.port().is_none() && !["80", "443"].contains(port));
        let with_port = port.and_then(|port| authority(&format!("{host}:{port}")));
        Ok(Self { peer, peer_is_trusted, address: named.or(client), https, authority: with_port.unwrap_or(host) })
    }

    /// `http` or `https`.
    pub fn scheme(&self) -> &'static str {
        if self.https { "https" } else { "http" }
    }

    /// The address that the browser sees.
    pub fn base_url(&self) -> String {
        [self.scheme(), "://", self.authority.as_str()].concat()
    }

    /// Whether the browser is on the edge's own machine, where it may do without HTTPS.
    pub fn is_local(&self) -> bool {
        let host = self.authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// Whether the browser has HTTPS by anyone's word. That needs no trust, since it can only make a cookie `Secure`.
    pub fn may_have_tls(&self, request: &Head) -> bool {
        self.https || request.headers.items("x-forwarded-proto").any(is_secure)
    }

    /// What a user's list of sessions shows of the device.
    pub fn describe(&self, request: &Head) -> String {
        let agent = request.headers.text(USER_AGENT);
        let agent = agent.map(|agent| agent.chars().take(MAX_USER_AGENT_CHARS).collect::<String>());
        json!({"address": self.address.map(|ip| ip.to_string()), "user_agent": agent}).to_string()
    }
}

/// Whether a proxy means TLS by this scheme.
pub fn is_secure(scheme: &str) -> bool {
    ["https", "wss"].iter().any(|secure| scheme.eq_ignore_ascii_case(secure))
}

pub fn address(text: &str) -> Option<IpAddr> {
    let with_port = text.parse().ok().map(|socket: SocketAddr| socket.ip());
    Some(with_port.or_else(|| text.parse().ok())?.to_canonical())
}

/// A host with a port or none. URIs allow more, such as a comma, which would split `X-Forwarded-Host`.
fn authority(text: &str) -> Option<Authority> {
    if !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~:[]".contains(&byte)) {
        return None;
    }
    let parsed: Authority = text.parse().ok()?;
    (!parsed.host().is_empty() && (parsed.host() == text || parsed.port().is_some())).then_some(parsed)
}
