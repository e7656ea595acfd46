//! A child process whose output is kept, and which can't outlive the test run.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use crate::{eventually, until};

pub struct Process {
    child: Mutex<Child>,
    group: u32,
    /// Kills the group when its input closes, which also happens when the tests are killed.
    watchdog: Child,
    log: Arc<Mutex<String>>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let (output, writer) = std::io::pipe().unwrap();
        command.process_group(0).stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let child = command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
        let watchdog = Command::new("bash")
            .args(["-c", &format!("read; kill -KILL -- -{} 2>/dev/null", child.id())])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let log = Arc::<Mutex<String>>::default();
        let lines = Arc::clone(&log);
        std::thread::spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                *lines.lock().unwrap() += &(String::from_utf8_lossy(&line) + "\n");
            }
        });
        Self { group: child.id(), child: Mutex::new(child), watchdog, log }
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn has_ended(&self) -> bool {
        self.child.lock().unwrap().try_wait().unwrap().is_some()
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        until("the process has ended", || self.child.lock().unwrap().try_wait().unwrap())
    }

    pub fn await_output(&self, text: &str) {
        self.await_that(text, || self.log().contains(text));
    }

    pub fn await_port(&self, port: u16) {
        self.await_that("the port is open", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    }

    fn await_that(&self, what: &str, holds: impl Fn() -> bool) {
        eventually(what, || {
            assert!(!self.has_ended(), "the process ended:\n{}", self.log());
            holds()
        });
    }

    /// Sends a signal, such as `STOP`, to the process and its children.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} -- -{}", self.group);
        assert!(Command::new("bash").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.watchdog.wait();
        let _ = self.child.get_mut().unwrap().wait();
    }
}

/// A port below the ephemeral range, so that it stays free across a server's restart. The port
/// 10,000 above it is free too, for a cluster's bus.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let candidate =
        || 12_000 + ((std::process::id() % 10 * 1000 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 10_000) as u16;
    let is_free = |port: &u16| [0, 10_000].iter().all(|above| TcpListener::bind(("127.0.0.1", port + above)).is_ok());
    std::iter::repeat_with(candidate).find(is_free).unwrap()
}
