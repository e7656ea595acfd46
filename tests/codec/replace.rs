//! An origin's value takes the Java types of the stored one, or is refused.

use edge_session::codec::Encoding::{Jdk, Json, JsonTyped};
use edge_session::codec::Error::{self, JavaType, NumberRange};
use serde_json::{Value, json};

use crate::ENCODINGS;
use crate::recorded::recordings;

#[test]
fn what_is_sent_back_unchanged_keeps_its_bytes_and_what_was_hidden_stays() {
    for recording in recordings() {
        let encoding = recording.encoding;
        for (name, stored) in recording.samples() {
            match encoding.decode(&stored) {
                Ok(shown) => assert_eq!(encoding.replace(&stored, &shown), Ok(stored.clone()), "{name}"),
                Err(_) => assert_eq!(encoding.replace(&stored, &json!(1)), Err(JavaType), "{name}"),
            }
            assert_eq!(encoding.replace(&stored, &Value::Null), Ok(Vec::new()), "{name}");
        }
    }
}

#[test]
fn the_order_of_members_and_the_spelling_of_numbers_are_no_change() {
    for encoding in ENCODINGS {
        let stored = encoding.encode(&json!({"a": [1, 2.0], "b": 3})).unwrap();
        assert_eq!(encoding.replace(&stored, &json!({"b": 3.0, "a": [1, 2]})), Ok(stored));
    }
}

#[test]
fn a_number_that_is_changed_and_changed_back_is_javas_bytes_again() {
    let cases = [
        ("smallLong", json!(42)),
        ("long", json!(42)),
        ("short", json!(-32_768)),
        ("byte", json!(127.0)),
        ("float", json!(3)),
        ("double", json!(2)),
        ("longs", json!([3, 4, 5])),
        ("decimal", json!(0)),
        ("decimalSmall", json!(-1234.5)),
        ("decimalLong", json!("98765432109876543210.5")),
        ("bigInteger", json!(-255)),
    ];
    for recording in recordings().iter().filter(|recording| recording.encoding == Jdk) {
        for (name, other) in &cases {
            let stored = recording.attribute("samples", name);
            let changed = Jdk.replace(&stored, other).unwrap();
            let shown = Jdk.decode(&changed).unwrap();
            assert_eq!(shown.as_f64(), other.as_f64(), "{name}");
            assert_ne!(changed, stored, "{name}");
            assert_eq!(Jdk.replace(&changed, &Jdk.decode(&stored).unwrap()), Ok(stored), "{name}");
        }
    }
}

#[test]
fn a_number_that_does_not_fit_its_stream_is_refused() {
    let cases = [
        ("smallLong", json!(1.5), NumberRange("Long")),
        ("smallLong", json!(1e19), NumberRange("Long")),
        ("smallLong", json!("42"), JavaType),
        ("short", json!(32_768), NumberRange("Short")),
        ("byte", json!(128), NumberRange("Byte")),
        ("float", json!(16_777_217), NumberRange("Float")),
        ("float", json!(1e39), NumberRange("Float")),
        ("bigInteger", json!(0.5), NumberRange("BigInteger")),
        ("decimal", json!("1e5"), NumberRange("BigDecimal")),
        ("decimal", json!("1]"), NumberRange("BigDecimal")),
        ("decimal", json!(1e300), NumberRange("BigDecimal")),
    ];
    for recording in recordings().iter().filter(|recording| recording.encoding == Jdk) {
        for (name, value, error) in &cases {
            assert_eq!(Jdk.replace(&recording.attribute("samples", name), value), Err(*error), "{name} {value}");
        }
    }
}

#[test]
fn a_class_that_the_edge_can_not_write_is_not_replaced() {
    let cases = [
        ("cart", json!({"id": 8})),
        ("enumMap", json!({"FRIDAY": 1})),
        ("date", json!(1)),
        ("boxed", json!([1])),
        ("longs", json!([1, "2"])),
        ("longs", json!({})),
        ("enumSet", json!(["FRIDAY"])),
        ("numberKeys", json!({"1": "c"})),
        ("ab java.util.HashSet", json!(["c"])),
        ("ab java.util.LinkedList", json!(["c"])),
        ("ab [Ljava.lang.String;", json!(["c"])),
        ("kv java.util.TreeMap", json!({"k": "w"})),
        ("kv java.util.HashMap", json!({"k": 1})),
    ];
    for recording in recordings().iter().filter(|recording| recording.encoding != Json) {
        for (name, value) in &cases {
            let replaced = recording.encoding.replace(&recording.attribute("samples", name), value);
            assert_eq!(replaced, Err(JavaType), "{} {name}", recording.name);
        }
    }
}

#[test]
fn javas_ordinary_lists_and_maps_may_change() {
    let cases = [
        ("ab java.util.ArrayList", json!(["c", 1])),
        ("ab java.util.Arrays$ArrayList", json!(["c"])),
        ("kv java.util.HashMap", json!({"k": "w", "n": 1})),
        ("kv java.util.Collections$SingletonMap", json!({"k": null})),
    ];
    for recording in recordings() {
        for (name, value) in &cases {
            let replaced = recording.encoding.replace(&recording.attribute("samples", name), value);
            let read = replaced.and_then(|bytes| recording.encoding.decode(&bytes));
            assert_eq!(read.as_ref(), Ok(value), "{} {name}", recording.name);
        }
    }
}

#[test]
fn a_stream_has_the_classes_that_jackson_leaves_unnamed() {
    for recording in recordings().iter().filter(|recording| recording.encoding == Jdk) {
        let replace = |name, value| Jdk.replace(&recording.attribute("samples", name), &value);
        assert_eq!(replace("uuid", json!("1b9f6c1e-7d52-4a38-9c41-5e2f8a6d3b70")), Err(JavaType));
        assert_eq!(replace("enum", json!("FRIDAY")), Err(JavaType));
        assert_eq!(replace("ab java.util.ImmutableCollections$List12", json!(["c"])), Jdk.encode(&json!(["c"])));
        assert_eq!(replace("kv java.util.ImmutableCollections$Map1", json!({})), Jdk.encode(&json!({})));
    }
}

#[test]
fn the_edges_own_number_may_pass_32_bits_and_come_back() {
    for encoding in ENCODINGS {
        let mut stored = Vec::new();
        for value in [json!("a"), json!(1), json!(0.5), json!([1]), json!(5_000_000_000_i64), json!(2), json!(3)] {
            stored = encoding.replace(&stored, &value).unwrap();
            assert_eq!(encoding.decode(&stored), Ok(value));
        }
        // It may have been Spring's `Long` all along.
        assert_eq!(stored, encoding.long(3));
    }
}

/// Typed JSON from a short form: `L(1)` is a `Long`, `<…>` an `ArrayList`, `M{` starts a
/// `LinkedHashMap` and `H{` a `HashMap`, and `ITEM` is of an application's class.
fn typed(short: &str) -> String {
    let spellings = [
        ("<", r#"["java.util.ArrayList",["#),
        (">", "]]"),
        ("L(", r#"["java.lang.Long","#),
        ("D(", r#"["java.math.BigDecimal","#),
        (")", "]"),
        ("M{", r#"{"@class":"java.util.LinkedHashMap","#),
        ("H{", r#"{"@class":"java.util.HashMap","#),
        ("ITEM", r#"{"@class":"app.Item","n":1}"#),
    ];
    spellings.iter().fold(short.to_owned(), |text, (short, long)| text.replace(short, long))
}

#[test]
fn types_are_kept_place_by_place() {
    let cases: [(&str, Value, Result<&str, Error>); 19] = [
        ("<L(1)>", json!([2, null, 3]), Ok("<L(2),null,L(3)>")),
        ("<L(1)>", json!([0.5]), Err(NumberRange("Long"))),
        ("<1.5>", json!([1.5, 2]), Ok("<1.5,2.0>")),
        ("<1,1.5>", json!([2, 3.5]), Ok("<2,3.5>")),
        ("<1,L(2)>", json!([2, 1]), Err(JavaType)),
        ("D(19.90)", json!("12345678901234567890.5"), Ok("D(12345678901234567890.5)")),
        (r#"<M{"id":null},M{"id":L(1)}>"#, json!([{"id": 5}]), Ok(r#"<M{"id":L(5)}>"#)),
        // A record's members are typed one by one, and a dictionary's all alike.
        (r#"M{"id":L(1),"s":"a"}"#, json!({"id": 2, "s": 3, "n": 4}), Ok(r#"M{"id":L(2),"s":3,"n":4}"#)),
        (r#"M{"a":L(1)}"#, json!({"b": 2, "s": "x"}), Ok(r#"M{"b":L(2),"s":"x"}"#)),
        (r#"M{"a":<L(1)>}"#, json!({"b": [2]}), Ok(r#"M{"b":<L(2)>}"#)),
        (r#"H{"a":1.5}"#, json!({"b": 2}), Ok(r#"H{"b":2.0}"#)),
        (r#"M{"a":1.5}"#, json!({"b": 2}), Ok(r#"M{"b":2}"#)),
        (r#"H{"a":1}"#, json!({"a": 5_000_000_000_i64}), Err(NumberRange("Integer"))),
        (r#"M{"a":1}"#, json!({"a": 5_000_000_000_i64}), Ok(r#"M{"a":5000000000}"#)),
        // Items may go, but none can be made.
        ("<ITEM>", json!([]), Ok("<>")),
        ("<ITEM>", json!([{"n": 1}, {"n": 2}]), Err(JavaType)),
        ("<ITEM>", json!("a"), Err(JavaType)),
        (r#"M{"a":ITEM}"#, json!({"b": {"n": 2}}), Err(JavaType)),
        ("null", json!([1]), Ok("<1>")),
    ];
    for (stored, value, expected) in cases {
        let replaced = JsonTyped.replace(typed(stored).as_bytes(), &value);
        assert_eq!(replaced.map(|bytes| String::from_utf8(bytes).unwrap()), expected.map(typed), "{stored} {value}");
    }
}
