//! Which session holds which stock. A locked file stands in for the shop's database, so that
//! several processes agree and a restart loses nothing. No session is kept here, only its handle.
//!
//! The shop answers before the edge stores its update, so it can't know that a change of the cart
//! was kept, or that the browser still has that session. So a reservation is only a promise until
//! the browser comes back with the item in its cart, and a promise lapses by itself.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::catalog::{self, Cart, Items, Product};
use crate::time::{self, HOUR, Millis, SECOND};

const PROMISED_FOR: Millis = 30 * SECOND;

pub struct Stock {
    directory: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Books {
    /// By handle, and then by item.
    holds: BTreeMap<String, BTreeMap<String, Hold>>,
    last_item: u64,
    /// Kept for a while, so that a request which was under way at the end can't reserve again.
    ended: BTreeMap<String, Ending>,
}

#[derive(Serialize, Deserialize)]
struct Hold {
    product: String,
    state: State,
    /// When it lapses. None for one that is sure.
    until: Option<Millis>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum State {
    Held,
    /// The shop has asked the edge to take it out of the cart.
    Leaving,
    /// It is back on the shelf. A page that was loaded just before may still see it in the cart.
    Gone,
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    pub at: Millis,
    /// The event's `reason`.
    pub reason: String,
    pub released: Cart,
}

impl Stock {
    pub fn open(directory: &Path) -> io::Result<Self> {
        fs::create_dir_all(directory)?;
        let stock = Self { directory: directory.to_owned() };
        stock.change(|_| ()).map(|()| stock)
    }

    /// Needs no lock, because a change replaces the file in one step.
    pub fn read(&self) -> io::Result<Books> {
        match fs::read(self.directory.join("stock.json")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Books::default()),
            bytes => Ok(serde_json::from_slice::<Books>(&bytes?)?.without_lapsed()),
        }
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Books) -> T) -> io::Result<T> {
        let lock = File::create(self.directory.join("stock.lock"))?;
        lock.lock()?;
        let mut books = self.read()?;
        let result = change(&mut books);
        let draft = self.directory.join("stock.draft");
        fs::write(&draft, serde_json::to_vec(&books)?)?;
        fs::rename(draft, self.directory.join("stock.json"))?;
        Ok(result)
    }
}

impl Books {
    fn without_lapsed(mut self) -> Self {
        let now = time::now();
        self.holds.values_mut().for_each(|holds| holds.retain(|_, hold| hold.until.is_none_or(|until| until > now)));
        self.holds.retain(|_, holds| !holds.is_empty());
        self.ended.retain(|_, ending| ending.at > now - HOUR);
        self
    }

    pub fn left(&self, product: &Product) -> u32 {
        let holds = self.holds.values().flat_map(BTreeMap::values);
        let held = holds.filter(|hold| hold.product == product.id && hold.state != State::Gone).count();
        product.supply.saturating_sub(held as u32)
    }

    /// Promises the session one of the product, if there is one, and gives the new item's number.
    pub fn add(&mut self, handle: &str, product: &Product) -> Option<String> {
        self.last_item += 1;
        let item = self.last_item.to_string();
        self.promise(handle, &item, product).then_some(item)
    }

    fn promise(&mut self, handle: &str, item: &str, product: &Product) -> bool {
        let is_possible = self.left(product) > 0 && !self.ended.contains_key(handle);
        if is_possible {
            let hold = Hold { product: product.id.into(), state: State::Held, until: soon() };
            self.holds.entry(handle.into()).or_default().insert(item.into(), hold);
        }
        is_possible
    }

    /// Picks one of the cart's items of that product to take out, which no other tab has picked.
    pub fn remove(&mut self, handle: &str, items: &Items, product: &Product) -> Option<String> {
        let holds = self.holds.entry(handle.into()).or_default();
        let is_free = |item: &str| holds.get(item).is_none_or(|hold| hold.state == State::Held);
        let mut candidates = items.iter().filter(|(_, id)| *id == product.id).map(|(item, _)| item);
        let item = candidates.clone().find(|item| is_free(item)).or(candidates.next())?;
        if let Some(hold) = holds.get_mut(item).filter(|hold| hold.state == State::Held) {
            (hold.state, hold.until) = (State::Leaving, soon());
        }
        Some(item.clone())
    }

    /// Makes the session's reservations promises again, for when the browser may never get its new id.
    pub fn doubt(&mut self, handle: &str) {
        self.holds.get_mut(handle).into_iter().flat_map(BTreeMap::values_mut).for_each(|hold| hold.until = soon());
    }

    /// The browser has come with this cart. Gives the items in it whose promise has lapsed, and that are sold out.
    pub fn confirm(&mut self, handle: &str, items: &Items) -> Items {
        for (item, hold) in self.holds.get_mut(handle).into_iter().flatten() {
            match (hold.state, items.contains_key(item)) {
                (State::Held, true) => hold.until = None,
                (State::Leaving, false) => hold.state = State::Gone,
                _ => {}
            }
        }
        let mut sold_out = items.clone();
        sold_out.retain(|item, id| {
            let is_known = self.holds.get(handle).is_some_and(|holds| holds.contains_key(item));
            !is_known && catalog::product(id).is_some_and(|product| !self.promise(handle, item, product))
        });
        sold_out
    }

    /// A second call for one handle changes nothing.
    pub fn release(&mut self, handle: &str, reason: String) {
        let holds = self.holds.remove(handle).unwrap_or_default();
        let released =
            catalog::count(holds.values().filter(|hold| hold.state == State::Held).map(|hold| &hold.product));
        self.ended.entry(handle.to_owned()).or_insert(Ending { at: time::now(), reason, released });
    }

    pub fn ending(&self, handle: &str) -> Option<&Ending> {
        self.ended.get(handle)
    }
}

fn soon() -> Option<Millis> {
    Some(time::now() + PROMISED_FOR)
}
