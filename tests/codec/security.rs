//! Security contexts and CSRF tokens. `recorded` has the ones that Spring wrote.

use edge_session::codec::Encoding::{Jdk, Json, JsonTyped};
use edge_session::codec::Error;
use edge_session::codec::security::{self, Authentication};
use serde_json::{Value, json};

use crate::ENCODINGS;

fn name_of(principal: &Value, field: Option<&str>) -> Option<String> {
    let context = json!({"authentication": {"authenticated": true, "principal": principal}});
    let names = [Json, JsonTyped].map(|encoding| {
        let stored = encoding.encode(&context).unwrap();
        let login = security::read(encoding, &stored, field).unwrap().unwrap();
        assert!(login.logged_in);
        login.name
    });
    assert!(names.iter().all(|name| *name == names[0]), "{names:?}");
    names[0].clone()
}

#[test]
fn a_dotted_path_leads_to_the_name() {
    let principal = json!({"account": {"id": 5_000_000_000_i64, "email": "a@example.com"}});
    let name = |field| name_of(&principal, Some(field));
    assert_eq!(name("account.email").as_deref(), Some("a@example.com"));
    assert_eq!(name("account.id").as_deref(), Some("5000000000"));
    assert_eq!(name("account"), None);
    assert_eq!(name("account.phone"), None);
}

#[test]
fn a_name_is_not_guessed() {
    assert_eq!(name_of(&json!({"username": "a", "name": "b"}), None), None);
    assert_eq!(name_of(&json!(""), None), None);
}

#[test]
fn a_token_that_does_not_say_so_is_no_login() {
    let stored = br#"{"authentication":{"principal":"alice"}}"#;
    let login = security::read(Json, stored, None).unwrap().unwrap();
    assert!(!login.logged_in);
}

#[test]
fn a_one_time_token_in_json_is_a_login_only_once_it_is_checked() {
    let class = "org.springframework.security.authentication.ott.OneTimeTokenAuthenticationToken";
    for (principal, token, logged_in) in
        [(json!("otis"), json!(null), true), (json!("otis"), json!("123"), false), (json!(null), json!(null), false)]
    {
        let stored = json!({"authentication": {"@class": class, "principal": principal, "tokenValue": token}});
        let login = security::read(JsonTyped, stored.to_string().as_bytes(), None).unwrap().unwrap();
        assert_eq!(login.logged_in, logged_in, "{stored}");
    }
}

#[test]
fn a_request_is_no_login_whatever_its_flag_says() {
    let class = "org.springframework.security.oauth2.server.resource.authentication.BearerTokenAuthenticationToken";
    let stored = json!({"authentication": {"@class": class, "authenticated": true, "token": "t", "name": "t"}});
    let login = security::read(JsonTyped, stored.to_string().as_bytes(), None).unwrap().unwrap();
    assert_eq!((login.name, login.logged_in), (None, false));
}

#[test]
fn a_token_that_stands_for_another_has_its_name() {
    let class = |name| format!("org.springframework.security.{name}");
    let exchanged = class("oauth2.server.authorization.authentication.OAuth2TokenExchangeCompositeAuthenticationToken");
    let assertion = class("saml2.provider.service.authentication.Saml2ResponseAssertion");
    let wrap = |subject| json!({"@class": exchanged, "subject": subject});
    for (token, name) in [
        (wrap(json!({"principal": "a"})), Some("a")),
        ((0..20).fold(json!({"principal": "a"}), |inner, _| wrap(inner)), None),
        (json!({"principal": {"@class": assertion, "nameId": "b"}}), Some("b")),
        (json!({"principal": {"principalClaimName": "upn", "claims": {"sub": "7", "upn": "c"}}}), Some("c")),
    ] {
        let stored = json!({"authentication": token}).to_string();
        let login = security::read(JsonTyped, stored.as_bytes(), None).unwrap().unwrap();
        assert_eq!(login.name.as_deref(), name, "{stored}");
    }
}

#[test]
fn another_value_is_not_a_context() {
    for encoding in ENCODINGS {
        let read = |bytes: &[u8]| security::read(encoding, bytes, None);
        assert_eq!(read(&encoding.string("a")), Err(Error::NotSecurityContext));
        assert_eq!(read(b"\xff"), Err(Error::Malformed));
        assert_eq!(read(b""), Ok(None));
    }
}

#[test]
fn a_written_login_drops_blank_roles_and_is_hidden_from_origins() {
    let roles = ["ROLE_B", "", " \t", "ROLE_A"].map(String::from);
    for encoding in [Jdk, JsonTyped] {
        let stored = security::write(encoding, "alice", &roles);
        let expected = Authentication {
            name: Some("alice".into()),
            roles: vec!["ROLE_B".into(), "ROLE_A".into()],
            logged_in: true,
        };
        assert_eq!(security::read(encoding, &stored, None), Ok(Some(expected)));
        assert_eq!(encoding.decode(&stored), Err(Error::Credentials));
    }
}

#[test]
fn no_csrf_token_is_written_that_spring_could_not_read() {
    assert_eq!(security::write_csrf(Json, false, "token"), None);
    assert_eq!(security::write_csrf(Jdk, false, ""), None);
}

#[test]
fn the_mask_comes_first_in_url_safe_base64() {
    // fb ff fe, then "abc" XOR those: 9a 9d 9d.
    assert_eq!(security::mask_csrf("abc", b"\xfb\xff\xfe"), "-__-mp2d");
}
