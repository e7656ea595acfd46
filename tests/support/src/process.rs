//! A child process whose output is kept, and which can't outlive the test run.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::{eventually, until};

/// How long to wait for the output of a process that has ended. A child that outlives it keeps the pipe open.
const LOG_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Process {
    child: Mutex<Child>,
    group: u32,
    /// Kills the group when its input closes, which also happens when the tests are killed.
    watchdog: Child,
    log: Arc<Mutex<String>>,
    log_reader: JoinHandle<()>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let (output, writer) = std::io::pipe().unwrap();
        command.process_group(0).stdin(Stdio::null()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let child = command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
        // The command holds the pipe's writing end, and the log can't end while it does.
        command.stdout(Stdio::null()).stderr(Stdio::null());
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
        let log_reader = std::thread::spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                *lines.lock().unwrap() += &(String::from_utf8_lossy(&line) + "\n");
            }
        });
        Self { group: child.id(), child: Mutex::new(child), watchdog, log, log_reader }
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn has_ended(&self) -> bool {
        self.exit_status().is_some()
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    /// Waits for the process to end by itself, and for the end of its log.
    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        let status = until("the process has ended", || self.exit_status());
        let ended = Instant::now();
        eventually("the log has ended", || self.log_reader.is_finished() || ended.elapsed() > LOG_TIMEOUT);
        status
    }

    pub fn await_output(&self, text: &str) {
        self.await_that(text, || self.log().contains(text));
    }

    pub fn await_port(&self, port: u16) {
        self.await_that(&format!("port {port}"), || TcpStream::connect(("127.0.0.1", port)).is_ok());
    }

    fn await_that(&self, what: &str, holds: impl Fn() -> bool) {
        eventually(what, || {
            if self.has_ended() {
                let status = self.wait();
                panic!("the process ended ({status}) during the wait for {what:?}:\n{}", self.log());
            }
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
