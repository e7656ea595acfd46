//! Starts the applications of tests/spring.
//!
//! An application has a JVM to itself while it runs, so the log is its own. The JVM then goes back
//! to a pool, since a warm one starts the next application in a second. It ends with its input,
//! and so with this process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::cell::Boot;

/// Flags for a quick start rather than a high peak speed.
pub(crate) const JVM_FLAGS: [&str; 3] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"];
const PATIENCE: Duration = Duration::from_secs(120);

static IDLE: Mutex<Vec<Jvm>> = Mutex::new(Vec::new());

struct Jvm {
    boot: Boot,
    process: Child,
    lines: Receiver<String>,
}

impl Jvm {
    fn take(boot: Boot) -> Self {
        let mut idle = IDLE.lock().unwrap();
        let warm = idle.iter().position(|jvm| jvm.boot == boot);
        let warm = warm.map(|index| idle.swap_remove(index));
        drop(idle);
        warm.unwrap_or_else(|| Self::spawn(boot))
    }

    fn spawn(boot: Boot) -> Self {
        let target = format!("tests/spring/{}/target", boot.name());
        let jars = std::fs::read_to_string(format!("{target}/classpath"))
            .expect("the Spring applications are not built: run scripts/interop");
        let (output, writer) = std::io::pipe().unwrap();
        let process = Command::new("java")
            .args(JVM_FLAGS)
            .args(["-cp", &format!("{target}/classes:{jars}"), "app.Launcher"])
            .stdin(Stdio::piped())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            let mut output = BufReader::new(output).split(b'\n').map_while(Result::ok);
            output.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
        });
        Self { boot, process, lines }
    }

    /// Sends a line, and returns the launcher's answer, or the log if none comes.
    fn ask(&mut self, line: &str) -> Result<String, String> {
        let input = self.process.stdin.as_mut().unwrap();
        writeln!(input, "{line}").map_err(|error| error.to_string())?;
        let mut log = String::new();
        while let Ok(line) = self.lines.recv_timeout(PATIENCE) {
            match line.strip_prefix("launcher: ") {
                Some(answer) => return Ok(answer.to_owned()),
                None => log += &(line + "\n"),
            }
        }
        Err(log)
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A running application. When it is dropped, it fails the test if it has logged anything: its
/// level is `warn`.
pub(crate) struct Spring {
    jvm: Option<Jvm>,
    pub(crate) port: u16,
    /// A warning that Spring is known to cause by itself, and that is left out of the log.
    pub(crate) own_warning: Option<&'static str>,
}

impl Spring {
    pub(crate) fn start(boot: Boot, properties: &[String]) -> Self {
        let arguments = properties.iter().map(|property| format!("\t--{property}"));
        let has_port = properties.iter().any(|property| property.starts_with("server.port="));
        let any_port = if has_port { "" } else { "\t--server.port=0" };
        let mut jvm = Jvm::take(boot);
        let answer = jvm
            .ask(format!("{any_port}{}", arguments.collect::<String>()).trim_start())
            .unwrap_or_else(|log| panic!("Spring did not start:\n{log}"));
        Self { port: answer.strip_prefix("started ").unwrap().parse().unwrap(), jvm: Some(jvm), own_warning: None }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// What has been logged since the last call, without stack frames.
    pub(crate) fn take_log(&self) -> String {
        let lines = self.jvm.iter().flat_map(|jvm| jvm.lines.try_iter());
        let messages = lines.filter(|line| !line.starts_with('\t'));
        let messages = messages.filter(|line| self.own_warning.is_none_or(|warning| !line.contains(warning)));
        messages.map(|line| line + "\n").collect()
    }
}

impl Drop for Spring {
    fn drop(&mut self) {
        let log = self.take_log();
        if let Some(mut jvm) = self.jvm.take()
            && jvm.ask("").is_ok()
        {
            IDLE.lock().unwrap().push(jvm);
        }
        if std::thread::panicking() {
            eprintln!("Spring's log:\n{log}");
        } else {
            assert!(log.is_empty(), "Spring logged:\n{log}");
        }
    }
}
