//! Ports for the servers that tests start.
//!
//! - They lie below the ephemeral range, so no outgoing connection takes one while its server restarts.
//! - A test process reserves them in blocks, by listening on each block's first port until it exits, and hands each
//!   out once. tests/browser/support/process.js and bench/rig.py reserve the same blocks in the same way, so suites
//!   that run at once never share a port.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

const FIRST_PORT: u16 = 12_000;
const BLOCK_SIZE: u16 = 100;
const BLOCKS: u32 = 100;
const CLUSTER_BUS_OFFSET: u16 = 10_000;

/// A port that no other test gets. The port 10,000 above it is free too, for a cluster's bus.
pub fn free_port() -> u16 {
    static UNUSED: Mutex<Range<u16>> = Mutex::new(0..0);
    let mut unused = UNUSED.lock().unwrap();
    loop {
        match unused.find(|port| is_free(*port) && is_free(port + CLUSTER_BUS_OFFSET)) {
            Some(port) => return port,
            None => *unused = reserve_block(),
        }
    }
}

fn reserve_block() -> Range<u16> {
    // The search starts at the process id, so a run seldom follows another onto ports that are still closing.
    for block in (0..BLOCKS).map(|step| (std::process::id() + step) % BLOCKS) {
        let first = FIRST_PORT + block as u16 * BLOCK_SIZE;
        if let Ok(reservation) = TcpListener::bind(("127.0.0.1", first)) {
            std::mem::forget(reservation);
            return first + 1..first + BLOCK_SIZE;
        }
    }
    panic!("every block of ports from {FIRST_PORT} up is reserved");
}

fn is_free(port: u16) -> bool {
    let Ok(probe) = TcpListener::bind(("127.0.0.1", port)) else { return false };
    // Closing the probe is not enough. A child that another thread is spawning holds a copy of every descriptor until
    // it calls exec, and that copy would keep the port taken. On Linux a shutdown stops all copies from listening.
    let _ = TcpStream::from(OwnedFd::from(probe)).shutdown(Shutdown::Both);
    true
}
