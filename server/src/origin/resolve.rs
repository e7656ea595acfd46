//! Finds the addresses of host names.
//!
//! A thread has one lookup at a time for each name, so a name that hangs leaves the resolver's threads to the others.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use tokio::net::lookup_host;
use tokio::task::spawn_local;
use tokio::time::Instant;

/// How old an answer may be for a new connection.
const FRESH_TIME: Duration = Duration::from_secs(1);
/// How often a name is looked up again while kept connections serve its requests.
const REFRESH_TIME: Duration = Duration::from_secs(5);

type Lookup = Shared<LocalBoxFuture<'static, Result<Rc<[IpAddr]>, String>>>;

thread_local! {
    /// Only the settings and providers' documents name hosts, so these are few.
    static NAMES: RefCell<HashMap<String, Name>> = RefCell::default();
}

struct Name {
    lookup: Lookup,
    /// None while `lookup` is under way.
    answered_at: Option<Instant>,
    /// From the last lookup that succeeded.
    addresses: Rc<[IpAddr]>,
}

/// The addresses to try, in the resolver's order.
pub async fn addresses(host: &str) -> io::Result<Rc<[IpAddr]>> {
    match host.parse::<IpAddr>() {
        Ok(address) => Ok([address].into()),
        Err(_) => with_name(host, FRESH_TIME, |name| name.lookup.clone()).await.map_err(io::Error::other),
    }
}

/// Whether the name still has this address, as far as is known without waiting.
pub fn still_has(host: &str, address: IpAddr) -> bool {
    host.parse::<IpAddr>().is_ok() || with_name(host, REFRESH_TIME, |name| name.addresses.contains(&address))
}

/// Starts a lookup first if the last answer is older than `max_age`.
fn with_name<T>(host: &str, max_age: Duration, read: impl FnOnce(&Name) -> T) -> T {
    NAMES.with_borrow_mut(|names| match names.get_mut(host) {
        Some(name) => {
            if name.answered_at.take_if(|at| at.elapsed() > max_age).is_some() {
                name.lookup = start_lookup(host);
            }
            read(name)
        }
        None => {
            let name = Name { lookup: start_lookup(host), answered_at: None, addresses: [].into() };
            read(names.entry(host.to_owned()).or_insert(name))
        }
    })
}

fn start_lookup(host: &str) -> Lookup {
    let host = host.to_owned();
    let lookup = spawn_local(async move {
        let found = lookup_host((host.as_str(), 0)).await.map_err(|error| error.to_string());
        let found = found.map(|found| found.map(|address| address.ip()).collect::<Rc<[IpAddr]>>());
        NAMES.with_borrow_mut(|names| {
            if let Some(name) = names.get_mut(&host) {
                name.answered_at = Some(Instant::now());
                found.iter().for_each(|addresses| name.addresses = Rc::clone(addresses));
            }
        });
        found
    });
    lookup.map(|outcome| outcome.map_err(|error| error.to_string())?).boxed_local().shared()
}
