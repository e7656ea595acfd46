//! Reads the text of `INFO`. Hosted services leave much of it out, so any field may be missing.

use super::{Answer, Error};

/// What one server has told of itself.
pub struct Info(pub String);

impl Info {
    /// From the answer to `INFO`. It is empty where an ACL forbids that command.
    pub fn from_answer(answer: Answer) -> Result<Self, Error> {
        match answer {
            Ok(reply) => Ok(Self(reply.first().map(|text| text.text().to_owned()).unwrap_or_default())),
            Err(Error::Refused(_)) => Ok(Self(String::new())),
            Err(error) => Err(error),
        }
    }

    /// One field's value.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
    }
}
