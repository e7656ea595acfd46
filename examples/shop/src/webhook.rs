//! The edge's events, signed as Standard Webhooks. A session's end puts its stock back.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, Mac};
use serde::Deserialize;
use sha2::Sha256;

use crate::Shared;
use crate::failure::Failure;
use crate::time::{self, SECOND};

/// A message older than this may be a replay.
const TOLERANCE_SECONDS: u64 = 300;

#[derive(Deserialize)]
struct Event {
    r#type: String,
    reason: Option<String>,
    handle: String,
}

/// An event may come twice, which `release` allows for.
pub async fn receive(State(shop): State<Shared>, headers: HeaderMap, body: Bytes) -> Result<StatusCode, Failure> {
    verify(&shop.settings.webhook_key, &headers, &body).ok_or(Failure::Forbidden("The signature is wrong or old."))?;
    let event: Event = serde_json::from_slice(&body).map_err(|_| Failure::BadRequest("The body is not an event."))?;
    if let "expired" | "deleted" = event.r#type.as_str() {
        shop.stock.change(|books| books.release(&event.handle, event.reason.unwrap_or_default()))?;
    }
    Ok(StatusCode::NO_CONTENT)
}

fn verify(key: &[u8], headers: &HeaderMap, body: &[u8]) -> Option<()> {
    let header = |name| headers.get(name)?.to_str().ok();
    let (id, timestamp) = (header("webhook-id")?, header("webhook-timestamp")?);
    let is_fresh = (time::now() / SECOND).abs_diff(timestamp.parse().ok()?) <= TOLERANCE_SECONDS;
    let mac = Hmac::<Sha256>::new_from_slice(key).ok()?.chain_update(format!("{id}.{timestamp}.")).chain_update(body);
    // There are several while the sender changes its key.
    let signatures = header("webhook-signature")?.split(' ');
    let mut signatures = signatures.filter_map(|text| BASE64_STANDARD.decode(text.strip_prefix("v1,")?).ok());
    (is_fresh && signatures.any(|signature| mac.clone().verify_slice(&signature).is_ok())).then_some(())
}
