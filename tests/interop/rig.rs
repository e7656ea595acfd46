//! A Spring application behind the edge and beside it, with an echoing origin on `/other`.
//! `/cart` is the same origin behind a guard.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use edge_support::{Message, Redis, Request, Setup};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::browser::Browser;
use crate::cell::Cell;
use crate::spring::Spring;

pub(crate) const ROUTES: &str = "[[route]]\nprefix = '/other'\norigin = 'ORIGIN'\n\
    [[route]]\nprefix = '/peek'\norigin = 'ORIGIN'\nsession = 'peek'\n\
    [[route]]\nprefix = '/cart'\norigin = 'ORIGIN'\nrequire = 'login'\nlogin_url = '/login'";

pub(crate) struct Rig {
    pub(crate) cell: Cell,
    /// Stops first, or it would log the loss of Redis.
    pub(crate) spring: Spring,
    pub(crate) edge: edge_support::Rig,
    pub(crate) id_header: Option<&'static str>,
    /// The path of Spring's URL, which the edge's `origin` includes.
    pub(crate) base_path: &'static str,
    database: u8,
}

impl Rig {
    pub(crate) fn new(cell: Cell, properties: &[&str]) -> Self {
        Self::on(&Arc::new(Redis::single("")), 0, cell, properties)
    }

    pub(crate) fn on(redis: &Arc<Redis>, database: u8, cell: Cell, properties: &[&str]) -> Self {
        let spring = start_spring(redis, database, cell, properties);
        let edge = start_edge(redis, database, cell, &spring.url(), "");
        Self { cell, spring, edge, id_header: None, base_path: "", database }
    }

    /// Starts the edge anew, with more settings.
    pub(crate) fn set(&mut self, settings: &str) {
        let origin = self.spring.url() + self.base_path;
        self.edge = start_edge(&self.edge.redis, self.database, self.cell, &origin, settings);
    }

    pub(crate) fn another_spring(&self) -> Spring {
        start_spring(&self.edge.redis, self.database, self.cell, &[])
    }

    pub(crate) fn browser(&self) -> Browser {
        Browser::new(self)
    }

    pub(crate) fn heard_by_spring(&self, id: &str) -> Vec<String> {
        let events = Request::get("/events").send(self.spring.port).ok().json();
        let own = events.as_array().unwrap().iter().filter(|event| event["id"] == id);
        own.map(|event| event["type"].as_str().unwrap().to_owned()).collect()
    }

    pub(crate) fn found_by_spring(&self, user: &str) -> BTreeSet<String> {
        let target = format!("/sessions?user={}", utf8_percent_encode(user, NON_ALPHANUMERIC));
        serde_json::from_value(Request::get(&target).send(self.spring.port).ok().json()).unwrap()
    }

    /// Where a redirect leads, which must be on the edge.
    pub(crate) fn public_path<'a>(&self, response: &'a Message) -> &'a str {
        let location = response.header("location").unwrap_or_else(|| panic!("no redirect: {response:?}"));
        location.strip_prefix(&format!("http://127.0.0.1:{}", self.edge.edge.port)).unwrap_or(location)
    }

    /// The application's attributes, as they are in Redis.
    pub(crate) fn attributes(&self, id: &str) -> BTreeMap<String, Vec<u8>> {
        let mut hash = self.edge.hash(id);
        hash.retain(|field, _| field.starts_with("sessionAttr:") && !field.starts_with("sessionAttr:edge."));
        hash
    }
}

pub(crate) fn start_spring(redis: &Redis, database: u8, cell: Cell, more: &[&str]) -> Spring {
    let mut properties = cell.properties();
    properties.extend(more.iter().map(|property| (*property).to_owned()));
    properties.extend(match &redis.nodes[..] {
        [only] => {
            vec![format!("spring.data.redis.port={}", only.port), format!("spring.data.redis.database={database}")]
        }
        _ => vec![format!("spring.data.redis.cluster.nodes=127.0.0.1:{}", redis.node().port)],
    });
    Spring::start(cell.boot, &properties)
}

fn start_edge(redis: &Arc<Redis>, database: u8, cell: Cell, origin: &str, settings: &str) -> edge_support::Rig {
    Setup::new(&format!("events.sweep_interval = '1s'\n{settings}\n{ROUTES}"))
        .form(cell.layout, cell.encoding())
        .namespace(cell.namespace)
        .on(redis)
        .variable("origin", origin)
        .variable("redis_url", &format!("{}/{database}", redis.url()))
        .variable("redis_db", &database.to_string())
        .start()
}
