//! An edge on a machine whose clock is wrong.

use std::process::Command;

use crate::{Edge, Rig, free_port, server_command};

impl Rig {
    /// Another native server, whose clock is so many seconds ahead. It has no reaper.
    pub fn edge_with_clock_ahead(&self, seconds: i64) -> Edge {
        let asked = Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output();
        let library = String::from_utf8(asked.expect("faketime is not installed").stdout).unwrap();
        let mut command = server_command("serve", &self.variables);
        command.arg("--no-reaper").env("LD_PRELOAD", library.trim());
        command.env("FAKETIME", format!("{seconds:+}")).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        Edge::listening(&mut command, free_port())
    }
}
