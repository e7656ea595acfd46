//! The record of what operators did: one line for each change, and for each look into a session's attributes.
//!
//! A line says who, what, whose, and the result. It names attributes, and never holds their values.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use super::routes::{Action, Recorded};
use crate::log;
use crate::message::Reply;
use crate::problem::Problem;
use crate::session::Handle;

/// The line for one call, which the work on it fills in.
pub struct Audit {
    action: &'static str,
    recorded: Recorded,
    members: Vec<(&'static str, Value)>,
    /// The work has begun, and the line has not been written.
    is_open: bool,
}

impl Audit {
    /// `client` is the address that the call came from.
    pub fn new(action: &Action, client: Option<IpAddr>) -> Self {
        let (name, _, recorded) = action.facts();
        let client = ("client", client.map(|address| address.to_string()).into());
        Self { action: name, recorded, members: vec![("action", name.into()), client], is_open: false }
    }

    /// The operator may do this. From now on the call gets its line, even if its host drops it halfway.
    pub fn begin(&mut self, operator: &str) {
        self.note("operator", operator);
        self.is_open = true;
    }

    /// Adds a member to the line.
    pub fn note(&mut self, name: &'static str, value: impl Into<Value>) {
        self.members.push((name, value.into()));
    }

    /// Names the user whom the call concerns. None is an anonymous session's.
    pub fn note_user(&mut self, user: Option<&str>) {
        self.note("user", user.map(log::shortened));
    }

    /// Names the session. Text that is no handle is left out, since it may be a session's id.
    pub fn note_handle(&mut self, text: &str) {
        self.note("handle", Handle::parse(text).map(|_| text));
    }

    /// For a page of events: names the sessions whose attributes it shows. If there are none, there is no line.
    pub fn note_events<'a>(&mut self, events: impl Iterator<Item = &'a Value>) {
        let with_data = events.filter(|event| event["data"].as_object().is_some_and(|data| !data.is_empty()));
        let (users, handles): (BTreeSet<_>, BTreeSet<_>) =
            with_data.map(|event| (event["user"].as_str().map(log::shortened), event["handle"].as_str())).unzip();
        if !handles.is_empty() {
            self.recorded = Recorded::Always;
            self.note("users", Value::from_iter(users.into_iter().flatten()));
            self.note("handles", Value::from_iter(handles.into_iter().flatten()));
        }
    }

    /// Answers a call whose token is wrong, or does not reach that far. Anyone can cause these, so their rate is bounded.
    pub fn refuse(mut self, problem: Problem) -> Reply {
        log::warn_with(problem.kind.name(), &problem, std::mem::take(&mut self.members));
        problem.into_reply()
    }

    /// Writes the line, if the call needs one, and gives its answer.
    pub fn conclude(mut self, outcome: Result<Reply, Problem>) -> Reply {
        let is_unfinished = self.members.iter().any(|(name, value)| *name == "finished" && *value == false);
        let result = match &outcome {
            Ok(_) if is_unfinished => "unfinished",
            Ok(_) => "done",
            Err(problem) => problem.kind.name(),
        };
        let reply = outcome.unwrap_or_else(Problem::report);
        self.note("status", reply.status().as_u16());
        self.write(result);
        reply
    }

    fn write(&mut self, result: &str) {
        if std::mem::take(&mut self.is_open) && self.recorded == Recorded::Always {
            self.members.retain(|(name, _)| !["action", "finished"].contains(name));
            self.note("result", result);
            log::audit(self.action, std::mem::take(&mut self.members));
        }
    }
}

impl Drop for Audit {
    fn drop(&mut self) {
        self.write("cut-short");
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn a_call_that_is_dropped_halfway_has_its_line() {
        static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());
        log::redirect(|line, is_audit| LINES.lock().expect("no panic").extend(is_audit.then_some(line)));
        drop(Audit::new(&Action::LogOutEveryone, None));
        Audit::new(&Action::LogOutEveryone, None).begin("ada");
        let lines = LINES.lock().expect("no panic");
        assert!(matches!(&lines[..], [line] if line.contains(r#""operator":"ada","result":"cut-short""#)), "{lines:?}");
    }
}
