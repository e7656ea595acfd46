//! What the Spring applications left in Redis. tests/spring/README.md says how to record it.

use std::collections::BTreeMap;

use edge_session::codec::Encoding::{self, Jdk, Json, JsonTyped};
use edge_session::codec::Error;
use edge_session::codec::security::{self, Authentication};
use serde_json::{Value, json};

const CONTEXT: &str = "SPRING_SECURITY_CONTEXT";

/// One application's dumps: for each scenario, every key and its content.
pub(crate) struct Recording {
    pub(crate) name: String,
    pub(crate) encoding: Encoding,
    dumps: Value,
}

pub(crate) fn recordings() -> Vec<Recording> {
    let serializers = [("jdk", Jdk), ("json", Json), ("typed", JsonTyped), ("security", JsonTyped)];
    let load = |boot: &str, (serializer, encoding): (&str, Encoding)| {
        let name = format!("{boot}-{serializer}");
        // Cargo runs tests in the package's root.
        let text = std::fs::read_to_string(format!("tests/data/spring/{name}.json")).unwrap();
        Recording { name, encoding, dumps: serde_json::from_str(&text).unwrap() }
    };
    let both = ["boot3", "boot4"].map(|boot| serializers.map(|one| load(boot, one)));
    both.into_iter().flatten().collect()
}

impl Recording {
    fn bytes(&self, value: &Value) -> Vec<u8> {
        let text = value.as_str().unwrap();
        match self.encoding {
            Jdk => hex::decode(text).unwrap(),
            Json | JsonTyped => text.into(),
        }
    }

    /// The scenario's one session, as its id and its hash.
    fn session(&self, scenario: &str) -> (&str, BTreeMap<&str, Vec<u8>>) {
        let mut keys = self.dumps[scenario].as_object().unwrap().iter();
        let hash = keys.find_map(|(key, content)| Some((key, content.as_object()?)));
        let (key, hash) = hash.unwrap();
        let fields = hash.iter().map(|(name, v)| (name.as_str(), self.bytes(v)));
        (key.rsplit(':').next().unwrap(), fields.collect())
    }

    pub(crate) fn attribute(&self, scenario: &str, name: &str) -> Vec<u8> {
        self.session(scenario).1[&*format!("sessionAttr:{name}")].clone()
    }

    /// Each sample's name and bytes.
    pub(crate) fn samples(&self) -> impl Iterator<Item = (&str, Vec<u8>)> {
        let hash = self.session("samples").1.into_iter();
        hash.filter_map(|(field, bytes)| Some((field.strip_prefix("sessionAttr:")?, bytes)))
    }

    fn sample(&self, name: &str) -> Result<Value, Error> {
        self.encoding.decode(&self.attribute("samples", name))
    }

    fn login(&self, scenario: &str, field: Option<&str>) -> Option<Authentication> {
        let mut login = security::read(self.encoding, &self.attribute(scenario, CONTEXT), field)
            .unwrap_or_else(|error| panic!("{} {scenario}: {error}", self.name))?;
        // Security 7 adds this to a password login.
        login.roles.retain(|role| role != "FACTOR_PASSWORD");
        Some(login)
    }

    /// Whether Spring can read its own security context back, and so run a form login.
    fn has_form_login(&self) -> bool {
        self.encoding == Jdk || self.name.ends_with("security")
    }
}

pub(crate) fn every_value() -> Vec<(Encoding, Vec<u8>)> {
    let mut values = Vec::new();
    for recording in recordings() {
        for scenario in recording.dumps.as_object().unwrap().keys() {
            let hash = recording.session(scenario).1;
            values.extend(hash.into_values().map(|bytes| (recording.encoding, bytes)));
        }
    }
    values
}

fn expect_samples(recording: &Recording, expected: &Value) {
    for (name, value) in expected.as_object().unwrap() {
        let sample = recording.sample(name);
        assert_eq!(sample.as_ref(), Ok(value), "{} {name}", recording.name);
    }
}

fn login(name: &str, roles: &[&str], logged_in: bool) -> Option<Authentication> {
    Some(Authentication {
        name: Some(name.to_owned()),
        roles: roles.iter().map(ToString::to_string).collect(),
        logged_in,
    })
}

#[test]
fn java_types_read_alike_in_every_encoding() {
    let line = json!({"sku": "tea", "count": 2, "price": 4.5});
    let expected = json!({
        "string": "Zoë \"日本\" 😀 /\\\0\u{8}\t\n\u{c}\r\u{1f}\u{7f}",
        "boxed": [true, -1, 2, 3, 4, 0.1, 1.5, "x"],
        "long": i64::MIN,
        "enum": "MONDAY",
        "uuid": "0b9f6c1e-7d52-4a38-9c41-5e2f8a6d3b70",
        "decimal": -19.9,
        "decimalSmall": 0.005,
        "currency": "EUR",
        "uri": "https://example.com/a?b",
        "atomics": [5, true],
        "zone": "Asia/Tokyo",
        "period": "P1Y2M3D",
        "monthDay": "--02-29",
        "reversed": ["b", "a"],
        "enumSet": ["MONDAY"],
        "enumMap": {"MONDAY": 1},
        "numberKeys": {"1": "a", "2": "b"},
        "empties": [[], [], {}],
        "singles": [[1], [2], [3]],
        "arrays": [[[1], []], [0.5], [true]],
        "likeHint": ["java.net.URL", "http://example.com/"],
        "form": {"password": "typed by the user"},
        "cart": {
            "id": 7,
            "lines": [line, line],
            "hosts": ["example.com", "b"],
            "delivery": "FRIDAY",
            "coupon": null,
        },
    });
    for recording in recordings() {
        expect_samples(&recording, &expected);
    }
}

#[test]
fn every_collection_and_map_is_plain() {
    for recording in recordings() {
        let hash = recording.session("samples").1;
        for (prefix, count, expected) in
            [("sessionAttr:ab ", 21, json!(["a", "b"])), ("sessionAttr:kv ", 11, json!({"k": "v"}))]
        {
            let samples = hash.iter().filter(|(name, _)| name.starts_with(prefix));
            assert_eq!(samples.clone().count(), count, "{}", recording.name);
            for (name, bytes) in samples {
                let value = recording.encoding.decode(bytes);
                assert_eq!(value.as_ref(), Ok(&expected), "{} {name}", recording.name);
            }
        }
    }
}

#[test]
fn times_and_big_numbers_in_streams_lose_nothing() {
    let expected = json!({
        "decimalRound": 12_000,
        "decimalLong": "12345678901234567890.123456789",
        "bigInteger": "1180591620717411303424",
        "bytes": [1, 2, -3],
        "locale": "fr_CA",
        "date": 1_700_000_000_123_i64,
        "timestamp": 1_700_000_000_123_i64,
        "instant": "2024-02-29T23:59:59.120Z",
        "instantEarly": "-0001-12-31T00:00:00.000000001Z",
        "instantLast": "+1000000000-12-31T23:59:59.999999999Z",
        "localDate": "2024-02-29",
        "localTime": "00:00:00",
        "localDateTime": "2024-02-29T10:15:30.000123",
        "offsetTime": "10:15:00-03:30",
        "offsetDateTime": "2024-02-29T10:15:30+00:19:32",
        "zonedDateTime": "2024-02-29T10:00:00+01:00[Europe/Paris]",
        "zonedUtc": "2024-02-29T10:00:00Z",
        "duration": "PT-1.500S",
        "year": "2024",
        "yearMonth": "2024-02",
    });
    for recording in recordings().iter().filter(|r| r.encoding == Jdk) {
        expect_samples(recording, &expected);
        assert_eq!(recording.sample("cycle"), Err(Error::TooDeep));
        assert_eq!(recording.sample("notFinite"), Err(Error::NoJsonForm));
        assert_eq!(recording.sample("bitSet"), Err(Error::NoJsonForm));
    }
}

#[test]
fn big_numbers_with_hints_lose_nothing() {
    let expected = json!({"decimalLong": "12345678901234567890.123456789", "bigInteger": "1180591620717411303424"});
    for recording in recordings().iter().filter(|r| r.encoding == JsonTyped) {
        expect_samples(recording, &expected);
    }
}

#[test]
fn credentials_inside_an_attribute_stay_there() {
    for recording in recordings() {
        let mut secrets = vec!["secretUser", "secretLogin", "secretToken"];
        // Without hints, an application's own class is a map like any other.
        if recording.encoding != Json {
            secrets.push("secretMember");
        }
        for name in secrets {
            let sample = recording.sample(name);
            assert_eq!(sample, Err(Error::Credentials), "{} {name}", recording.name);
        }
    }
}

#[test]
fn every_kind_of_login_gives_its_name_and_roles() {
    let cases = [
        ("oauth2", login("583231", &["OAUTH2_USER", "SCOPE_read"], true)),
        ("oidc", login("jane", &["OIDC_USER", "SCOPE_openid"], true)),
        ("saml", login("sam@example.com", &["ROLE_STAFF"], true)),
        ("pre-authenticated", login("rita", &["ROLE_PROXY"], true)),
        ("remembered", login("rita", &["ROLE_USER"], true)),
        ("named", login("Zoë 😀", &["ROLE_USER", "ROLE_ADMIN"], true)),
        ("unauthenticated", login("eve", &[], false)),
        ("empty", None),
    ];
    for recording in recordings() {
        for (scenario, expected) in &cases {
            // A field that these principals lack changes nothing.
            for field in [None, Some("mail")] {
                let login = recording.login(scenario, field);
                assert_eq!(login, *expected, "{} {scenario}", recording.name);
            }
        }
        let anonymous = recording.login("anonymous", None);
        let expected = login("anonymousUser", &["ROLE_ANONYMOUS"], false);
        assert_eq!(anonymous, expected, "{}", recording.name);
    }
}

#[test]
fn logins_that_only_some_serializers_can_store_give_their_name_and_roles() {
    let request = Some(Authentication { name: None, roles: Vec::new(), logged_in: false });
    for (scenario, expected, count) in [
        ("passkey", login("pascal", &["ROLE_USER"], true), 7),
        ("one-time", login("otis", &["ROLE_USER"], true), 7),
        ("jwt", login("jay", &["SCOPE_read"], true), 6),
        ("opaque", login("opal", &["SCOPE_read"], true), 6),
        ("one-time-request", request.clone(), 6),
        ("bearer-request", request, 6),
    ] {
        let mut recordings = recordings();
        recordings.retain(|recording| recording.dumps.get(scenario).is_some());
        assert_eq!(recordings.len(), count, "{scenario}");
        for recording in recordings {
            assert_eq!(recording.login(scenario, None), expected, "{} {scenario}", recording.name);
        }
    }
}

#[test]
fn a_class_of_the_jdk_without_a_listed_form_is_left_out() {
    for recording in recordings() {
        assert_eq!(recording.sample("jdkEnum"), Ok(json!("HALF_UP")), "{}", recording.name);
        // Without hints, only a key can be known, by its shape.
        let (names, error) = match recording.encoding {
            Json => (&["key", "keyInside"][..], Error::Credentials),
            Jdk | JsonTyped => (&["key", "keyInside", "jmxList", "bitSet"][..], Error::NoJsonForm),
        };
        for name in names {
            assert_eq!(recording.sample(name), Err(error), "{} {name}", recording.name);
        }
    }
}

#[test]
fn an_own_principal_needs_its_field_named() {
    for recording in recordings().iter().filter(|r| r.has_form_login()) {
        let unnamed = recording.login("member", None).unwrap();
        assert_eq!((unnamed.name, unnamed.logged_in), (None, true));
        let expected = login("carol@example.com", &["ROLE_MEMBER"], true);
        assert_eq!(recording.login("member", Some("email")), expected);
        let by_path = recording.login("member", Some("card.number")).unwrap();
        assert_eq!(by_path.name.as_deref(), Some("5000000000"));
    }
}

#[test]
fn each_layouts_fields_and_members_are_byte_exact() {
    for recording in recordings() {
        let encoding = recording.encoding;
        for (layout, member_count) in
            [("plain", 0), ("indexed", 2), ("indexed-sorted", 2), ("reactive", 0), ("reactive-indexed", 3)]
        {
            let (id, hash) = recording.session(layout);
            for time in ["creationTime", "lastAccessedTime"] {
                let millis = encoding.read_integer(&hash[time]).unwrap();
                assert_eq!(encoding.long(millis), hash[time]);
            }
            assert_eq!(encoding.int(1800), hash["maxInactiveInterval"]);

            let index = "spring:session:sessions:index:PRINCIPAL_NAME_INDEX_NAME:alice";
            let ours = [id, &format!("expires:{id}"), index].map(|text| encoding.string(text));
            let keys = recording.dumps[layout].as_object().unwrap().values();
            let members = keys.filter_map(Value::as_array).flatten();
            let matching = members.filter(|member| ours.contains(&recording.bytes(member)));
            assert_eq!(matching.count(), member_count, "{} {layout}", recording.name);

            if recording.has_form_login() {
                let expected = login("alice", &["ROLE_USER"], true);
                assert_eq!(recording.login(layout, None), expected);
            }
        }
    }
}

#[test]
fn strings_are_escaped_as_jackson_does() {
    for recording in recordings() {
        let stored = recording.attribute("samples", "string");
        let text = recording.encoding.read_string(&stored).unwrap();
        let mut ours = recording.encoding.string(&text);
        if recording.encoding != Jdk && recording.name.starts_with("boot4") {
            let escaped = String::from_utf8(ours).unwrap();
            ours = escaped.replace(r"\uD83D\uDE00", "😀").into_bytes();
        }
        assert_eq!(ours, stored, "{}", recording.name);
    }
}

#[test]
fn csrf_tokens_are_read_and_written_as_spring_has_them() {
    for recording in recordings().iter().filter(|r| r.has_form_login()) {
        for (scenario, reactive) in [("csrf on plain", false), ("csrf on reactive", true)] {
            let stored = recording.attribute(scenario, security::csrf_attribute(reactive));
            let csrf = security::read_csrf(recording.encoding, &stored).unwrap();
            assert_eq!((&*csrf.header, &*csrf.parameter), ("X-CSRF-TOKEN", "_csrf"));

            let ours = security::write_csrf(recording.encoding, reactive, &csrf.token).unwrap();
            if recording.encoding == Jdk {
                assert_eq!(ours, stored);
            } else {
                let parse = |bytes| serde_json::from_slice::<Value>(bytes).unwrap();
                assert_eq!(parse(&ours), parse(&stored));
            }
        }
    }
}

#[test]
fn the_id_token_of_springs_oidc_login_is_found() {
    for recording in recordings() {
        let id_token = |scenario| security::id_token(recording.encoding, &recording.attribute(scenario, CONTEXT));
        assert_eq!(id_token("oidc").as_deref(), Some("s3cret-id-token"), "{}", recording.name);
    }
}
