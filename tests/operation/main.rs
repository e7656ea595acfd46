//! The edge in operation: what it costs, how it reaps, and what it does when things fail. These
//! tests choose their own Redis. `EDGE_MODE=native` runs them on the server.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod bounds;
mod cost;
mod doctor;
mod faults;
mod history;
mod launcher;
mod manifests;
mod migration;
mod reaper;
mod relay;
mod release;
mod secured;
mod topology;
