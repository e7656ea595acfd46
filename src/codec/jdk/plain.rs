//! From a graph to the text of plain JSON: all of the value or none of it.
//!
//! A shared object is spelled out each time that it is met, within the budget. A cycle runs into
//! the limit on depth. No tree of values is built on the way.

use serde::Serialize;
use serde_json::Value;
use twox_hash::XxHash64;

use super::graph::{Cursor, Graph, Item};
use super::parse::Input;
use super::shape::Shape;
use super::{Error, decode_text};
use crate::codec::limits::Budget;
use crate::codec::secrets;

pub(super) fn append(bytes: &[u8], json: &mut Vec<u8>) -> Result<(), Error> {
    Output { json, budget: Budget::for_input(bytes.len()) }.value(Graph::parse(bytes)?.root(), 0)
}

struct Output<'j> {
    json: &'j mut Vec<u8>,
    budget: Budget,
}

impl Output<'_> {
    fn value(&mut self, at: Cursor<'_>, depth: usize) -> Result<(), Error> {
        self.budget.value(depth)?;
        if let Item::Text(text) = at.item {
            return self.text(&decode_text(text)?);
        }
        if at.classes().any(|class| secrets::is_secret_class(class.name)) {
            return Err(Error::Credentials);
        }
        let depth = depth + 1;
        match at.shape()? {
            Shape::Scalar(Value::String(text)) => self.text(&text),
            Shape::Scalar(value) => write(self.json, &value),
            Shape::List(items) => self.list(at, items.iter().copied().map(Ok), depth),
            Shape::Keys(items) => self.list(at, items.iter().step_by(2).copied().map(Ok), depth),
            Shape::Primitives(letter, bytes) => {
                let mut input = Input(bytes);
                self.list(at, std::iter::from_fn(|| (!input.0.is_empty()).then(|| input.primitive(letter))), depth)
            }
            Shape::Map(items) => self.map(at, items, depth),
            Shape::Entry(key, value) => self.map(at, &[key.item, value.item], depth),
            Shape::Fields(fields) => self.fields(at, fields, depth),
        }
    }

    fn list<'a>(
        &mut self,
        at: Cursor<'a>,
        items: impl Iterator<Item = Result<Item<'a>, Error>>,
        depth: usize,
    ) -> Result<(), Error> {
        self.json.push(b'[');
        for item in items {
            self.value(at.at(item?), depth)?;
            self.json.push(b',');
        }
        close(self.json, b']');
        Ok(())
    }

    fn map<'a>(&mut self, at: Cursor<'a>, items: &[Item<'a>], depth: usize) -> Result<(), Error> {
        let mut names = Vec::with_capacity(items.len().min(64) / 2);
        self.json.push(b'{');
        for [key, value] in items.as_chunks().0 {
            let start = self.json.len();
            self.value(at.at(*key), depth)?;
            match self.json.get(start) {
                Some(b'"') => {}
                Some(b'[' | b'{' | b'n') => return Err(Error::NoJsonForm),
                _ => {
                    self.json.insert(start, b'"');
                    self.json.push(b'"');
                }
            }
            names.push(XxHash64::oneshot(0, &self.json[start..]));
            self.json.push(b':');
            self.value(at.at(*value), depth)?;
            self.json.push(b',');
        }
        close(self.json, b'}');
        // The keys 1 and "1" are two in Java and one in JSON.
        if has_repeat(&names) { Err(Error::NoJsonForm) } else { Ok(()) }
    }

    fn fields<'a>(&mut self, at: Cursor<'a>, fields: &[(&[u8], Item<'a>)], depth: usize) -> Result<(), Error> {
        let (object, mut names) = (self.json.len(), Vec::new());
        self.json.push(b'{');
        for (name, item) in fields {
            self.budget.value(depth)?;
            let name = decode_text(name)?;
            names.push(XxHash64::oneshot(0, name.as_bytes()));
            self.text(&name)?;
            self.json.push(b':');
            let start = self.json.len();
            self.value(at.at(*item), depth)?;
            let is_flag = matches!(self.json.get(start), Some(b'n' | b't' | b'f'));
            if !is_flag && secrets::is_secret_name(&name) {
                return Err(Error::Credentials);
            }
            self.json.push(b',');
        }
        close(self.json, b'}');
        if has_repeat(&names) {
            // A subclass's field hides its superclass's, and the parser keeps the later of the two.
            let merged: Value = serde_json::from_slice(&self.json.split_off(object)).map_err(|_| Error::NoJsonForm)?;
            write(self.json, &merged)?;
        }
        Ok(())
    }

    fn text(&mut self, text: &str) -> Result<(), Error> {
        self.budget.text(text.len())?;
        write(self.json, text)
    }
}

pub(super) fn write(json: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) -> Result<(), Error> {
    serde_json::to_writer(json, value).map_err(|_| Error::NoJsonForm)
}

pub(super) fn close(json: &mut Vec<u8>, bracket: u8) {
    json.pop_if(|last| *last == b',');
    json.push(bracket);
}

pub(super) fn has_repeat(hashes: &[u64]) -> bool {
    if hashes.len() <= 16 {
        return (1..hashes.len()).any(|place| hashes[..place].contains(&hashes[place]));
    }
    let mut sorted = hashes.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    sorted.len() < hashes.len()
}
