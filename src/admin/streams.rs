//! Pages through a stream whose entries are one field of JSON.

use serde_json::{Value, json};

use super::page::Page;
use crate::host::Host;
use crate::layout::ledger::queries::Stream;
use crate::message::{self, Head};
use crate::problem::{Kind, Problem};
use crate::store::Store;

/// One page, with its entries under `member`.
pub async fn page<H: Host>(store: &Store<H>, stream: Stream, member: &str, request: &Head) -> Result<Value, Problem> {
    let page = Page::of(request, |cursor| {
        let parts = cursor.split_once('-').map(|(time, sequence)| [time, sequence]);
        parts.is_some_and(|parts| {
            parts.iter().all(|p| p.bytes().all(|b| b.is_ascii_digit()) && p.parse::<i64>().is_ok())
        }) && cursor.bytes().any(|b| matches!(b, b'1'..=b'9'))
    })?;
    let newest_first = match message::query(request, "order").as_deref() {
        None | Some("oldest") => false,
        Some("newest") => true,
        Some(_) => return Err(Kind::BadRequest.because("order must be oldest or newest")),
    };
    let mut entries = store.stream(stream, newest_first, page.cursor.as_deref(), page.limit + 1).await?;
    let next = page.cut(&mut entries, |(id, _)| id);
    let items: Vec<Value> = entries.iter().filter_map(|(_, json)| serde_json::from_str(json).ok()).collect();
    let position = entries.last().map(|(id, _)| id.as_str()).or(page.cursor.as_deref());
    Ok(json!({member: items, "next": next, "position": position}))
}
