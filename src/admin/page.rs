//! The `limit` and `cursor` of a paged route.

use crate::message::{self, Head};
use crate::problem::{Kind, Problem};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

pub struct Page {
    pub limit: usize,
    pub cursor: Option<String>,
}

impl Page {
    pub fn of(request: &Head, is_cursor: impl Fn(&str) -> bool) -> Result<Self, Problem> {
        let limit = message::query(request, "limit").map_or(Some(DEFAULT_LIMIT), |text| text.parse().ok());
        let limit = limit.filter(|limit| (1..=MAX_LIMIT).contains(limit));
        let limit = limit.ok_or_else(|| Kind::BadRequest.because(format_args!("limit must be 1 to {MAX_LIMIT}")))?;
        match message::query(request, "cursor").filter(|cursor| !cursor.is_empty()) {
            Some(cursor) if !is_cursor(&cursor) => {
                Err(Kind::BadRequest.because("cursor must come from an earlier reply"))
            }
            cursor => Ok(Self { limit, cursor }),
        }
    }

    /// Cuts items to this page, and gives the cursor of the next one if there were more.
    pub fn cut<T>(&self, items: &mut Vec<T>, cursor: impl Fn(&T) -> &str) -> Option<String> {
        let has_more = items.len() > self.limit;
        items.truncate(self.limit);
        items.last().filter(|_| has_more).map(|last| cursor(last).to_owned())
    }
}
