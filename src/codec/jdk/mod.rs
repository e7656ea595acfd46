//! Java's serialization stream, as the Java Object Serialization Specification's chapter 6 has it.
//!
//! Reading has two steps: [`parse`] turns the stream into a [`graph`] that knows no class, and
//! [`shape`] says what the JDK's own classes mean. The strings and whole numbers that every
//! request reads for itself skip both, and so does most of an origin's data: see [`direct`].

mod class;
mod decimal;
mod direct;
mod graph;
mod parse;
mod plain;
mod shape;
mod time;
mod types;
mod write;

use std::borrow::Cow;

use super::Error;
use super::data::Data;
pub(super) use class::Class;
pub(super) use graph::Graph;
pub(super) use write::Writer;

const MAGIC: &[u8] = b"\xac\xed\x00\x05";
const FIRST_HANDLE: u32 = 0x7e_0000;

/// The byte that starts each part of a stream.
mod tag {
    pub(super) const NULL: u8 = 0x70;
    pub(super) const REFERENCE: u8 = 0x71;
    pub(super) const DESCRIPTOR: u8 = 0x72;
    pub(super) const OBJECT: u8 = 0x73;
    pub(super) const STRING: u8 = 0x74;
    pub(super) const ARRAY: u8 = 0x75;
    pub(super) const CLASS: u8 = 0x76;
    pub(super) const BLOCK: u8 = 0x77;
    pub(super) const END: u8 = 0x78;
    pub(super) const LONG_BLOCK: u8 = 0x7a;
    pub(super) const LONG_STRING: u8 = 0x7c;
    pub(super) const PROXY_DESCRIPTOR: u8 = 0x7d;
    pub(super) const ENUM: u8 = 0x7e;
}

/// The bits of a class descriptor's flags.
mod flag {
    pub(super) const CUSTOM_DATA: u8 = 0x01;
    pub(super) const SERIALIZABLE: u8 = 0x02;
    pub(super) const EXTERNALIZABLE: u8 = 0x04;
    pub(super) const IN_BLOCKS: u8 = 0x08;
}

// A stream that holds one boxed number is always these bytes and then the number.
const LONG: &[u8] = b"\xac\xed\x00\x05\x73\
    \x72\x00\x0ejava.lang.Long\x3b\x8b\xe4\x90\xcc\x8f\x23\xdf\x02\x00\x01J\x00\x05value\x78\
    \x72\x00\x10java.lang.Number\x86\xac\x95\x1d\x0b\x94\xe0\x8b\x02\x00\x00\x78\x70";
const INTEGER: &[u8] = b"\xac\xed\x00\x05\x73\
    \x72\x00\x11java.lang.Integer\x12\xe2\xa0\xa4\xf7\x81\x87\x38\x02\x00\x01I\x00\x05value\x78\
    \x72\x00\x10java.lang.Number\x86\xac\x95\x1d\x0b\x94\xe0\x8b\x02\x00\x00\x78\x70";

pub(super) fn long(n: i64) -> Vec<u8> {
    [LONG, &n.to_be_bytes()].concat()
}

pub(super) fn int(n: i32) -> Vec<u8> {
    [INTEGER, &n.to_be_bytes()].concat()
}

pub(super) fn string(text: &str) -> Vec<u8> {
    let mut writer = Writer::with_capacity(text.len() + 7);
    writer.string(text);
    writer.finish()
}

pub(super) fn read_integer(bytes: &[u8]) -> Option<i64> {
    match bytes.strip_prefix(LONG) {
        Some(n) => Some(i64::from_be_bytes(n.try_into().ok()?)),
        None => Some(i32::from_be_bytes(bytes.strip_prefix(INTEGER)?.try_into().ok()?).into()),
    }
}

pub(super) fn read_string(bytes: &[u8]) -> Option<String> {
    let (len, text) = match bytes.strip_prefix(MAGIC)? {
        [tag::STRING, high, low, text @ ..] => (u16::from_be_bytes([*high, *low]).into(), text),
        [tag::LONG_STRING, rest @ ..] => {
            let (len, text) = rest.split_first_chunk()?;
            (u64::from_be_bytes(*len), text)
        }
        _ => return None,
    };
    if len != text.len() as u64 {
        return None;
    }
    decode_text(text).ok().map(Cow::into_owned)
}

/// Java's modified UTF-8. A lone surrogate is legal there, and has no place in JSON.
fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    simd_cesu8::mutf8::decode(bytes).map_err(|_| Error::NoJsonForm)
}

pub(super) fn encode(data: &Data<'_>) -> Vec<u8> {
    let mut writer = Writer::with_capacity(128);
    writer.data(data);
    writer.finish()
}

pub(super) fn append_json(bytes: &[u8], json: &mut Vec<u8>) -> Result<(), Error> {
    let start = json.len();
    direct::append(bytes, json).or_else(|_| {
        json.truncate(start);
        plain::append(bytes, json)
    })
}

pub(super) fn created_payload(created: i64, accessed: i64, interval: i32) -> Vec<u8> {
    let mut writer = Writer::with_capacity(320);
    writer.hash_map(3, |map| {
        map.string("lastAccessedTime");
        map.long(accessed);
        map.string("maxInactiveInterval");
        map.int(interval);
        map.string("creationTime");
        map.long(created);
    });
    writer.finish()
}
