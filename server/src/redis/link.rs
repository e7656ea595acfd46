//! One connection to Redis that has logged in and chosen its database.

use std::io;

use bytes::BytesMut;
use edge_session::args;
use edge_session::config::RedisUrl;
use edge_session::redis::{Answer, Error};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf, split};

use super::protocol::{Decoder, encode};
use crate::origin::{Endpoint, Transport};
use crate::tls;

const READ_BYTES: usize = 16 * 1024;

/// Its two directions, which can be used at once.
pub struct Link {
    pub commands: Commands,
    pub replies: Replies,
}

pub struct Commands(WriteHalf<Box<dyn Transport>>);

pub struct Replies {
    stream: ReadHalf<Box<dyn Transport>>,
    buffer: BytesMut,
    decoder: Decoder,
}

impl Link {
    /// The caller sets the time limit.
    pub async fn open(url: &str) -> Result<Self, Error> {
        let url = RedisUrl::parse(url).ok_or_else(|| Error::broken("the address is not valid"))?;
        let (stream, commands) = split(connect(&url).await.map_err(broken)?);
        let replies = Replies { stream, buffer: BytesMut::new(), decoder: Decoder::default() };
        let mut link = Self { commands: Commands(commands), replies };
        if let login @ [_, ..] = url.login().as_slice() {
            link.prepare("AUTH", login).await?;
        }
        if url.database != 0 {
            link.prepare("SELECT", &args![url.database.to_string()]).await?;
        }
        Ok(link)
    }

    /// A connection whose set-up Redis refuses is of no use, so that counts as a broken one.
    async fn prepare(&mut self, command: &str, arguments: &[Vec<u8>]) -> Result<(), Error> {
        self.commands.send(&encode(command, arguments)).await?;
        self.replies.next().await?.map(drop).map_err(|refusal| Error::broken(&format!("at {command}, {refusal}")))
    }
}

impl Commands {
    /// Writes encoded commands.
    pub async fn send(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.0.write_all(bytes).await.map_err(broken)?;
        self.0.flush().await.map_err(broken)
    }
}

impl Replies {
    /// The next reply or message, unless the connection fails. Nothing is lost if the wait is given up.
    pub async fn next(&mut self) -> Result<Answer, Error> {
        loop {
            if let Some(answer) = self.decoder.decode(&mut self.buffer)? {
                return Ok(answer);
            }
            self.buffer.reserve(READ_BYTES);
            if self.stream.read_buf(&mut self.buffer).await.map_err(broken)? == 0 {
                return Err(Error::broken("Redis closed it"));
            }
        }
    }
}

async fn connect(url: &RedisUrl) -> io::Result<Box<dyn Transport>> {
    let endpoint = format!("tcp://{}", url.node).parse().ok().as_ref().and_then(Endpoint::of);
    let endpoint = endpoint.ok_or_else(|| io::Error::other("the address is not valid"))?;
    let (tcp, _) = endpoint.connect().await?;
    Ok(match url.has_tls() {
        true => Box::new(tls::connect_to_redis(&endpoint.host, tcp, url.is_insecure()).await?),
        false => tcp,
    })
}

fn broken(error: io::Error) -> Error {
    Error::broken(&error.to_string())
}
