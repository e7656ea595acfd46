//! What a gateway asks the edge's check.

use crate::Request;

pub const GATEWAY_TOKEN: &str = "the-gateways-s3cret-token";

/// Asks about a request that 192.0.2.7 has sent to `https://a.example`.
pub fn gateway_question(dialect: &str, token: &str, method: &str, target: &str) -> Request {
    let told = [("method", method), ("uri", target), ("host", "a.example"), ("proto", "https"), ("for", "192.0.2.7")];
    let request = Request::get(&format!("/.edge-session/check/{dialect}")).header("edge-session-gateway", token);
    told.iter().fold(request, |request, (name, value)| request.header(&format!("x-forwarded-{name}"), value))
}
