//! Pages through a stream whose entries are one field of JSON.

use serde_json::{Value, json};

use super::page::Page;
use crate::args;
use crate::host::Host;
use crate::message::{self, Head};
use crate::problem::{Kind, Problem};
use crate::store::Store;

pub async fn page<H: Host>(store: &Store<H>, stream: &str, member: &str, request: &Head) -> Result<Value, Problem> {
    let page = Page::of(request, |cursor| {
        let parts = cursor.split_once('-').map(|(time, sequence)| [time, sequence]);
        parts.is_some_and(|parts| {
            parts.iter().all(|p| p.bytes().all(|b| b.is_ascii_digit()) && p.parse::<i64>().is_ok())
        }) && cursor.bytes().any(|b| matches!(b, b'1'..=b'9'))
    })?;
    let (command, first, last) = match message::query(request, "order").as_deref() {
        None | Some("oldest") => ("XRANGE", "-", "+"),
        Some("newest") => ("XREVRANGE", "+", "-"),
        Some(_) => return Err(Kind::BadRequest.because("order must be oldest or newest")),
    };
    let first = page.cursor.as_ref().map_or(first.to_owned(), |cursor| format!("({cursor}"));
    let range = args![first, last, "COUNT", (page.limit + 1).to_string()];
    let reply = store.read_one(command, &store.keys.ledger(stream), range).await?;
    let mut entries: Vec<_> = reply.as_chunks().0.iter().map(|[id, _, json]| (id.text(), json.text())).collect();
    let next = page.cut(&mut entries, |(id, _)| id);
    let items: Vec<Value> = entries.iter().filter_map(|(_, json)| serde_json::from_str(json).ok()).collect();
    let position = entries.last().map(|(id, _)| *id).or(page.cursor.as_deref());
    Ok(json!({member: items, "next": next, "position": position}))
}
