//! Reads the shards' streams as one, in pages that are bounded in entries and in bytes.
//!
//! Each shard's stream has its own order, so a cursor names a position in each, joined by `_`. With
//! one shard it is just an entry's id.

use super::Events;
use crate::layout::ledger::queries::Stream;
use crate::redis::Driver;
use crate::store::Error;

/// A page ends with the entry that takes it past this.
const PAGE_BYTES: usize = 1_000_000;

/// An entry's id, as its time and its sequence number.
type Position = (u64, u64);

/// Where a reader is in each shard. None is the start.
#[derive(Default)]
pub struct Cursor(Vec<Option<Position>>);

/// Some entries of a stream.
pub struct StreamPage {
    /// Each is JSON.
    pub entries: Vec<String>,
    /// Where the next page begins.
    pub cursor: Cursor,
    pub has_more: bool,
}

impl Cursor {
    /// Takes only what [`Self::text`] could have given.
    pub fn parse(text: &str) -> Option<Self> {
        let part = |text: &str| if text.is_empty() { Some(None) } else { position(text).map(Some) };
        let cursor = text.split('_').map(part).collect::<Option<_>>().map(Self)?;
        (cursor.text()? == text).then_some(cursor)
    }

    /// None at the start.
    pub fn text(&self) -> Option<String> {
        let parts: Vec<_> = self.0.iter().map(|position| position.map(id).unwrap_or_default()).collect();
        Some(parts.join("_").trim_end_matches('_').to_owned()).filter(|text| !text.is_empty())
    }
}

fn position(id: &str) -> Option<Position> {
    let (time, sequence) = id.split_once('-')?;
    // Redis refuses a range that starts past either end of the ids.
    Some((time.parse().ok()?, sequence.parse().ok()?)).filter(|at| *at > (0, 0) && at.0 < u64::MAX)
}

fn id((time, sequence): Position) -> String {
    format!("{time}-{sequence}")
}

impl<H: Driver> Events<'_, H> {
    /// Up to `limit` entries after the cursor, in the order of their times.
    pub async fn page(
        &self,
        stream: Stream,
        newest_first: bool,
        Cursor(mut positions): Cursor,
        limit: usize,
    ) -> Result<StreamPage, Error> {
        let shards: Vec<_> = self.keys.shards().collect();
        positions.resize(shards.len(), None);
        // Several shards are each asked for a few times their share.
        let parts = shards.len().div_ceil(8);
        let (count, budget) = ((limit + 1).min(limit / parts + 16), PAGE_BYTES / parts);
        let reads = shards.iter().zip(&positions).map(|(shard, position)| {
            self.ledger().entries(*shard, stream, newest_first, position.map(id), (count, budget))
        });
        let replies = self.read(reads).await?;

        let mut found = Vec::new();
        for (index, reply) in replies.iter().enumerate() {
            let entries = reply.as_chunks().0;
            let was_cut =
                entries.len() == count || entries.iter().map(|[_, json]| json.text().len()).sum::<usize>() >= budget;
            for (number, [id, json]) in (1..).zip(entries) {
                found
                    .extend(position(id.text()).map(|at| (at, index, json.text(), was_cut && number == entries.len())));
            }
        }
        found.sort_unstable();
        if newest_first {
            found.reverse();
        }
        let (mut entries, mut bytes, mut has_more) = (Vec::new(), 0, false);
        for (at, index, json, hides_more) in found {
            has_more |= entries.len() == limit || bytes >= PAGE_BYTES;
            if has_more {
                break;
            }
            entries.push(json.to_owned());
            // What that shard did not send may come before the other shards' next entries.
            (positions[index], bytes, has_more) = (Some(at), bytes + json.len(), hides_more);
        }
        Ok(StreamPage { entries, cursor: Cursor(positions), has_more })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_is_positions_or_nothing() {
        for text in ["5-0", "_5-1__7-0", "0-1"] {
            assert_eq!(Cursor::parse(text).and_then(|cursor| cursor.text()).as_deref(), Some(text));
        }
        for text in ["", "_", "5", "0-0", "5-0_", "+5-0", "5-0-1", "-", "18446744073709551615-18446744073709551615"] {
            assert!(Cursor::parse(text).is_none(), "{text}");
        }
    }
}
