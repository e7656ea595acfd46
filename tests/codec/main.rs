//! The codec against bytes that Java wrote, and against bytes that nobody should have written.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod bounds;
mod hints;
mod properties;
mod recorded;
mod replace;
mod security;
mod vectors;

use edge_session::codec::Encoding;

const ENCODINGS: [Encoding; 3] = [Encoding::Jdk, Encoding::Json, Encoding::JsonTyped];
