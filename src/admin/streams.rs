//! Pages through a stream whose entries are one field of JSON.

use serde_json::{Value, json};

use super::audit::Audit;
use super::page::Page;
use crate::host::Host;
use crate::message::{self, Head};
use crate::problem::{Kind, Problem};
use crate::store::{Cursor, Store, Stream};

/// One page. Events hold attributes, so `audit` is told whose.
pub async fn page<H: Host>(
    store: &Store<H>,
    stream: Stream,
    request: &Head,
    audit: &mut Audit,
) -> Result<Value, Problem> {
    let page = Page::of(request, |cursor| Cursor::parse(cursor).is_some())?;
    let newest_first = match message::query(request, "order").as_deref() {
        None | Some("oldest") => false,
        Some("newest") => true,
        Some(_) => return Err(Kind::BadRequest.because("order must be oldest or newest")),
    };
    let cursor = page.cursor.as_deref().and_then(Cursor::parse).unwrap_or_default();
    let page = store.events().page(stream, newest_first, cursor, page.limit).await?;
    let items: Vec<Value> = page.entries.iter().filter_map(|json| serde_json::from_str(json).ok()).collect();
    let (member, event) = match stream {
        Stream::Events => ("events", ""),
        Stream::FailedDeliveries => ("failures", "/event"),
    };
    audit.note_events(items.iter().filter_map(|item| item.pointer(event)));
    let position = page.cursor.text();
    Ok(json!({member: items, "next": position.as_ref().filter(|_| page.has_more), "position": position}))
}
