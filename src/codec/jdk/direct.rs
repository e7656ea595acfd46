//! One pass from a stream to JSON, for a value made only of strings, numbers, flags, lists and maps.
//!
//! Most data is, and every read turns all of it into JSON: in Wasm, 0.8 KB takes 4 µs here and 19 µs
//! by way of a graph. An error here is no verdict on the value: it only hands the value to
//! [`plain`](super::plain), whose text this must equal.

use twox_hash::XxHash64;

use super::class::{self, Class};
use super::parse::Input;
use super::plain::{close, has_repeat, write};
use super::{Error, FIRST_HANDLE, MAGIC, decode_text, tag};
use crate::codec::limits::{MAX_DEPTH, MAX_VALUES};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Boolean,
    Integer,
    Long,
    Double,
    Number,
    List,
    Map,
    LinkedMap,
}

type Known = &'static (Kind, &'static Class);

static KNOWN: [(Kind, &Class); 8] = [
    (Kind::LinkedMap, &class::LINKED_HASH_MAP),
    (Kind::Map, &class::HASH_MAP),
    (Kind::List, &class::ARRAY_LIST),
    (Kind::Integer, &class::INTEGER),
    (Kind::Number, &class::NUMBER),
    (Kind::Boolean, &class::BOOLEAN),
    (Kind::Long, &class::LONG),
    (Kind::Double, &class::DOUBLE),
];

/// What a handle of the stream stands for.
#[derive(Clone, Copy)]
enum Handle {
    Class(Known),
    /// Where its text starts and ends. Java shares equal names, flags and small numbers.
    Scalar(usize, usize),
    Collection,
}

pub(super) fn append(bytes: &[u8], json: &mut Vec<u8>) -> Result<(), Error> {
    // A value takes a byte at least, so with these two bounds the budget holds.
    ensure(bytes.len() <= MAX_VALUES)?;
    let limit = json.len() + 32 * bytes.len();
    let input = Input(bytes.strip_prefix(MAGIC).ok_or(Error::Malformed)?);
    let mut reader = Reader { input, json, limit, handles: Vec::with_capacity(96), names: Vec::with_capacity(16) };
    reader.value(0)?;
    ensure(reader.input.0.is_empty())
}

fn ensure(holds: bool) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Malformed) }
}

struct Reader<'a> {
    input: Input<'a>,
    json: &'a mut Vec<u8>,
    limit: usize,
    handles: Vec<Handle>,
    /// Hashes of the keys of the maps that are open.
    names: Vec<u64>,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Result<(), Error> {
        ensure(depth <= MAX_DEPTH)?;
        let start = self.json.len();
        match self.input.byte()? {
            tag::NULL => return write(self.json, &()),
            tag::REFERENCE => return self.repeat(),
            tag::STRING => self.text()?,
            tag::OBJECT => match self.class(None)?.0 {
                Kind::Boolean => write(self.json, &(self.input.byte()? != 0))?,
                Kind::Integer => write(self.json, &i64::from(i32::from_be_bytes(self.input.array()?)))?,
                Kind::Long => write(self.json, &i64::from_be_bytes(self.input.array()?))?,
                Kind::Double => {
                    let number = f64::from_be_bytes(self.input.array()?);
                    ensure(number.is_finite())?;
                    write(self.json, &number)?;
                }
                Kind::List => return self.list(depth + 1),
                Kind::Map => return self.map(depth + 1),
                // Its own field comes last.
                Kind::LinkedMap => return self.map(depth + 1).and(self.input.byte()).map(drop),
                Kind::Number => return Err(Error::NoJsonForm),
            },
            _ => return Err(Error::NoJsonForm),
        }
        self.handles.push(Handle::Scalar(start, self.json.len()));
        Ok(())
    }

    fn handle(&mut self) -> Result<Handle, Error> {
        let place = u32::from_be_bytes(self.input.array()?).wrapping_sub(FIRST_HANDLE);
        self.handles.get(place as usize).copied().ok_or(Error::Malformed)
    }

    fn repeat(&mut self) -> Result<(), Error> {
        let Handle::Scalar(start, end) = self.handle()? else {
            return Err(Error::NoJsonForm);
        };
        self.json.extend_from_within(start..end);
        ensure(self.json.len() <= self.limit)
    }

    /// Most text is the same bytes in Java and in JSON.
    fn text(&mut self) -> Result<(), Error> {
        let len = u16::from_be_bytes(self.input.array()?);
        let bytes = self.input.take(len.into())?;
        if !bytes.iter().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\')) {
            return write(self.json, &decode_text(bytes)?);
        }
        self.json.push(b'"');
        self.json.extend_from_slice(bytes);
        self.json.push(b'"');
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<(), Error> {
        // The field `size`, then a block with the same.
        let [_, _, _, _, tag::BLOCK, 4, count @ ..] = self.input.array::<10>()? else {
            return Err(Error::Malformed);
        };
        self.handles.push(Handle::Collection);
        self.json.push(b'[');
        for _ in 0..u32::from_be_bytes(count) {
            self.value(depth)?;
            self.json.push(b',');
        }
        close(self.json, b']');
        ensure(self.input.byte()? == tag::END)
    }

    fn map(&mut self, depth: usize) -> Result<(), Error> {
        // Two fields, then a block with the numbers of buckets and of entries.
        let [_, _, _, _, _, _, _, _, tag::BLOCK, 8, _, _, _, _, count @ ..] = self.input.array::<18>()? else {
            return Err(Error::Malformed);
        };
        self.handles.push(Handle::Collection);
        self.json.push(b'{');
        let first = self.names.len();
        for _ in 0..u32::from_be_bytes(count) {
            let start = self.json.len();
            self.value(depth)?;
            ensure(self.json.get(start) == Some(&b'"'))?;
            self.names.push(XxHash64::oneshot(0, &self.json[start..]));
            self.json.push(b':');
            self.value(depth)?;
            self.json.push(b',');
        }
        close(self.json, b'}');
        ensure(!has_repeat(&self.names[first..]))?;
        self.names.truncate(first);
        ensure(self.input.byte()? == tag::END)
    }

    /// A class that is described just as we would, and is the `expected` one if there is such.
    fn class(&mut self, expected: Option<&Class>) -> Result<Known, Error> {
        let is_expected = |(_, class): Known| expected.is_none_or(|expected| std::ptr::eq(*class, expected));
        let tag = self.input.byte()?;
        if tag == tag::REFERENCE {
            return match self.handle()? {
                Handle::Class(known) if is_expected(known) => Ok(known),
                _ => Err(Error::Malformed),
            };
        }
        let name = self.input.counted(2)?;
        let known = KNOWN.iter().find(|(_, class)| class.name.as_bytes() == name).ok_or(Error::NoJsonForm)?;
        let (class, [.., flags, 0, fields]) = (known.1, self.input.array::<11>()?) else {
            return Err(Error::Malformed);
        };
        ensure(tag == tag::DESCRIPTOR && is_expected(known))?;
        ensure(flags == class.flags && usize::from(fields) == class.fields.len())?;
        self.handles.push(Handle::Class(known));
        for (letter, name) in class.fields {
            ensure(Some(self.input.byte()?) == letter.bytes().next() && self.input.counted(2)? == name.as_bytes())?;
        }
        ensure(self.input.byte()? == tag::END)?;
        match class.parent {
            Some(parent) => self.class(Some(parent)).map(|_| known),
            None => ensure(self.input.byte()? == tag::NULL).map(|()| known),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::plain;
    use super::*;

    fn encode(value: &serde_json::Value) -> Vec<u8> {
        super::super::encode(&crate::codec::data::Data::plain(value))
    }

    /// Whether the value was read here, in which case the general reader must say the same.
    fn is_read(bytes: &[u8]) -> bool {
        let (mut ours, mut general) = (b"1:".to_vec(), b"1:".to_vec());
        let is_read = append(bytes, &mut ours).is_ok();
        assert!(!is_read || (plain::append(bytes, &mut general).is_ok() && ours == general), "{bytes:02x?}");
        is_read
    }

    /// A list of a first element and `times` references to the handle `to`.
    fn shared(first: serde_json::Value, to: u32, times: u32) -> Vec<u8> {
        let mut bytes = encode(&json!([first]));
        let count = encode(&json!([])).len() - 5;
        bytes[count..count + 4].copy_from_slice(&(times + 1).to_be_bytes());
        let reference = [&[tag::REFERENCE][..], &(FIRST_HANDLE + to).to_be_bytes()].concat();
        bytes.splice(bytes.len() - 1..bytes.len() - 1, reference.repeat(times as usize));
        bytes
    }

    #[test]
    fn whatever_one_changed_byte_leaves_readable_is_read_alike() {
        let data = json!({"a": [1, 1u64 << 40, 0.5, true, null, "\u{e9}\""], "b": {"c": -2, "d": {}}});
        for whole in [encode(&data), shared(json!("text"), 2, 2), shared(json!(7), 4, 1)] {
            assert!(is_read(&whole));
            let telling = (0..16).chain(b'a'..0x80).chain([b'"', 0xff]);
            for (place, byte) in telling.flat_map(|byte| (0..whole.len()).map(move |place| (place, byte))) {
                let mut bytes = whole.clone();
                bytes[place] = byte;
                is_read(&bytes);
            }
        }
    }

    #[test]
    fn what_could_break_the_limits_is_left_to_the_general_reader() {
        let nested = |depth| encode(&(0..depth).fold(json!(1), |inner, _| json!([inner])));
        assert!(is_read(&nested(MAX_DEPTH)) && !is_read(&nested(MAX_DEPTH + 1)));
        let repeated = |times| shared(json!("x".repeat(5000)), 2, times);
        assert!(is_read(&repeated(10)) && !is_read(&repeated(1000)));
        assert!(!is_read(&shared(json!(null), 1, 1)), "a list that holds itself");
    }
}
