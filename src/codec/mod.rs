//! Values as Spring's Redis serializers write them.
//!
//! - Stored bytes are untrusted. Reading runs nothing, never panics, and is bounded in depth, in
//!   values and in output.
//! - Whatever [`Encoding::encode`] accepts, Spring reads without an exception and
//!   [`Encoding::decode`] gives back. One value that Spring can't read fails every request of
//!   that session, so doubt means refusal.
//! - [`Encoding::replace`] keeps the Java types that Spring stored, or refuses.
//! - A value that holds Spring Security's credentials or tokens has no JSON form.
//! - Zero bytes are null in every encoding.

mod data;
mod jdk;
mod json;
mod limits;
mod number;
mod platform;
mod replace;
mod secrets;
pub mod security;
mod stored;
mod view;

use serde_json::Value;

use data::Data;
use stored::{Stored, Type};

/// The serializer behind Spring's `springSessionDefaultRedisSerializer` bean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Java serialization, Spring's default.
    Jdk,
    /// Jackson without type hints.
    Json,
    /// Jackson with default typing: `@class` members and `["class", value]` wrappers.
    JsonTyped,
}

/// Why a value can't be read or written. The text never holds any part of the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The bytes are cut short, damaged or in another encoding.
    #[error("the value is not valid in the configured encoding")]
    Malformed,
    /// The value is nested past the limit, which a cycle always is.
    #[error("the value is nested too deeply or contains itself")]
    TooDeep,
    /// The value has too many parts, or grows too much when its shared parts are spelled out.
    #[error("the value is too large")]
    TooLarge,
    /// Only Java code could say what the value means, or JSON can't express it.
    #[error("the value has no JSON form")]
    NoJsonForm,
    /// The value is or holds a password, a token or another object of Spring Security.
    #[error("the value holds credentials")]
    Credentials,
    /// An integer is above what a Java `Long` holds.
    #[error("an integer does not fit in 64 signed bits")]
    IntegerRange,
    /// An object has the member that Jackson reads as the name of a class to create.
    #[error("the member name \"@class\" is reserved for Jackson's type hints")]
    TypeHint,
    /// The stored value has a Java type that the new one can't be given.
    #[error("it is stored as a Java type that this value would not have; to replace it anyway, also `remove` it")]
    JavaType,
    /// The stored number is of the named Java class, which can't hold the new one.
    #[error("a number does not fit the Java {0} that is stored; to replace it anyway, also `remove` it")]
    NumberRange(&'static str),
    /// The stored value is not of the kind that an edit applies to.
    #[error("what is stored is not {0}")]
    NotA(&'static str),
    /// `SPRING_SECURITY_CONTEXT` holds something else.
    #[error("the value is not a Spring Security context")]
    NotSecurityContext,
}

impl Encoding {
    /// A `String`, byte for byte as Spring writes it, since Redis compares set members as bytes.
    pub fn string(self, text: &str) -> Vec<u8> {
        match self {
            Self::Jdk => jdk::string(text),
            Self::Json | Self::JsonTyped => json::string(text),
        }
    }

    /// A `Long`. JSON doesn't record the width: Spring reads a small one as an `Integer`.
    pub fn long(self, n: i64) -> Vec<u8> {
        match self {
            Self::Jdk => jdk::long(n),
            Self::Json | Self::JsonTyped => n.to_string().into_bytes(),
        }
    }

    /// An `Integer`.
    pub fn int(self, n: i32) -> Vec<u8> {
        match self {
            Self::Jdk => jdk::int(n),
            Self::Json | Self::JsonTyped => self.long(n.into()),
        }
    }

    /// Reads a `Long` or an `Integer`.
    pub fn read_integer(self, bytes: &[u8]) -> Option<i64> {
        match self {
            Self::Jdk => jdk::read_integer(bytes),
            Self::Json | Self::JsonTyped => str::from_utf8(bytes).ok()?.parse().ok(),
        }
    }

    /// Reads a `String`.
    pub fn read_string(self, bytes: &[u8]) -> Option<String> {
        match self {
            Self::Jdk => jdk::read_string(bytes),
            Self::Json | Self::JsonTyped => serde_json::from_slice(bytes).ok(),
        }
    }

    /// An origin's attribute, which Spring reads as `String`, `Boolean`, `Integer` (`Long` past
    /// 32 bits), `Double`, `ArrayList` and `LinkedHashMap`.
    ///
    /// # Errors
    ///
    /// When Spring could not read the value back as the same data.
    pub fn encode(self, value: &Value) -> Result<Vec<u8>, Error> {
        if value.is_null() {
            return Ok(Vec::new());
        }
        limits::check(value)?;
        self.write(&Data::plain(value))
    }

    /// As [`Self::encode`], for an attribute that now holds `stored`, which is empty if it is absent.
    ///
    /// An unchanged value keeps its bytes, and a number its Java type, in lists and maps too. What
    /// `encode` could have written may be replaced by anything, and anything by null.
    ///
    /// # Errors
    ///
    /// Those of [`Self::encode`]. [`Error::JavaType`] or [`Error::NumberRange`] when Java code that
    /// casts the stored value would fail on the new one, or the stored value has no JSON form.
    pub fn replace(self, stored: &[u8], value: &Value) -> Result<Vec<u8>, Error> {
        if stored.is_empty() || value.is_null() {
            return self.encode(value);
        }
        let shown = self.decode(stored).map_err(|_| Error::JavaType)?;
        if replace::is_unchanged(&shown, value) {
            return Ok(stored.to_vec());
        }
        limits::check(value)?;
        let mut data = Data::plain(value);
        replace::keep_types(&mut data, &self.types(stored)?)?;
        self.write(&data)
    }

    /// The stored number plus `amount`, in the stored Java type. Nothing counts as 0.
    ///
    /// # Errors
    ///
    /// [`Error::NotA`] when something else is stored, and those of [`Self::replace`].
    pub fn increment(self, stored: &[u8], amount: &serde_json::Number) -> Result<Vec<u8>, Error> {
        let shown = self.decode(stored)?;
        if shown.is_null() {
            return self.encode(&amount.clone().into());
        }
        match self.types(stored)?.class {
            Type::Number(class) => {
                self.replace(stored, &class.sum(&shown, amount).ok_or(Error::NumberRange(class.name()))?)
            }
            _ => Err(Error::NotA("a number")),
        }
    }

    fn types(self, stored: &[u8]) -> Result<Stored, Error> {
        Ok(match self {
            Self::Jdk => jdk::Graph::parse(stored)?.root().types(),
            Self::Json | Self::JsonTyped => json::types(&json::parse(stored)?, self == Self::JsonTyped),
        })
    }

    fn write(self, data: &Data<'_>) -> Result<Vec<u8>, Error> {
        match self {
            Self::Jdk => Ok(jdk::encode(data)),
            Self::Json | Self::JsonTyped => json::encode(data, self == Self::JsonTyped),
        }
    }

    /// A stored attribute as plain JSON, without type hints.
    ///
    /// # Errors
    ///
    /// When the attribute must be left out. No part of it is given, because an origin that wrote
    /// a partial value back would destroy the rest.
    pub fn decode(self, bytes: &[u8]) -> Result<Value, Error> {
        if bytes.is_empty() {
            return Ok(Value::Null);
        }
        match self {
            Self::Jdk => serde_json::from_slice(self.to_json(bytes)?.as_bytes()).map_err(|_| Error::NoJsonForm),
            Self::Json | Self::JsonTyped => json::decode(bytes, self == Self::JsonTyped),
        }
    }

    /// As [`Self::decode`], as compact text.
    ///
    /// # Errors
    ///
    /// Those of [`Self::decode`].
    pub fn to_json(self, bytes: &[u8]) -> Result<String, Error> {
        let mut json = Vec::new();
        self.append_json(bytes, &mut json)?;
        String::from_utf8(json).map_err(|_| Error::NoJsonForm)
    }

    /// As [`Self::to_json`]. After an error, `json` may end in a part of the value.
    pub(crate) fn append_json(self, bytes: &[u8], json: &mut Vec<u8>) -> Result<(), Error> {
        match self {
            Self::Jdk if !bytes.is_empty() => jdk::append_json(bytes, json),
            _ => serde_json::to_writer(json, &self.decode(bytes)?).map_err(|_| Error::NoJsonForm),
        }
    }

    /// The message that makes Spring's listeners fire `SessionCreatedEvent`.
    pub fn created_payload(self, created: i64, accessed: i64, interval: i32) -> Vec<u8> {
        let hint = match self {
            Self::Jdk => return jdk::created_payload(created, accessed, interval),
            Self::Json => "",
            Self::JsonTyped => r#""@class":"java.util.HashMap","#,
        };
        // The times are bare, since Spring Security's allow-list rejects a `java.lang.Long` hint.
        format!(r#"{{{hint}"creationTime":{created},"lastAccessedTime":{accessed},"maxInactiveInterval":{interval}}}"#)
            .into_bytes()
    }
}
