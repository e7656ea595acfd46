//! The log holds nobody up, and strangers can't make it grow without bound.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Command;

use edge_support::{Edge, Request, Rig, Wire, environment, eventually, free_port, server_program, until};
use serde_json::Value;

use crate::{metric, rig};

fn ask(client: &mut Wire, path: &str) -> u16 {
    client.write(format!("GET {path} HTTP/1.1\r\nhost: a\r\n\r\n")).unwrap();
    client.message().unwrap().status
}

/// Another edge like the rig's, whose standard error is a pipe that is full, and the pipe's reading end.
fn with_full_log(rig: &Rig) -> (Edge, File) {
    let files = tempfile::tempdir().unwrap();
    let path = files.path().join("log");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let pipe = File::options().read(true).write(true).open(&path).unwrap();
    let mut command = Command::new("bash");
    command.args(["-c", "exec \"$@\" 2>\"$0\""]).arg(&path).args([&server_program(), "serve", "--drain-delay", "0"]);
    let edge = Edge::listening(command.envs(environment("EDGE_SESSION", &rig.variables)), free_port());
    let (mut client, long) = (Wire::connect(edge.port).unwrap(), "/twenty-letters-long".repeat(16));
    eventually("lines are dropped", || {
        (0..500).for_each(|_| assert_eq!(ask(&mut client, &long), 401));
        metric(&edge, "dropped_log_lines_total") > Some(0.0)
    });
    (edge, pipe)
}

const LOGS_REFUSALS: &str = "log.access = true\n[[route]]\nprefix = '/twenty-letters-long'\nrequire = 'login'";

#[test]
fn a_log_that_nobody_reads_stops_neither_requests_nor_the_drain() {
    let rig = rig(LOGS_REFUSALS, &[]);
    let (edge, _unread) = with_full_log(&rig);
    Request::get("/").send(edge.port).ok();
    Request::get("/.edge-session/health").send(edge.port).ok();
    edge.process.signal("TERM");
    assert!(edge.process.wait().success());
}

#[test]
fn a_log_that_is_read_again_has_whole_lines_and_says_how_many_it_lost() {
    let rig = rig(LOGS_REFUSALS, &[]);
    let (edge, pipe) = with_full_log(&rig);
    let mut lines = BufReader::new(pipe).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let notice = lines.find(|line| line["type"] == "log-lines-dropped").unwrap();
    assert!((1.0..=metric(&edge, "dropped_log_lines_total").unwrap()).contains(&notice["lines"].as_f64().unwrap()));
}

#[test]
fn refusals_are_logged_at_a_bounded_rate_and_each_is_counted() {
    let rig = rig("[[route]]\nprefix = '/private'\nrequire = 'login'", &[]);
    let (mut client, mut sent) = (Wire::connect(rig.edge.port).unwrap(), 0);
    let mut refuse = |count| {
        (0..count).for_each(|_| assert_eq!(ask(&mut client, "/private"), 401));
        sent += count;
        sent
    };
    eventually("lines are left out", || refuse(200) > 0 && rig.edge.process.log().contains("suppressed"));
    // Another type of line has a rate of its own.
    assert_eq!(Request::get("/%2Eedge-session/x").send(rig.edge.port).status, 404);
    rig.edge.process.await_output("not-found");

    let (sent, logged) = until("the log accounts for each", || {
        let (sent, log) = (refuse(1), rig.edge.process.log());
        let lines: Vec<Value> =
            log.lines().filter(|line| line.contains("login-required")).flat_map(str::parse).collect();
        let suppressed: u64 = lines.iter().filter_map(|line| line["suppressed"].as_u64()).sum();
        (lines.len() as u64 + suppressed >= sent - 1).then_some((sent, lines.len() as u64))
    });
    assert!(logged < sent);
    assert_eq!(metric(&rig.edge, r#"refusals_total{problem="login-required"}"#), Some(sent as f64));
}

#[test]
fn what_an_operator_did_is_logged_also_when_other_lines_are_dropped() {
    let rig = rig(LOGS_REFUSALS, &[]);
    let (edge, pipe) = with_full_log(&rig);
    let user = "a-name-that-makes-the-line-longer-than-any-room-that-is-left-".repeat(10);
    (0..150).for_each(|_| drop(edge.admin("DELETE", &format!("users/{user}/sessions"), "").ok()));
    edge.admin("POST", "revoke-all", "").ok();
    let lines = BufReader::new(pipe).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let before = lines.take_while(|line| line["type"] != "log-out-everyone");
    assert_eq!(before.filter(|line| line["type"] == "log-out-user").count(), 150);
}

#[test]
fn wrong_tokens_are_logged_at_a_bounded_rate() {
    let rig = rig("", &[]);
    let (mut client, mut sent) = (Wire::connect(rig.edge.port).unwrap(), 0);
    eventually("lines are left out", || {
        (0..200).for_each(|_| assert_eq!(ask(&mut client, "/.edge-session/sessions"), 401));
        sent += 200;
        rig.edge.log_lines().iter().any(|line| line["type"] == "unauthorized" && line["suppressed"].is_u64())
    });
    assert!(rig.edge.log_lines().len() < sent);
}
