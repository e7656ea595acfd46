//! Any bytes, in every encoding: no panic, bounded output, and what is read survives being written.

#![no_main]

use edge_session::codec::{Encoding, Error, security};
use serde_json::Value;

const ENCODINGS: [Encoding; 3] = [Encoding::Jdk, Encoding::Json, Encoding::JsonTyped];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for encoding in ENCODINGS {
        let decoded = encoding.decode(bytes);
        // The text goes into a header unparsed, so it must be JSON.
        assert_eq!(encoding.to_json(bytes).is_ok(), decoded.is_ok());
        if let Some(text) = encoding.read_string(bytes) {
            assert_eq!(decoded, Ok(Value::String(text)));
        }
        if let Ok(value) = decoded {
            assert!(text_len(&value) <= 64 * 1024 + 32 * bytes.len());
            round_trip(&value);
            assert!(value.is_null() || encoding.replace(bytes, &value).as_deref() == Ok(bytes));
            replace(encoding, bytes, &changed(&value));
        }
        if let Ok(Some(login)) = security::read(encoding, bytes, Some("account.email")) {
            let roles: usize = login.roles.iter().map(String::len).sum();
            assert!(roles <= 64 * 1024 + 32 * bytes.len());
        }
        // What follows the last line break is an origin's value for what precedes it.
        if let Some(at) = bytes.iter().rposition(|byte| *byte == b'\n')
            && let Ok(value) = serde_json::from_slice(&bytes[at..])
        {
            replace(encoding, &bytes[..at], &value);
        }
        encoding.read_integer(bytes);
        security::read_csrf(encoding, bytes);
    }
});

fn text_len(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_len).sum(),
        Value::Object(members) => members.values().map(text_len).sum(),
        _ => 0,
    }
}

fn round_trip(value: &Value) {
    for encoding in ENCODINGS {
        match encoding.encode(value) {
            Ok(bytes) => assert_eq!(encoding.decode(&bytes).as_ref(), Ok(value)),
            Err(error) => assert_ne!(error, Error::TooDeep),
        }
    }
}

/// The value with other numbers, longer lists and more members.
fn changed(value: &Value) -> Value {
    match value {
        Value::Number(n) => n.as_i64().map_or_else(|| n.as_f64().map(f64::round).into(), |n| (n / 2).into()),
        Value::Array(items) => items.iter().map(changed).chain(items.first().cloned()).collect(),
        Value::Object(members) => {
            let added = members.values().next().map(|member| ("added".to_owned(), member.clone()));
            members.iter().map(|(name, member)| (name.clone(), changed(member))).chain(added).collect()
        }
        other => other.clone(),
    }
}

/// Whatever `replace` accepts can be read, and is the value that was given.
fn replace(encoding: Encoding, stored: &[u8], value: &Value) {
    if let Ok(bytes) = encoding.replace(stored, value) {
        let read = encoding.decode(&bytes).expect("what was written can't be read");
        assert!(is_same(&read, value), "{read} is not {value}");
    }
}

/// Equality, where a number may be spelled in any way, and a long one as text.
fn is_same(a: &Value, b: &Value) -> bool {
    let number = |value: &Value| value.as_f64().or_else(|| value.as_str()?.parse().ok());
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b || (number(a).is_some() && number(a) == number(b)),
    }
}
