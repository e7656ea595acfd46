//! The built components, running from one of the project's manifests.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use crate::{ADMIN_TOKEN, Message, Process, Request, SWEEP_TOKEN, WEBHOOK_SECRET, free_port};

pub const STAND_IN: &str = "tests/host/target/release/edge-host";

pub struct Edge {
    pub port: u16,
    pub process: Process,
}

impl Edge {
    pub fn start(manifest: &str, variables: &BTreeMap<&str, String>, flags: &[&str]) -> Self {
        let host = std::env::var("EDGE_HOST").expect("EDGE_HOST is not set: run the tests through their script");
        Self::run(Command::new(host).args(["up", "--state-dir", "", "-f", manifest]).args(flags), manifest, variables)
    }

    /// For the cron trigger, which Spin has only as a plugin.
    pub fn on_stand_in(manifest: &str, variables: &BTreeMap<&str, String>) -> Self {
        Self::run(Command::new(STAND_IN).args(["up", "-f", manifest]), manifest, variables)
    }

    pub fn serve(variables: &BTreeMap<&str, String>) -> Self {
        Self::run(&mut Command::new("scripts/serve"), "spin.toml", variables)
    }

    /// Through `deploy/up` in `directory`.
    pub fn up(directory: &Path, manifest: &str, variables: &BTreeMap<&str, String>, flags: &[&str]) -> Self {
        let manifest = directory.join(manifest);
        let mut command = Command::new(directory.join("deploy/up"));
        Self::run(command.arg(&manifest).args(["--state-dir", ""]).args(flags), manifest.to_str().unwrap(), variables)
    }

    /// Returns once each of the manifest's triggers is ready.
    fn run(command: &mut Command, manifest: &str, variables: &BTreeMap<&str, String>) -> Self {
        let (text, port) = (std::fs::read_to_string(manifest).unwrap(), free_port());
        command.envs(variables.iter().map(|(name, value)| (format!("SPIN_VARIABLE_{}", name.to_uppercase()), value)));
        if text.contains("[[trigger.http]]") {
            command.args(["--listen", &format!("127.0.0.1:{port}")]);
        }
        let process = Process::spawn(command);
        let signs = [("http", "Serving http"), ("redis", "edge-session:clock: ["), ("redis", ":expired: [")];
        for (_, sign) in signs.iter().filter(|(trigger, _)| text.contains(&format!("[[trigger.{trigger}]]"))) {
            process.await_output(sign);
        }
        Self { port, process }
    }

    /// A request to `/.edge-session/<route>` with the admin token.
    pub fn admin(&self, method: &str, route: &str, body: &str) -> Message {
        let request = Request::new(method, &format!("/.edge-session/{route}")).body(body);
        request.header("authorization", format!("Bearer {ADMIN_TOKEN}")).send(self.port)
    }

    /// No log may hold a session id, a secret or a trap. Every test checks this of its edge.
    pub(crate) fn check_log(&self) {
        let log = self.process.log();
        let is_uuid = |word: &str| word.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        let is_id = |word: &str| is_uuid(word) || (word.len() == 48 && !word.contains('-'));
        let has_id = log.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').any(is_id);
        let forbidden = [ADMIN_TOKEN, SWEEP_TOKEN, WEBHOOK_SECRET, "s3cret", "panicked at", "wasm backtrace"];
        assert!(!has_id && !forbidden.iter().any(|text| log.contains(text)), "the edge logged:\n{log}");
    }
}

impl Drop for Edge {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            eprintln!(
                "the end of the edge's log:\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(1500))..]
            );
        } else {
            self.check_log();
        }
    }
}
