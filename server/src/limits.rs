//! How much the server takes on. docs/server.md states each of these.

use std::time::Duration;

use edge_session::log;

/// The request line and headers of one request. Spin has the same limit.
pub const REQUEST_HEAD_BYTES: usize = 128 * 1024;
/// The status line and headers of an origin's response.
pub const RESPONSE_HEAD_BYTES: usize = 256 * 1024;
/// The header lines of an origin's response.
pub const RESPONSE_HEADERS: usize = 1000;
/// Requests in progress on one HTTP/2 connection.
pub const STREAMS: u32 = 128;
/// Connections to `--admin-listen`, which a full public port leaves free.
pub const ADMIN_CONNECTIONS: usize = 32;
/// Connections that are being told that there is no room. Others are closed without a word.
pub const REFUSALS: usize = 32;
/// Lines of the log that wait to be written.
pub const LOG_BYTES: usize = 1024 * 1024;
/// What one buffer holds of a body on its way. A client that stops reading leaves a few of these full.
pub const BUFFER_BYTES: usize = 60 * 1024;

/// For a client to send a head: from its first byte, or from the start of a new connection.
pub const HEAD_TIME: Duration = Duration::from_secs(10);
/// For a peer to take bytes that wait for it, and of silence before TCP asks whether it is still there.
pub const STALL_TIME: Duration = Duration::from_secs(60);
/// For a response to go on once its client has closed its sending half, which most often means that it has left.
pub const HALF_CLOSED_TIME: Duration = Duration::from_secs(2);
/// For an origin's instance to take a connection, if another can be tried instead.
pub const CONNECT_TIME: Duration = Duration::from_secs(2);
/// For the body of a request to the operator's API.
pub const ADMIN_BODY_TIME: Duration = Duration::from_secs(30);

/// The number of clients that fits the limit on open files, which this raises as far as it may.
/// Each client may need a second file, for its origin.
pub fn fit_connections(wanted: usize, threads: usize) -> usize {
    let Ok(files) = rlimit::increase_nofile_limit(u64::MAX) else {
        return wanted;
    };
    // Each thread has its scheduler's files and its connections to Redis.
    let reserved = ADMIN_CONNECTIONS + REFUSALS + 16 * (threads + 2);
    let room = (usize::try_from(files).unwrap_or(usize::MAX).saturating_sub(reserved) / 2).max(1);
    if room < wanted {
        log::warn("few-files", format_args!("ulimit -n is {files}, which leaves room for {room} connections"));
    }
    room.min(wanted)
}
