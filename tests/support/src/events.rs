//! Reads the event stream as a user would.

use serde_json::Value;

use crate::{Rig, until};

impl Rig {
    pub fn events(&self) -> Vec<Value> {
        let (mut events, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page = self.admin("GET", &format!("events?limit=1000&cursor={cursor}"));
            events.append(page["events"].as_array_mut().unwrap());
            match page["next"].as_str() {
                Some(next) => cursor = next.to_owned(),
                None => return events,
            }
        }
    }

    pub fn events_of(&self, handle: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["handle"] == handle).collect()
    }

    /// A session's events so far, each as `type` or `type/reason`.
    pub fn history(&self, handle: &str) -> Vec<String> {
        let name = |event: &Value| {
            [&event["type"], &event["reason"]].map(Value::as_str).into_iter().flatten().collect::<Vec<_>>().join("/")
        };
        self.events_of(handle).iter().map(name).collect()
    }

    /// Waits, and plays the host's scheduler where there is no reaper.
    #[track_caller]
    pub fn with_sweeps<T>(&self, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
        until(what, || {
            if !self.has_reaper {
                self.admin("POST", "sweep");
            }
            look()
        })
    }

    #[track_caller]
    pub fn await_ending(&self, handle: &str) -> Value {
        self.with_sweeps("the session has its ending", || {
            self.events_of(handle).into_iter().find(|e| e["reason"].is_string())
        })
    }

    /// The key of that name in the shard of the ledger that has this session's record.
    pub fn ledger_key(&self, handle: &str, name: &str) -> String {
        let record = self.keys(&format!("{{edge*}}:session:{handle}")).remove(0);
        self.key(&format!("{}:{name}", record.split(':').next().unwrap()))
    }

    /// The keys beyond the streams and the fixed few of ours.
    pub fn leftovers(&self) -> Vec<String> {
        let fixed = ["}:events", "}:stats", "}:clock", "}:activity:"];
        self.keys("*").into_iter().filter(|key| !fixed.iter().any(|name| key.contains(name))).collect()
    }
}
