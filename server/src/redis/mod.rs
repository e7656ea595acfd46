//! Bare connections to Redis, from redis-rs. The core does the timing out, the reconnecting, and
//! all that concerns Cluster and Sentinel.

use edge_session::redis::{Answer, Driver, Error, Value};
use redis::aio::{MultiplexedConnection, PubSub};
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, Cmd, IntoConnectionInfo, RedisError, RedisResult};

use crate::host::Native;
use crate::large_sessions;

/// Commands that may wait to be written in one go. Further callers wait their turn.
const PIPELINE: usize = 1024;

impl Driver for Native {
    type Connection = MultiplexedConnection;

    async fn open(url: &str) -> Result<MultiplexedConnection, Error> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_pipeline_buffer_size(PIPELINE);
        // Boxed, or each request's future would have room for a TLS handshake.
        let opening = Box::pin(async { client(url)?.get_multiplexed_async_connection_with_config(&config).await });
        opening.await.map_err(translate)
    }

    async fn execute(connection: &MultiplexedConnection, command: &str, arguments: &[Vec<u8>]) -> Answer {
        let bytes = command.len() + arguments.iter().map(Vec::len).sum::<usize>();
        let mut call = Cmd::with_capacity(1 + arguments.len(), bytes);
        call.arg(command).arg(arguments);
        let reply = connection.clone().send_packed_command(&call).await.map_err(translate)?;
        let mut values = Vec::new();
        flatten(reply, &mut values)?;
        large_sessions::count_reply(&values);
        Ok(values)
    }
}

/// A connection for subscriptions.
pub async fn subscriber(url: &str) -> Result<PubSub, Error> {
    client(url).map_err(translate)?.get_async_pubsub().await.map_err(translate)
}

/// The core's error for one of redis-rs.
pub fn translate(error: RedisError) -> Error {
    match error.code() {
        Some(code) => Error::from_reply(code, error.detail().unwrap_or_default()),
        None => Error::broken(&error.to_string()),
    }
}

fn client(url: &str) -> RedisResult<Client> {
    let info = url.into_connection_info()?.set_tcp_settings(TcpSettings::default().set_nodelay(true));
    // `CLIENT SETINFO` would need a right of its own in an ACL.
    let login = info.redis_settings().clone().set_skip_set_lib_name();
    Client::open(info.set_redis_settings(login))
}

fn flatten(reply: redis::Value, values: &mut Vec<Value>) -> Result<(), Error> {
    match reply {
        redis::Value::Nil => values.push(Value::Nil),
        redis::Value::Int(number) => values.push(Value::Int(number)),
        redis::Value::BulkString(bytes) => values.push(Value::Bytes(bytes)),
        redis::Value::SimpleString(text) => values.push(Value::Bytes(text.into_bytes())),
        redis::Value::Okay => values.push(Value::Bytes(b"OK".into())),
        redis::Value::Array(items) => {
            values.reserve(items.len());
            items.into_iter().try_for_each(|item| flatten(item, values))?;
        }
        redis::Value::ServerError(error) => {
            return Err(Error::from_reply(error.code(), error.details().unwrap_or_default()));
        }
        _ => return Err(Error::broken("the reply has a type that was not asked for")),
    }
    Ok(())
}
