//! The clients. Each user has two browsers with two tabs each, and each tab is a thread, so that
//! requests of one session race each other and a browser revokes the other.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use edge_support::{ADMIN_TOKEN, Browser, Edge, Message, Request, Rig, eventually, in_parallel};
use serde_json::{Value, json};

use super::check::{self, Verdict};
use super::near::NearReads;

const USERS: usize = 3;
const TABS: usize = 4 * USERS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Read,
    /// The tab's own attribute, to a number that only grows.
    Set,
    /// One of each kind of edit, to attributes that both tabs share. `began` is the item that it adds.
    Edit,
    Login,
    Rotate,
    Logout,
    RevokeOthers,
    /// An operator logs the tab's user out. Its status is 200 only if the answer says that this has finished.
    RevokeUser,
}

/// What the origin was shown.
#[derive(Debug)]
pub struct Seen {
    pub handle: String,
    pub user: Option<String>,
    /// Each tab that has an attribute, and its value.
    pub data: Vec<(usize, u64)>,
    /// The items that edits have appended. None if the count and the map don't agree with that list.
    pub items: Option<Vec<u64>>,
}

#[derive(Debug)]
pub struct Operation {
    pub tab: usize,
    pub action: Action,
    /// Ticks of one counter. `began` is also the value that a `Set` writes.
    pub began: u64,
    pub ended: u64,
    /// The oldest tick whose state it may have been shown: `began`, unless a replica may have answered.
    pub as_of: u64,
    pub sent_id: Option<String>,
    /// None if no response came.
    pub status: Option<u16>,
    pub seen: Option<Seen>,
    pub new_id: Option<String>,
}

pub fn user_of(tab: usize) -> String {
    format!("user{}", tab / 4)
}

pub struct Load<'a> {
    rig: &'a Rig,
    second_edge: RwLock<Edge>,
    jars: Vec<Mutex<Browser>>,
    clock: AtomicU64,
    successes: AtomicU64,
    stopped: AtomicBool,
    may_evict: AtomicBool,
    near: Option<NearReads>,
}

/// Runs `faults` while the clients work, and then checks what they saw.
pub fn under_load(rig: &Rig, seed: u64, faults: impl FnOnce(&Load)) -> Verdict {
    run(rig, rig.another_edge(), None, seed, faults)
}

/// As [`under_load`], for edges that read from replicas with this `store.max_staleness`.
pub fn with_replicas(rig: &Rig, second: Edge, bound: Duration, seed: u64, faults: impl FnOnce(&Load)) -> Verdict {
    run(rig, second, Some(NearReads::new(bound, TABS / 2)), seed, faults)
}

fn run(rig: &Rig, second_edge: Edge, near: Option<NearReads>, seed: u64, faults: impl FnOnce(&Load)) -> Verdict {
    let load = Load {
        rig,
        near,
        second_edge: RwLock::new(second_edge),
        jars: (0..TABS / 2).map(|_| Mutex::new(rig.browser())).collect(),
        clock: AtomicU64::new(0),
        successes: AtomicU64::new(0),
        stopped: AtomicBool::new(false),
        may_evict: AtomicBool::new(false),
    };
    let mut history: Vec<_> = std::thread::scope(|scope| {
        let tabs = scope.spawn(|| in_parallel(TABS, |tab| load.work(tab, seed)));
        let stop = StopOnDrop(&load.stopped);
        load.await_successes(100);
        faults(&load);
        load.await_successes(100);
        drop(stop);
        tabs.join().unwrap().into_iter().flatten().collect()
    });
    history.extend(load.look_again(&history));
    for tab in (0..TABS).step_by(4) {
        rig.admin("DELETE", &format!("users/{}/sessions", user_of(tab)));
    }
    check::verdict(rig, &history, load.may_evict.load(SeqCst))
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl Load<'_> {
    pub fn operations(&self) -> u64 {
        self.clock.load(SeqCst) / 2
    }

    pub fn await_successes(&self, count: u64) {
        let target = self.successes.load(SeqCst) + count;
        eventually("requests succeed", || self.successes.load(SeqCst) >= target);
    }

    /// Kills one edge with its requests in flight, and starts another.
    pub fn kill_an_edge(&self) {
        let replacement = self.rig.another_edge();
        *self.second_edge.write().unwrap() = replacement;
    }

    /// As [`Self::kill_an_edge`], with a replacement whose clock is a few seconds off.
    pub fn skew_a_clock(&self) {
        let replacement = self.rig.edge_with_clock_ahead([2, -1, 1, -3][self.operations() as usize % 4]);
        *self.second_edge.write().unwrap() = replacement;
    }

    /// Tells the checker that sessions and their records may vanish.
    pub fn expect_evictions(&self) {
        self.may_evict.store(true, SeqCst);
    }

    fn work(&self, tab: usize, seed: u64) -> Vec<Operation> {
        let (mut random, mut history) = (fastrand::Rng::with_seed(seed * 1000 + tab as u64), Vec::<Operation>::new());
        while !self.stopped.load(SeqCst) {
            let action = match random.u8(..100) {
                0..40 => Action::Read,
                40..70 => Action::Set,
                70..84 => Action::Edit,
                84..91 => Action::Login,
                91..96 => Action::Rotate,
                96..98 => Action::Logout,
                _ if random.u8(..8) == 0 => Action::RevokeUser,
                _ => Action::RevokeOthers,
            };
            let port = if random.bool() { self.rig.edge.port } else { self.second_edge.read().unwrap().port };
            let jar = &self.jars[tab / 2];
            let mut id = jar.lock().unwrap().cookies.get("SESSION").cloned();
            // Now and then an old cookie comes again, as from a thief. Only thieves seldom write, so replicas need more.
            let (rarity, reach) = if self.near.is_some() { (2, 100) } else { (10, 40) };
            let is_thief = action == Action::Read && random.u8(..rarity) == 0;
            if is_thief {
                id = random.choice(history.iter().rev().take(reach)).and_then(|old| old.sent_id.clone());
            }
            let operation = self.perform(tab, action, id, port, (!is_thief).then_some(jar));
            if operation.status.is_none_or(|status| status == 503) {
                std::thread::sleep(Duration::from_millis(20));
            }
            history.push(operation);
        }
        history
    }

    fn perform(
        &self,
        tab: usize,
        action: Action,
        id: Option<String>,
        port: u16,
        jar: Option<&Mutex<Browser>>,
    ) -> Operation {
        let began = self.clock.fetch_add(1, SeqCst);
        let stale = self.near.as_ref().map(|near| near.oldest_visible(began));
        let is_marked = jar.is_some() && self.near.as_ref().is_some_and(|near| near.is_marked(tab / 2));
        let as_of = stale.filter(|_| !is_marked).unwrap_or(began);
        let cookie = id.as_ref().map_or("a=1".into(), |id| format!("SESSION={id}"));
        let mut request = Request::get("/").header("cookie", cookie + if is_marked { "; SESSION.wrote=1" } else { "" });
        request = match action {
            Action::Read => request,
            Action::Set => request.update(json!({"set": {tab.to_string(): began}})),
            Action::Edit => request.update(json!({"increment": {"count": 1}, "append": {"list": [began]}, "merge": {"map": {began.to_string(): 0}}})),
            Action::Login => request.update(json!({"login": {"user": user_of(tab)}})),
            Action::Rotate => request.update(r#"{"rotate":true}"#),
            Action::Logout => request.update(r#"{"logout":true}"#),
            Action::RevokeOthers => request.update(r#"{"revoke":"others"}"#),
            Action::RevokeUser => Request::new("DELETE", &format!("/.edge-session/users/{}/sessions", user_of(tab)))
                .header("authorization", format!("Bearer {ADMIN_TOKEN}")),
        };
        let response = request.try_send(port).ok();
        let mut operation =
            Operation { tab, action, began, ended: 0, as_of, sent_id: id, status: None, seen: None, new_id: None };
        if action == Action::RevokeUser {
            let is_unfinished = |response: &Message| response.status == 200 && response.json()["finished"] == false;
            operation.sent_id = None;
            operation.status = response.map(|response| if is_unfinished(&response) { 503 } else { response.status });
        } else if let Some(response) = response {
            operation.status = Some(response.status);
            operation.new_id =
                response.session_cookie().and_then(|line| line.split(['=', ';']).nth(1)).map(str::to_owned);
            if response.status == 200 {
                self.successes.fetch_add(1, SeqCst);
                operation.seen = response.seen().context().map(seen);
            }
            if let Some(jar) = jar {
                self.near.iter().for_each(|near| near.keep_marker(tab / 2, &response));
                jar.lock().unwrap().accept(response);
            }
        }
        operation.ended = self.clock.fetch_add(1, SeqCst);
        operation
    }

    /// Once all is quiet, tries the latest ids that were issued.
    fn look_again(&self, history: &[Operation]) -> Vec<Operation> {
        let mut issued: Vec<_> =
            history.iter().filter(|o| o.new_id.as_ref().is_some_and(|id| !id.is_empty())).collect();
        issued.sort_by_key(|operation| operation.ended);
        let look = |o: &&Operation| self.perform(o.tab, Action::Read, o.new_id.clone(), self.rig.edge.port, None);
        issued.iter().rev().take(500).map(look).collect()
    }
}

fn seen(context: Value) -> Seen {
    let data = context["data"].as_object().unwrap().iter();
    let items: Vec<u64> = serde_json::from_value(context["data"]["list"].clone()).unwrap_or_default();
    let others = [
        context["data"]["count"].as_u64().unwrap_or(0) as usize,
        context["data"]["map"].as_object().map_or(0, |map| map.len()),
    ];
    Seen {
        items: (others == [items.len(); 2]).then_some(items),
        handle: context["handle"].as_str().unwrap().to_owned(),
        user: context["user"].as_str().map(str::to_owned),
        data: data.filter_map(|(tab, value)| Some((tab.parse().ok()?, value.as_u64().unwrap()))).collect(),
    }
}
