//! Writes JSON as Jackson does.
//!
//! - With hints, every object starts with our own `@class` and every array sits in our own wrapper.
//!   An array that looks like a hint therefore stays data, and a member named `@class` is refused.
//! - A plain number stays bare, because Spring Security's allow-list rejects `java.lang.Long`. A
//!   number gets a hint only in place of one that had it.

use std::io::Write;

use super::{CLASS, holds_secret};
use crate::codec::Error;
use crate::codec::data::{Data, Java};
use crate::codec::number::Number;

pub(in crate::codec) fn string(text: &str) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len() + 2);
    write_string(&mut out, text);
    out
}

/// Escapes as Jackson 2 does, with upper-case hex digits and surrogate pairs. `serde_json` differs.
/// So does Jackson 3, which leaves characters above U+FFFF as UTF-8; each reads the other's form.
fn write_string(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend([b'\\', c as u8]),
            '\x08' => out.extend(b"\\b"),
            '\t' => out.extend(b"\\t"),
            '\n' => out.extend(b"\\n"),
            '\x0c' => out.extend(b"\\f"),
            '\r' => out.extend(b"\\r"),
            ' '..='\x7f' => out.push(c as u8),
            '\u{80}'..='\u{ffff}' => out.extend(c.encode_utf8(&mut [0; 4]).bytes()),
            _ => {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    // Writing to a `Vec` can't fail.
                    let _ = write!(out, "\\u{unit:04X}");
                }
            }
        }
    }
    out.push(b'"');
}

pub(in crate::codec) fn encode(data: &Data<'_>, typed: bool) -> Result<Vec<u8>, Error> {
    let mut out = Vec::new();
    write_value(&mut out, data, typed)?;
    Ok(out)
}

fn write_value(out: &mut Vec<u8>, data: &Data<'_>, typed: bool) -> Result<(), Error> {
    match &data.java {
        Java::Null => out.extend(b"null"),
        Java::Boolean(flag) => out.extend(flag.to_string().bytes()),
        Java::String(text) => write_string(out, text),
        Java::Number(number) => out.extend(number_text(number).bytes()),
        Java::ArrayList(items) => {
            if typed {
                out.extend(br#"["java.util.ArrayList","#);
            }
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_value(out, item, typed)?;
            }
            out.extend(if typed { &b"]]"[..] } else { b"]" });
        }
        Java::Map { linked, entries } => {
            out.push(b'{');
            if typed && data.json.get(CLASS).is_some() {
                return Err(Error::TypeHint);
            } else if typed {
                out.extend(br#""@class":"#);
                write_string(out, if *linked { "java.util.LinkedHashMap" } else { "java.util.HashMap" });
            } else if data.json.as_object().is_some_and(|members| holds_secret(members, false)) {
                // It could never be read again.
                return Err(Error::Credentials);
            }
            for (index, (name, member)) in entries.iter().enumerate() {
                if typed || index > 0 {
                    out.push(b',');
                }
                write_string(out, name);
                out.push(b':');
                write_value(out, member, typed)?;
            }
            out.push(b'}');
        }
    }
    Ok(())
}

fn number_text(number: &Number) -> String {
    let hinted = |class: &str, n: &dyn std::fmt::Display| format!(r#"["java.{class}",{n}]"#);
    match number {
        Number::Whole(n) => n.to_string(),
        // With a point or an exponent, which makes it a `Double` for Jackson.
        Number::Double(n) => serde_json::Value::from(*n).to_string(),
        Number::Byte(n) => hinted("lang.Byte", n),
        Number::Short(n) => hinted("lang.Short", n),
        Number::Long(n) => hinted("lang.Long", n),
        Number::Float(n) => hinted("lang.Float", &format_args!("{n:?}")),
        Number::BigInteger(n) => hinted("math.BigInteger", n),
        Number::BigDecimal(n) => hinted("math.BigDecimal", n),
    }
}
