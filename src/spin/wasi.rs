//! Converts between WASI's HTTP types and the `http` crate's. The SDK's own conversions would copy each
//! body through guest memory; a body that is handed on unread is moved by the host, trailers included.

use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderMap, HeaderName, StatusCode};
use spin_sdk::wasip3::http::types::{ErrorCode, Fields, Method, Request, RequestOptions, Response, Scheme};
use spin_sdk::wasip3::wit_bindgen::{FutureReader, StreamReader, StreamResult};
use spin_sdk::wasip3::{self, wit_future, wit_stream};

use crate::header::Headers;
use crate::host::SendError;
use crate::message::{self, Head, Reply};
use crate::problem::{Kind, Problem};
use crate::time::{MINUTE, Millis};

/// Spin's default for each of its timeouts.
const SPINS_TIMEOUT: Millis = 10 * MINUTE;
const CHUNK_BYTES: usize = 16 * 1024;

/// A body's bytes, if it has any, and its trailers.
pub type Body = (Option<StreamReader<u8>>, FutureReader<Result<Option<Fields>, ErrorCode>>);

/// The head of a request that Spin has handed over.
pub fn head(request: &Request) -> Result<Head, Problem> {
    let (mut head, ()) = http::Request::new(()).into_parts();
    head.method = match request.get_method() {
        Method::Get => http::Method::GET,
        Method::Head => http::Method::HEAD,
        Method::Post => http::Method::POST,
        Method::Put => http::Method::PUT,
        Method::Delete => http::Method::DELETE,
        Method::Connect => http::Method::CONNECT,
        Method::Options => http::Method::OPTIONS,
        Method::Trace => http::Method::TRACE,
        Method::Patch => http::Method::PATCH,
        Method::Other(name) => name.parse().map_err(|error| Kind::BadRequest.because(error))?,
    };
    let target = request.get_path_with_query().unwrap_or_else(|| "/".into());
    head.uri = http::uri::PathAndQuery::try_from(target).map_err(|error| Kind::BadRequest.because(error))?.into();
    head.headers = header_map(&request.get_headers());
    if !head.headers.contains_key(HOST) {
        head.headers.add(HOST, request.get_authority().unwrap_or_default());
    }
    Ok(head)
}

/// A copy of the headers.
fn header_map(fields: &Fields) -> HeaderMap {
    let lines = fields.copy_all();
    let mut headers = HeaderMap::try_with_capacity(lines.len()).unwrap_or_default();
    for (name, value) in lines {
        HeaderName::try_from(name).into_iter().zip([value]).for_each(|(name, value)| headers.add(name, value));
    }
    headers
}

/// None if Spin refuses the headers, which may have 128 KiB.
pub fn fields(headers: &HeaderMap) -> Option<Fields> {
    let lines: Vec<_> = headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect();
    Fields::from_list(&lines).ok()
}

/// The request's body, unread.
pub fn body_of(request: Request) -> Body {
    let (contents, trailers) = Request::consume_body(request, wit_future::new(|| Ok(())).1);
    (Some(contents), trailers)
}

/// The head of a response that Spin has received.
pub fn response_head(response: &Response) -> http::response::Parts {
    let (mut head, ()) = http::Response::new(()).into_parts();
    head.status = StatusCode::from_u16(response.get_status_code()).unwrap_or(StatusCode::BAD_GATEWAY);
    head.headers = header_map(&response.get_headers());
    head
}

/// The response's body, unread.
pub fn response_body(response: Response) -> Body {
    let (contents, trailers) = Response::consume_body(response, wit_future::new(|| Ok(())).1);
    (Some(contents), trailers)
}

/// The next bytes of a body. None at its end.
pub async fn read_chunk(contents: &mut StreamReader<u8>) -> Option<Vec<u8>> {
    loop {
        match contents.read(Vec::with_capacity(CHUNK_BYTES)).await {
            (_, chunk) if !chunk.is_empty() => return Some(chunk),
            (StreamResult::Complete(_), _) => {}
            _ => return None,
        }
    }
}

/// None if the body has more than `limit` bytes.
pub async fn read_body((contents, _trailers): Body, limit: usize) -> Option<Vec<u8>> {
    let mut contents = contents?;
    let mut body = Vec::new();
    let mut is_open = true;
    while is_open && body.len() <= limit {
        body.reserve(CHUNK_BYTES);
        let (status, longer) = contents.read(body).await;
        is_open = matches!(status, StreamResult::Complete(_));
        body = longer;
    }
    (body.len() <= limit).then_some(body)
}

/// A body of the edge's own.
pub fn own_body(bytes: Vec<u8>) -> Body {
    let contents = (!bytes.is_empty()).then(|| {
        let (mut writer, reader) = wit_stream::new();
        wasip3::spawn(async move { drop(writer.write_all(bytes).await) });
        reader
    });
    (contents, wit_future::new(|| Ok(None)).1)
}

/// The same body, whose bytes pass at once and whose end waits for `work`. It is copied, since the host would end a
/// body that it moves by itself.
pub fn ending_after((mut contents, trailers): Body, work: impl Future + 'static) -> Body {
    let (mut writer, reader) = wit_stream::new();
    wasip3::spawn(async move {
        while let Some(source) = &mut contents
            && let Some(chunk) = read_chunk(source).await
            && writer.write_all(chunk).await.is_empty()
        {}
        drop(contents);
        work.await;
        drop(writer);
    });
    (Some(reader), trailers)
}

/// A request to send. The timeouts are for the response's head, and between two pieces of its body.
pub fn request(
    head: &Head,
    timeouts: (Millis, Millis),
    connect_timeout: Option<Millis>,
    (contents, trailers): Body,
) -> Result<Request, SendError> {
    let unfit = |what: &str| SendError::Failed(format!("Spin refused the request's {what}"));
    let nanos = |length: Millis| Some(length as u64 * 1_000_000);
    // The first-byte timeout runs from before the connection is made.
    let options = RequestOptions::new();
    options.set_first_byte_timeout(nanos(timeouts.0)).map_err(|_| unfit("timeout"))?;
    if let Some(limit) = connect_timeout {
        options.set_connect_timeout(nanos(limit)).map_err(|_| unfit("timeout"))?;
    }
    if timeouts.1 != SPINS_TIMEOUT {
        options.set_between_bytes_timeout(nanos(timeouts.1)).map_err(|_| unfit("timeout"))?;
    }
    let headers = fields(&head.headers).ok_or_else(|| unfit("headers, which may have 128 KiB"))?;
    let (request, _) = Request::new(headers, contents, trailers, Some(options));
    if head.method != http::Method::GET {
        request.set_method(&Method::Other(head.method.to_string())).map_err(|()| unfit("method"))?;
    }
    let scheme = if head.uri.scheme_str() == Some("https") { Scheme::Https } else { Scheme::Http };
    request.set_scheme(Some(&scheme)).map_err(|()| unfit("scheme"))?;
    request.set_authority(head.uri.authority().map(|host| host.as_str())).map_err(|()| unfit("host"))?;
    request.set_path_with_query(Some(message::target(head))).map_err(|()| unfit("path"))?;
    Ok(request)
}

/// Whether no connection was made, so that nothing of the request can have arrived.
pub fn is_unreachable(code: &ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::ConnectionRefused
            | ErrorCode::ConnectionTimeout
            | ErrorCode::DnsError(_)
            | ErrorCode::DnsTimeout
            | ErrorCode::DestinationNotFound
            | ErrorCode::DestinationUnavailable
            | ErrorCode::DestinationIpUnroutable
            | ErrorCode::TlsProtocolError
            | ErrorCode::TlsCertificateError
    )
}

/// Why Spin got no response.
pub fn send_error(code: ErrorCode) -> SendError {
    let cause = match code {
        ErrorCode::ConnectionTimeout | ErrorCode::ConnectionReadTimeout | ErrorCode::HttpResponseTimeout => {
            return SendError::TooSlow;
        }
        ErrorCode::HttpRequestDenied => "the manifest's allowed_outbound_hosts does not allow this address",
        ErrorCode::ConnectionRefused => "the connection was refused",
        ErrorCode::DnsError(_) | ErrorCode::DnsTimeout => "the host name was not found",
        ErrorCode::TlsProtocolError | ErrorCode::TlsCertificateError => "TLS failed",
        ErrorCode::DestinationIpProhibited => "the host prohibits that address",
        _ => "the connection ended without a valid response",
    };
    SendError::Failed(cause.to_owned())
}

/// A response of the edge's own.
pub fn reply_with(reply: Reply) -> Result<Response, ErrorCode> {
    let (mut head, body) = reply.into_parts();
    if head.status != StatusCode::NO_CONTENT {
        head.headers.add(CONTENT_LENGTH, body.len().to_string());
    }
    let headers = fields(&head.headers).ok_or(ErrorCode::HttpResponseHeaderSectionSize(None))?;
    response(head.status, headers, own_body(body))
}

/// A response from its parts.
pub fn response(status: StatusCode, headers: Fields, (contents, trailers): Body) -> Result<Response, ErrorCode> {
    let (response, _) = Response::new(headers, contents, trailers);
    if status != StatusCode::OK {
        response.set_status_code(status.as_u16()).map_err(|()| ErrorCode::HttpProtocolError)?;
    }
    Ok(response)
}
