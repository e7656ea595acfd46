//! An edge with its Redis and its origin, deployed in the way that `EDGE_MODE` names.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;

use serde_json::Value;

use crate::mode::{CLUSTER, SENTINEL};
use crate::{Browser, Edge, Mode, Redis, Request, Server, in_parallel};

pub const ADMIN_TOKEN: &str = "the-admin-token-of-the-tests";
pub const SWEEP_TOKEN: &str = "the-sweep-token-of-the-tests";
pub const WEBHOOK_SECRET: &str = "whsec_dGhlIHdlYmhvb2sga2V5IG9mIHRoZSB0ZXN0cw==";

pub const LAYOUTS: [&str; 5] = ["indexed", "plain", "indexed-sorted", "reactive", "reactive-indexed"];
const ENCODINGS: [&str; 3] = ["jdk", "json", "json-typed"];

/// How many pairs of layout and encoding a test runs on. The first five have every layout and every encoding.
fn form_count() -> usize {
    match std::env::var("EDGE_FORMS").unwrap_or_default().as_str() {
        "" | "all" => LAYOUTS.len() * ENCODINGS.len(),
        "layouts" => LAYOUTS.len(),
        "one" => 1,
        other => panic!("EDGE_FORMS={other} is not all, layouts or one"),
    }
}

/// The layouts that `EDGE_FORMS` asks for.
pub fn layouts() -> &'static [&'static str] {
    &LAYOUTS[..form_count().min(LAYOUTS.len())]
}

#[derive(Clone)]
pub struct Setup {
    layout: &'static str,
    encoding: &'static str,
    settings: String,
    variables: BTreeMap<&'static str, String>,
    redis: Option<Arc<Redis>>,
    namespace: Option<String>,
    has_reaper: bool,
    /// For the native server. None for the components.
    flags: Option<Vec<String>>,
}

impl Setup {
    /// `settings` is dotted keys, and then any `[[route]]`. `ORIGIN` stands for the origin's URL.
    pub fn new(settings: &str) -> Self {
        let secrets = [("admin_token", ADMIN_TOKEN), ("sweep_token", SWEEP_TOKEN), ("webhook_secret", WEBHOOK_SECRET)];
        Self {
            layout: LAYOUTS[0],
            encoding: ENCODINGS[0],
            settings: settings.to_owned(),
            variables: secrets.map(|(name, value)| (name, value.to_owned())).into(),
            redis: None,
            namespace: None,
            has_reaper: Mode::current() == Mode::Whole || Mode::current().is_native(),
            flags: Mode::current().is_native().then(Vec::new),
        }
    }

    pub fn form(self, layout: &'static str, encoding: &'static str) -> Self {
        Self { layout, encoding, ..self }
    }

    pub fn variable(mut self, name: &'static str, value: &str) -> Self {
        self.variables.insert(name, value.to_owned());
        self
    }

    pub fn on(self, redis: &Arc<Redis>) -> Self {
        Self { redis: Some(Arc::clone(redis)), ..self }
    }

    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    pub fn without_reaper(self) -> Self {
        Self { has_reaper: false, ..self }
    }

    /// On the native server with these flags, whatever the mode.
    pub fn native(self, flags: &[&str]) -> Self {
        Self { flags: Some(flags.iter().map(|flag| (*flag).to_owned()).collect()), ..self }
    }

    pub fn start(self) -> Rig {
        let (redis, namespace, origin, variables) = self.clone().surroundings();
        let Self { layout, encoding, has_reaper, flags, .. } = self;
        let edge = start_edge(&variables, has_reaper, flags.as_deref());
        Rig { edge, redis, origin, layout, encoding, namespace, variables, has_reaper, flags }
    }

    /// What the edge says of a mistake in these settings. The server does not start; on Spin, each
    /// of `paths` answers with it, and `health` fails.
    #[track_caller]
    pub fn mistake(self, paths: &[&str]) -> Vec<String> {
        if self.flags.is_some() {
            return vec![Edge::refusal(&self.surroundings().3, &[])];
        }
        let rig = self.without_reaper().start();
        Request::get("/.edge-session/health").send(rig.edge.port).problem(500, "bad-configuration");
        let request =
            |path| Request::get(path).header("authorization", format!("Bearer {}", rig.variables["admin_token"]));
        paths.iter().map(|path| request(path).send(rig.edge.port).problem(500, "bad-configuration")).collect()
    }

    /// The Redis, the namespace, the origin and the variables that name them.
    fn surroundings(self) -> (Arc<Redis>, String, Server, BTreeMap<&'static str, String>) {
        static SHARERS: AtomicUsize = AtomicUsize::new(0);
        let own_namespace = || format!("app{}", SHARERS.fetch_add(1, Ordering::Relaxed));
        let (redis, namespace) = match (self.redis, Mode::current()) {
            (Some(redis), _) => (redis, "spring:session".into()),
            (None, Mode::Cluster | Mode::NativeCluster) => (Arc::clone(&CLUSTER), own_namespace()),
            (None, Mode::Sentinel | Mode::NativeSentinel) => (Arc::clone(&SENTINEL), own_namespace()),
            (None, _) => (Arc::new(Redis::single("")), "spring:session".into()),
        };
        let (namespace, origin) = (self.namespace.unwrap_or(namespace), Server::echoing());
        let Self { layout, encoding, .. } = self;
        let mut config =
            format!("store.layout = '{layout}'\nstore.encoding = '{encoding}'\nstore.namespace = '{namespace}'\n");
        if !self.settings.contains("store.timeout") {
            config += "store.timeout = '20s'\n";
        }
        config += &(redis.settings.clone() + &self.settings.replace("ORIGIN", &origin.url()));
        let mut variables = BTreeMap::from([("origin", origin.url()), ("redis_url", redis.url()), ("config", config)]);
        variables
            .extend(self.variables.into_iter().map(|(name, value)| (name, value.replace("ORIGIN", &origin.url()))));
        (redis, namespace, origin, variables)
    }
}

fn start_edge(variables: &BTreeMap<&str, String>, has_reaper: bool, flags: Option<&[String]>) -> Edge {
    if let Some(flags) = flags {
        let flags = flags.iter().map(String::as_str).chain((!has_reaper).then_some("--no-reaper"));
        return Edge::native(variables, &flags.collect::<Vec<_>>());
    }
    match Mode::current() {
        _ if has_reaper => Edge::start("spin.toml", variables, &[]),
        Mode::Hosted => Edge::start("deploy/hosted.toml", variables, &["--max-instance-reuse-count", "1"]),
        Mode::Middleware => Edge::start("tests/support/middleware.toml", variables, &[]),
        _ => Edge::start("deploy/hosted.toml", variables, &[]),
    }
}

pub struct Rig {
    pub edge: Edge,
    pub redis: Arc<Redis>,
    pub origin: Server,
    pub layout: &'static str,
    pub encoding: &'static str,
    pub namespace: String,
    pub variables: BTreeMap<&'static str, String>,
    pub has_reaper: bool,
    flags: Option<Vec<String>>,
}

impl Rig {
    pub fn new(settings: &str) -> Self {
        Setup::new(settings).start()
    }

    pub fn browser(&self) -> Browser {
        Browser::new(self.edge.port)
    }

    /// A browser whose session has been through this update.
    #[track_caller]
    pub fn browser_with(&self, update: Value) -> Browser {
        let mut browser = self.browser();
        browser.update(update);
        browser
    }

    #[track_caller]
    pub fn logged_in(&self, user: &str) -> Browser {
        let mut browser = self.browser();
        browser.log_in(user);
        browser
    }

    pub fn another_edge(&self) -> Edge {
        start_edge(&self.variables, false, self.flags.as_deref())
    }

    pub fn reaper(&self) -> Edge {
        match self.flags {
            Some(_) => Edge::native(&self.variables, &[]),
            None => Edge::start("deploy/reaper.toml", &self.variables, &[]),
        }
    }

    #[track_caller]
    pub fn admin(&self, method: &str, route: &str) -> Value {
        self.edge.admin(method, route, "").ok().json()
    }

    pub fn key(&self, rest: &str) -> String {
        format!("{}:{rest}", self.namespace)
    }

    /// The keys that match, without the namespace.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.redis.keys(&self.key(pattern)).iter().map(|key| key[self.namespace.len() + 1..].to_owned()).collect()
    }

    pub fn hash(&self, id: &str) -> BTreeMap<String, Vec<u8>> {
        self.redis.run("HGETALL", self.key(&format!("sessions:{id}")))
    }

    /// Writes to a session's hash behind the edge's back.
    pub fn put(&self, id: &str, field: &str, bytes: &[u8]) {
        self.redis.run::<()>("HSET", (self.key(&format!("sessions:{id}")), field, bytes));
    }

    pub fn is_indexed(&self) -> bool {
        self.layout.contains("indexed")
    }
}

/// Runs a test on every layout with every encoding, or on as many as `EDGE_FORMS` asks for. Tests share
/// these rigs, so each uses user names of its own. `/peek` and `/off` are routes of those kinds.
pub fn each_form(test: impl Fn(&Rig) + Sync) {
    static RIGS: LazyLock<Vec<Rig>> = LazyLock::new(|| {
        let settings = "events.sweep_interval = '2s'\n\
            [[route]]\nprefix = '/peek'\nsession = 'peek'\n[[route]]\nprefix = '/off'\nsession = 'off'";
        in_parallel(form_count(), |index| Setup::new(settings).form(LAYOUTS[index % 5], ENCODINGS[index % 3]).start())
    });
    let rigs = &*RIGS;
    in_parallel(rigs.len(), |index| named(&rigs[index], &test));
}

/// Runs a test on a rig of its own for each of [`layouts`], with the encodings taking turns.
pub fn each_layout(setup: Setup, test: impl Fn(&Rig) + Sync) {
    in_parallel(layouts().len(), |index| {
        named(&setup.clone().form(LAYOUTS[index], ENCODINGS[index % 3]).start(), &test)
    });
}

/// As [`each_form`], on rigs of its own.
pub fn each_own_form(setup: Setup, test: impl Fn(&Rig) + Sync) {
    in_parallel(form_count(), |index| {
        named(&setup.clone().form(LAYOUTS[index % 5], ENCODINGS[index % 3]).start(), &test)
    });
}

/// On a thread whose name puts the form into any failure's message.
fn named(rig: &Rig, test: &(impl Fn(&Rig) + Sync)) {
    thread::scope(|scope| {
        let name = format!("{} {}", rig.layout, rig.encoding);
        thread::Builder::new().name(name).spawn_scoped(scope, || test(rig)).unwrap();
    });
    rig.edge.check_log();
}
