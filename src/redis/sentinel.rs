//! Finds the master through Sentinel, and believes its answers only while it is sure to be the master.
//!
//! In a failover the old master goes on answering for seconds after its replica has been promoted, and what it takes
//! then is lost. But a sentinel shows that it has begun a failover at least 100 ms before it promotes anything. So a
//! reply counts only if, at most [`LEASE`] before it or any time after it, the sentinels were asked, all named that
//! master, and none had begun a failover. Otherwise the call is sent again once the failover is over.
//!
//! A write also waits for [the replicas](super::replication), since Sentinel may promote one that is behind. A read asks
//! them too if some sentinel was not heard, since that one may be leading a failover.
//!
//! After each new connection the server is asked for its role too, since a master that died comes back believing
//! that it still is one.

use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::{join, join_all};

use super::deadline::limited;
use super::replication::LOST_AFTER;
use super::{Answer, Driver, Effect, Error, Redis, Value, node};
use crate::args;
use crate::time::Millis;

const LEASE: Duration = Duration::from_millis(50);
/// How long a sentinel that has failed is left out, so that it delays few calls.
const SILENT_FOR: Duration = Duration::from_secs(5);
/// The pause between two questions while a failover is under way.
const PAUSE: Millis = 25;

/// What is known from the sentinels.
#[derive(Default)]
pub(super) struct Knowledge {
    master: Option<Master>,
    /// By its URL, when a sentinel last failed or was last tried again.
    silent: BTreeMap<String, Instant>,
}

/// The master that the sentinels last agreed on.
#[derive(Clone)]
pub(super) struct Master {
    pub node: String,
    pub replicas: Rc<[String]>,
    /// Every sentinel of the group answered, so none can have begun a failover unseen.
    is_unanimous: bool,
    asked_at: Instant,
    /// When the server itself last said that it is a master.
    role_asked_at: Instant,
}

/// What one sentinel says.
struct View {
    node: String,
    /// Rises with each failover.
    epoch: i64,
    /// It has begun to replace that master, and has not named the next yet.
    is_failing_over: bool,
    /// The replicas that it could promote.
    replicas: Rc<[String]>,
    /// How many other sentinels it knows.
    peers: i64,
}

impl<H: Driver> Redis<H> {
    /// Ends by the caller's time limit.
    pub(super) async fn call_master(&self, effect: Effect, command: &str, arguments: &[Vec<u8>]) -> Answer {
        loop {
            let master = match self.known_master() {
                Some(master) => master,
                None => self.ask_until_settled().await?,
            };
            let url = self.config.url.at(&master.node);
            if self.pool.opened_at(&url).await? > master.role_asked_at {
                self.forget_master();
                continue;
            }
            let reply = self.pool.send(&url, command, arguments).await?;
            let asks_replicas = effect == Effect::Write || !master.is_unanimous;
            if asks_replicas && !Box::pin(self.await_replicas(effect, &master.node, &master.replicas)).await? {
                self.forget_master();
                H::sleep(PAUSE).await;
                continue;
            }
            let current = match self.leased_master() {
                Some(master) => Some(master),
                None => Box::pin(self.ask_sentinels()).await?,
            };
            if current.is_some_and(|current| current.node == master.node && (asks_replicas || current.is_unanimous)) {
                return Ok(reply);
            }
        }
    }

    /// Waits for the end of a failover, for up to `store.timeout`.
    pub(super) async fn current_master(&self) -> Result<Master, Error> {
        match self.leased_master() {
            Some(master) => Ok(master),
            None => self.in_time(pin!(self.ask_until_settled())).await,
        }
    }

    /// Ends by the caller's time limit.
    async fn ask_until_settled(&self) -> Result<Master, Error> {
        loop {
            match Box::pin(self.ask_sentinels()).await? {
                Some(master) => return Ok(master),
                None => H::sleep(PAUSE).await,
            }
        }
    }

    pub(super) fn forget_master(&self) {
        self.sentinels.borrow_mut().master = None;
    }

    fn known_master(&self) -> Option<Master> {
        self.sentinels.borrow().master.clone()
    }

    fn leased_master(&self) -> Option<Master> {
        self.known_master().filter(|known| known.asked_at.elapsed() < LEASE)
    }

    /// None while a failover is under way.
    async fn ask_sentinels(&self) -> Result<Option<Master>, Error> {
        let asked_at = Instant::now();
        let views = self.views().await?;
        let latest = views.iter().map(|view| view.epoch).max();
        let is_unanimous = views.iter().all(|view| view.peers < views.len() as i64);
        let mut failure = Error::ReadOnly;
        for view in views.iter().filter(|view| Some(view.epoch) == latest) {
            let role_asked_at = match self.known_master() {
                Some(known) if known.node == view.node => known.role_asked_at,
                _ => match self.ensure_master(&view.node).await {
                    Ok(()) => asked_at,
                    Err(error) => {
                        failure = error;
                        continue;
                    }
                },
            };
            let is_failing_over = views.iter().any(|other| other.is_failing_over && other.node == view.node);
            let (node, replicas) = (view.node.clone(), Rc::clone(&view.replicas));
            let master = (!is_failing_over).then_some(Master { node, replicas, is_unanimous, asked_at, role_asked_at });
            self.sentinels.borrow_mut().master.clone_from(&master);
            return Ok(master);
        }
        self.forget_master();
        Err(failure)
    }

    /// A sentinel may be behind the times, so the server is asked too, unless its ACL forbids that.
    async fn ensure_master(&self, node: &str) -> Result<(), Error> {
        let url = self.config.url.at(node);
        match limited::<H, _>(self.share_of_timeout(), self.pool.send(&url, "ROLE", &[])).await {
            Ok(role) if role.first().is_some_and(|role| role.text() == "master") => Ok(()),
            Ok(_) => Err(Error::ReadOnly),
            Err(Error::Refused(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Only the sentinel that leads a failover knows of it, so all are asked.
    async fn views(&self) -> Result<Vec<View>, Error> {
        let mut urls: Vec<_> = self.configured_nodes().filter(|url| self.may_ask(url)).collect();
        if urls.is_empty() {
            urls.extend(self.configured_nodes());
        }
        let answers = join_all(urls.iter().map(|url| limited::<H, _>(self.share_of_timeout(), self.view(url)))).await;
        let mut views = Vec::new();
        let mut failure = Error::Timeout;
        for (url, answer) in urls.into_iter().zip(answers) {
            let silent = &mut self.sentinels.borrow_mut().silent;
            match answer {
                Ok(view) => {
                    silent.remove(&url);
                    views.push(view);
                }
                Err(error) => {
                    silent.insert(url, Instant::now());
                    failure = error;
                }
            }
        }
        if views.is_empty() { Err(failure) } else { Ok(views) }
    }

    /// Lets one call at a time try a silent sentinel again.
    fn may_ask(&self, url: &str) -> bool {
        match self.sentinels.borrow_mut().silent.get_mut(url) {
            Some(since) if since.elapsed() < SILENT_FOR => false,
            Some(since) => {
                *since = Instant::now();
                true
            }
            None => true,
        }
    }

    async fn view(&self, url: &str) -> Result<View, Error> {
        let ask = async |question| self.pool.send(url, "SENTINEL", &args![question, self.config.sentinel_master]).await;
        // An ACL may allow only the last question below.
        let ask_if_allowed = async |question| match ask(question).await {
            Err(Error::Refused(_)) => Ok(Vec::new()),
            answer => answer,
        };
        let (state, replicas) = join(ask_if_allowed("master"), ask_if_allowed("replicas")).await;
        let (state, replicas) = (state?, replicas?);
        let field = |name| field(state.as_chunks().0, name);
        let [epoch, peers] =
            ["config-epoch", "num-other-sentinels"].map(|name| field(name).and_then(Value::int).unwrap_or(0));
        let step = field("failover-state").map(Value::text);
        let view = |host: &Value, port: &Value, is_failing_over, replicas| {
            let node = node(host.text(), port.text());
            View { node, epoch, is_failing_over, replicas, peers }
        };
        if let (Some(host), Some(port)) = (field("ip"), field("port"))
            && !matches!(step, Some("reconf_slaves" | "update_config"))
        {
            return Ok(view(host, port, step.is_some(), promotable(&replicas).collect()));
        }
        // In the last two steps the new master is ready, but only the other question names it. `state` is still of the
        // old one, which the next failover may promote.
        match &ask("get-master-addr-by-name").await?[..] {
            [host, port] => Ok(view(host, port, false, promotable(&replicas).chain(promotable(&state)).collect())),
            _ => Err(Error::Refused("no sentinel knows store.sentinel_master".into())),
        }
    }

    /// A silent server gets only a part of a call's time.
    fn share_of_timeout(&self) -> Millis {
        self.config.timeout / 3
    }
}

fn field<'a>(pairs: &'a [[Value; 2]], name: &str) -> Option<&'a Value> {
    pairs.iter().find(|[key, _]| key.text() == name).map(|[_, value]| value)
}

/// Reads the flattened reply to `SENTINEL replicas` or `SENTINEL master`, in which each server starts with its `name`.
fn promotable(reply: &[Value]) -> impl Iterator<Item = String> {
    let address = |replica: &[[Value; 2]]| {
        let number = |name| field(replica, name).and_then(Value::int);
        let is_fit = number("slave-priority") != Some(0)
            && number("last-ok-ping-reply").is_none_or(|silence| silence <= LOST_AFTER)
            && !field(replica, "flags")?.text().contains("s_down");
        let address = node(field(replica, "ip")?.text(), field(replica, "port")?.text());
        is_fit.then_some(address)
    };
    reply.as_chunks().0.chunk_by(|_, [key, _]| key.text() != "name").filter_map(address)
}
