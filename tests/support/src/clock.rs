//! An edge on a machine whose clock is wrong.

use std::process::Command;
use std::sync::LazyLock;

use crate::{Edge, Rig, free_port, server_command, until};

/// The path of libfaketime. Its wrapper fails if a killed process with the same pid has left a semaphore behind.
static LIBRARY: LazyLock<String> = LazyLock::new(|| {
    until("faketime names its library", || {
        let asked = Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output();
        let asked = asked.expect("faketime is not installed");
        asked.status.success().then(|| String::from_utf8(asked.stdout).unwrap())
    })
});

impl Rig {
    /// Another native server, whose clock is so many seconds ahead. It has no reaper.
    pub fn edge_with_clock_ahead(&self, seconds: i64) -> Edge {
        let mut command = server_command("serve", &self.variables);
        command.arg("--no-reaper").env("LD_PRELOAD", LIBRARY.trim());
        command.env("FAKETIME", format!("{seconds:+}")).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        Edge::listening(&mut command, free_port())
    }
}
