//! Seeded property tests, so that a failure repeats.

use edge_session::codec::{Encoding, Error, security};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::{ENCODINGS, recorded, vectors};

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        8 => vec(any::<char>(), 0..8).prop_map(String::from_iter),
        1 => select(&["@class", "java.util.ArrayList", "[B", "password"][..]).prop_map(String::from),
    ]
}

fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    scalar.prop_recursive(5, 48, 5, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..5).prop_map(Value::from),
            vec((text(), inner), 0..5).prop_map(Value::from_iter),
        ]
    })
}

/// Every value that Java wrote for us.
fn stored() -> impl Strategy<Value = (Encoding, Vec<u8>)> {
    let vectors = vectors::all().into_iter();
    let mut values: Vec<_> = vectors.map(|v| (Encoding::Jdk, v.bytes)).collect();
    values.extend(recorded::every_value());
    values.retain(|(_, bytes)| !bytes.is_empty());
    select(values)
}

/// The value with 2 and 2.0 made the same.
fn as_floats(value: Value) -> Value {
    match value {
        Value::Number(n) => n.as_f64().into(),
        Value::Array(items) => items.into_iter().map(as_floats).collect(),
        Value::Object(members) => members.into_iter().map(|(name, member)| (name, as_floats(member))).collect(),
        other => other,
    }
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0x5e55_1011),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn what_is_written_is_read_back(value in value()) {
        for encoding in ENCODINGS {
            match encoding.encode(&value) {
                // As text, so that the order of members counts.
                Ok(bytes) => prop_assert_eq!(encoding.decode(&bytes)?.to_string(), value.to_string()),
                Err(error) => {
                    prop_assert_eq!((encoding, error), (Encoding::JsonTyped, Error::TypeHint));
                    prop_assert!(value.to_string().contains(r#""@class":"#));
                }
            }
        }
    }

    #[test]
    fn what_the_edge_wrote_may_be_replaced_by_anything(old in value(), new in value()) {
        for encoding in ENCODINGS {
            if let (Ok(stored), Ok(_)) = (encoding.encode(&old), encoding.encode(&new)) {
                let read = encoding.decode(&encoding.replace(&stored, &new)?)?;
                prop_assert_eq!(as_floats(read), as_floats(new.clone()));
            }
        }
    }

    #[test]
    fn what_replaces_javas_value_is_read_back((encoding, stored) in stored(), new in value()) {
        if let Ok(bytes) = encoding.replace(&stored, &new) {
            let read = encoding.decode(&bytes)?;
            // A long `BigDecimal` is shown as text.
            let read = read.as_str().filter(|_| new.is_number()).map_or(Ok(read.clone()), str::parse)?;
            prop_assert_eq!(as_floats(read), as_floats(new));
        }
    }

    #[test]
    fn the_fast_paths_agree_with_the_general_ones(text in text(), long: i64, int: i32) {
        for encoding in ENCODINGS {
            prop_assert_eq!(encoding.read_string(&encoding.string(&text)), Some(text.clone()));
            prop_assert_eq!(encoding.read_integer(&encoding.long(long)), Some(long));
            prop_assert_eq!(encoding.read_integer(&encoding.int(int)), Some(int.into()));
            prop_assert_eq!(encoding.encode(&text.as_str().into())?, encoding.string(&text));
            prop_assert_eq!(encoding.encode(&int.into())?, encoding.int(int));
        }
    }

    #[test]
    fn a_written_login_is_read_back(user in text(), roles in vec(text(), 0..4)) {
        let user = format!("u{user}");
        let roles: Vec<_> = roles.iter().map(|role| format!("ROLE_{role}")).collect();
        for encoding in ENCODINGS {
            let login = security::read(encoding, &security::write(encoding, &user, &roles), None)?;
            let login = login.map(|login| (login.name, login.roles, login.logged_in));
            prop_assert_eq!(login, Some((Some(user.clone()), roles.clone(), true)));
        }
    }
}

proptest! {
    #![proptest_config(seeded(10_000))]

    #[test]
    fn a_damaged_value_gives_an_error_or_bounded_json(
        (encoding, mut bytes) in stored(),
        damage in vec((any::<Index>(), prop_oneof![any::<u8>(), 0x70..0x7f_u8]), 1..4),
    ) {
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        // The text goes into a header unparsed, so it must be JSON.
        if let Ok(json) = encoding.to_json(&bytes) {
            let value: serde_json::Value = serde_json::from_str(&json)?;
            prop_assert!(value.to_string().len() <= 64 * 1024 + 32 * bytes.len());
        }
        if let Ok(Some(login)) = security::read(encoding, &bytes, Some("email")) {
            prop_assert!(login.roles.len() <= bytes.len());
        }
    }
}
