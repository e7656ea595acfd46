//! Other people's software against the edge: real Python apps as origins, and the libraries and
//! tools that users will check our output with. scripts/outside installs them and runs this.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod apps;
mod formats;
mod gateways;
mod kubernetes;
mod manual;
mod monitoring;
mod traces;

const PYTHON: &str = "target/venv/outside/bin/python";
