//! A running edge: the built components under one of the project's manifests, or the native server.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use crate::{ADMIN_TOKEN, Message, Mode, Process, Request, SWEEP_TOKEN, WEBHOOK_SECRET, eventually, free_port, until};

pub const STAND_IN: &str = "tests/host/target/release/edge-host";

/// The native server's program.
pub fn server_program() -> String {
    std::env::var("EDGE_SERVER").unwrap_or("target/debug/edge-session".into())
}

/// `edge-session SUBCOMMAND`, with these variables.
pub fn server_command(subcommand: &str, variables: &BTreeMap<&str, String>) -> Command {
    let mut command = Command::new(server_program());
    command.arg(subcommand).envs(environment("EDGE_SESSION", variables));
    command
}

/// `scripts/serve` with these variables, for the host that the mode names.
pub fn serve_script(variables: &BTreeMap<&str, String>) -> Command {
    let mut command = Command::new("scripts/serve");
    command.args(["--host", if Mode::current().is_native() { "native" } else { "spin" }]);
    command.env("EDGE_SERVER", server_program()).envs(environment("SPIN_VARIABLE", variables));
    command
}

/// The variables under the names that a host looks for.
pub fn environment(prefix: &str, variables: &BTreeMap<&str, String>) -> Vec<(String, String)> {
    variables.iter().map(|(name, value)| (format!("{prefix}_{}", name.to_uppercase()), value.clone())).collect()
}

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

    /// The native server.
    pub fn native(variables: &BTreeMap<&str, String>, flags: &[&str]) -> Self {
        Self::listening(server_command("serve", variables).args(flags), free_port())
    }

    /// Runs a command that starts the native server and takes `--listen`.
    pub fn listening(command: &mut Command, port: u16) -> Self {
        let process = Process::spawn(command.args(["--listen", &format!("127.0.0.1:{port}")]));
        process.await_output("Serving http");
        Self { port, process }
    }

    /// What the native server says as it refuses to start.
    #[track_caller]
    pub fn refusal(variables: &BTreeMap<&str, String>, flags: &[&str]) -> String {
        let mut command = server_command("serve", variables);
        let process = Process::spawn(command.args(flags).env("EDGE_SESSION_LISTEN", "127.0.0.1:0"));
        eventually("the server has given its word", || {
            ["error: ", "Serving"].iter().any(|s| process.log().contains(s))
        });
        assert!(!process.log().contains("Serving") && !process.wait().success(), "{}", process.log());
        process.log()
    }

    /// Through `scripts/serve`, on the host that the mode names.
    pub fn serve(variables: &BTreeMap<&str, String>) -> Self {
        match Mode::current().is_native() {
            true => Self::listening(&mut serve_script(variables), free_port()),
            false => Self::run(&mut serve_script(variables), "spin.toml", variables),
        }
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
        command.envs(environment("SPIN_VARIABLE", variables));
        if text.contains("[[trigger.http]]") {
            command.args(["--listen", &format!("127.0.0.1:{port}")]);
        }
        // The first host compiles the components and caches them. Many that did so at once would all be late.
        static HAS_STARTED: Mutex<bool> = Mutex::new(false);
        let first = HAS_STARTED.lock().ok().filter(|has_started| !**has_started);
        let process = Process::spawn(command);
        let signs = [("http", "Serving http"), ("redis", "edge-session:clock: ["), ("redis", ":expired: [")];
        for (_, sign) in signs.iter().filter(|(trigger, _)| text.contains(&format!("[[trigger.{trigger}]]"))) {
            process.await_output(sign);
        }
        if let Some(mut has_started) = first {
            *has_started = true;
        }
        Self { port, process }
    }

    /// A request to `/.edge-session/<route>` with the admin token.
    pub fn admin(&self, method: &str, route: &str, body: &str) -> Message {
        let request = Request::new(method, &format!("/.edge-session/{route}")).body(body);
        request.header("authorization", format!("Bearer {ADMIN_TOKEN}")).send(self.port)
    }

    /// The JSON lines of its log so far.
    pub fn log_lines(&self) -> Vec<serde_json::Value> {
        self.process.log().lines().flat_map(str::parse).collect()
    }

    /// Waits for a line of that type about the request that got this response.
    #[track_caller]
    pub fn line_about(&self, response: &Message, kind: &str) -> serde_json::Value {
        let id = response.header("x-request-id").unwrap();
        until(kind, || self.log_lines().into_iter().find(|line| line["request_id"] == id && line["type"] == kind))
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
