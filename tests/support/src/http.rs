//! HTTP/1.1 on a bare socket, so that a test controls every byte and every pause.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::wait::PATIENCE;

/// A request or a response, as it was read. Header names are in lower case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Message {
    pub status: u16,
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Message {
    pub fn all(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(n, _)| n == name).map(|(_, value)| value.as_str()).collect()
    }

    /// A header that must not come twice.
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut values = self.all(name);
        assert!(values.len() < 2, "{name} is repeated: {values:?}");
        values.pop()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, 200, "{self:?}");
        self
    }

    /// Checks that this is one of the edge's errors, and gives its detail.
    #[track_caller]
    pub fn problem(&self, status: u16, name: &str) -> String {
        assert_eq!((self.status, self.header("content-type")), (status, Some("application/problem+json")), "{self:?}");
        let problem = self.json();
        assert_eq!(problem["type"], format!("urn:edge-session:{name}"), "{problem}");
        assert_eq!(problem["status"], status);
        problem["detail"].as_str().unwrap().to_owned()
    }

    /// The request as it reached the echoing origin.
    #[track_caller]
    pub fn seen(&self) -> Self {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not from the origin: {self:?}"))
    }

    /// The `Edge-Session` of a request.
    pub fn context(&self) -> Option<Value> {
        self.header("edge-session").map(|json| serde_json::from_str(json).unwrap())
    }

    /// The line that sets or clears the session cookie.
    pub fn session_cookie(&self) -> Option<&str> {
        self.all("set-cookie").into_iter().find(|line| line.starts_with("SESSION="))
    }
}

#[derive(Clone)]
pub struct Request {
    method: String,
    target: String,
    headers: Vec<(String, String)>,
    body: Option<String>,
}

impl Request {
    pub fn new(method: &str, target: &str) -> Self {
        Self { method: method.into(), target: target.into(), headers: Vec::new(), body: None }
    }

    pub fn get(target: &str) -> Self {
        Self::new("GET", target)
    }

    pub fn post(target: &str) -> Self {
        Self::new("POST", target).body("")
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub fn body(mut self, body: impl ToString) -> Self {
        self.body = Some(body.to_string());
        self
    }

    /// Has the echoing origin add this header to its response.
    pub fn answer(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.header("x-answer", BASE64_STANDARD.encode([name.as_bytes(), b": ", value.as_ref(), b"\r\n"].concat()))
    }

    pub fn answer_status(self, status: u16) -> Self {
        self.header("x-status", status)
    }

    pub fn update(self, update: impl ToString) -> Self {
        self.answer("Edge-Session-Update", update.to_string())
    }

    /// Sends the request and leaves the response unread.
    pub fn open(&self, port: u16) -> io::Result<Wire> {
        let mut text = format!("{} {} HTTP/1.1\r\n", self.method, self.target);
        if !self.headers.iter().any(|(name, _)| name == "host") {
            text += &format!("host: 127.0.0.1:{port}\r\n");
        }
        text.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        text +=
            &self.body.as_ref().map_or("\r\n".into(), |body| format!("content-length: {}\r\n\r\n{body}", body.len()));
        let mut wire = Wire::connect(port)?;
        wire.write(text)?;
        Ok(wire)
    }

    pub fn try_send(&self, port: u16) -> io::Result<Message> {
        let mut wire = self.open(port)?;
        if self.method == "HEAD" { wire.head() } else { wire.message() }
    }

    #[track_caller]
    pub fn send(&self, port: u16) -> Message {
        self.try_send(port).expect("no response")
    }
}

/// One end of a connection.
pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub(crate) fn new(stream: TcpStream) -> Self {
        let _ = stream.set_nodelay(true);
        let _ = stream.set_read_timeout(Some(PATIENCE));
        Self(BufReader::new(stream))
    }

    pub fn connect(port: u16) -> io::Result<Self> {
        TcpStream::connect(("127.0.0.1", port)).map(Self::new)
    }

    /// Exactly this many bytes.
    pub fn read(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }

    /// All that comes until the other end closes.
    pub fn rest(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.read_to_end(&mut bytes).map(|_| bytes)
    }

    /// The last chunk and its trailers, as text.
    pub fn trailers(&mut self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.lines()?).into_owned())
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    /// Closes the sending half.
    pub fn stop_writing(&mut self) -> io::Result<()> {
        self.0.get_ref().shutdown(Shutdown::Write)
    }

    pub fn write_chunk(&mut self, text: &str) -> io::Result<()> {
        self.write(format!("{:x}\r\n{text}\r\n", text.len()))
    }

    pub fn message(&mut self) -> io::Result<Message> {
        let mut message = self.head()?;
        message.body = self.body(&message)?;
        Ok(message)
    }

    pub fn head(&mut self) -> io::Result<Message> {
        let first = String::from_utf8_lossy(&self.line()?).into_owned();
        let mut message = match first.split(' ').collect::<Vec<_>>()[..] {
            [version, status, ..] if version.starts_with("HTTP/") => {
                Message { status: status.trim().parse().map_err(io::Error::other)?, ..Message::default() }
            }
            [method, target, _] => Message { method: method.into(), target: target.into(), ..Message::default() },
            _ => return Err(io::Error::other("not HTTP")),
        };
        let (lines, mut slots) = (self.lines()?, [httparse::EMPTY_HEADER; 1024]);
        let (_, headers) = httparse::parse_headers(&lines, &mut slots).map_err(io::Error::other)?.unwrap();
        let pair = |h: &httparse::Header| (h.name.to_ascii_lowercase(), String::from_utf8_lossy(h.value).into_owned());
        message.headers = headers.iter().map(pair).collect();
        if message.status == 100 { self.head() } else { Ok(message) }
    }

    pub fn body(&mut self, head: &Message) -> io::Result<String> {
        let mut body = Vec::new();
        if head.header("transfer-encoding").is_some() {
            while let Some(chunk) = self.chunk()? {
                body.extend(chunk);
            }
        } else if let Some(length) = head.header("content-length").filter(|_| head.status != 304) {
            body.resize(length.parse().map_err(io::Error::other)?, 0);
            self.0.read_exact(&mut body)?;
        } else if !matches!(head.status, 0 | 204 | 304) {
            self.0.read_to_end(&mut body)?;
        }
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    /// None at the body's proper end.
    pub fn chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        let (_, size) =
            httparse::parse_chunk_size(&self.line()?).map_err(|_| io::Error::other("a bad chunk"))?.unwrap();
        let mut chunk = vec![0; size as usize];
        self.0.read_exact(&mut chunk)?;
        self.lines()?;
        Ok((size > 0).then_some(chunk))
    }

    /// Up to and including an empty line.
    fn lines(&mut self) -> io::Result<Vec<u8>> {
        let mut lines = self.line()?;
        while lines != b"\r\n" && !lines.ends_with(b"\r\n\r\n") {
            lines.extend(self.line()?);
        }
        Ok(lines)
    }

    fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        if line.ends_with(b"\n") { Ok(line) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}
