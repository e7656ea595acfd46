//! Spin's connections to Redis. It reports most failures as text, which is read here.

use spin_sdk::redis::{Connection, Error, RedisParameter, RedisResult};

use super::Spin;
use crate::redis::{self, Driver, Value};

impl Driver for Spin {
    type Connection = Connection;

    async fn open(url: &str) -> Result<Connection, redis::Error> {
        Connection::open(url).await.map_err(translate)
    }

    async fn execute(connection: &Connection, command: &str, arguments: &[Vec<u8>]) -> redis::Answer {
        let arguments = arguments.iter().cloned().map(RedisParameter::Binary);
        let reply = connection.execute(command, arguments).await.map_err(translate)?;
        let value = |result| match result {
            RedisResult::Nil => Value::Nil,
            RedisResult::Int64(number) => Value::Int(number),
            RedisResult::Binary(bytes) => Value::Bytes(bytes),
            RedisResult::Status(text) => Value::Bytes(text.into_bytes()),
        };
        Ok(reply.into_iter().map(value).collect())
    }
}

fn translate(error: Error) -> redis::Error {
    match error {
        Error::InvalidAddress => redis::Error::Denied(
            "redis_url, or a node that Redis named, is not in the manifest's allowed_outbound_hosts",
        ),
        Error::Other(text) => from_text(&text),
        Error::TooManyConnections => redis::Error::broken("too many connections"),
        Error::TypeError => redis::Error::from_reply("WRONGTYPE", "a key has the wrong type"),
    }
}

/// Spin's client gives its own names to the codes that it knows, and passes others as they are.
fn from_text(text: &str) -> redis::Error {
    let signalled = text.strip_prefix("An error was signalled by the server - ");
    let (name, detail) = signalled.unwrap_or(text).split_once(": ").unwrap_or_default();
    let is_code = name.len() > 2 && name.bytes().all(|byte| byte.is_ascii_uppercase());
    match signalled.is_some() || is_code {
        true => redis::Error::from_reply(&name.trim_end_matches("Error").to_ascii_uppercase(), detail),
        false => redis::Error::broken(text),
    }
}
