//! Remembers what was computed from some bytes, so that a session which has not changed is not decoded again.
//!
//! An entry is found only by all of its bytes, which the caller has just read from Redis. So it can't go stale.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use twox_hash::XxHash64;

/// Shorter input is decoded as quickly as it is looked up, and longer input would crowd out many others.
const KEPT_LENGTHS: std::ops::RangeInclusive<usize> = 100..=32 * 1024;
/// What an entry takes beside its key and its value.
const OVERHEAD_BYTES: usize = 120;

/// For one thread, with a bound in bytes.
pub struct Cache<V> {
    /// By a hash of the key. Of two keys with one hash, the later stays.
    entries: RefCell<HashMap<u64, Entry<V>>>,
    bytes: Cell<usize>,
    max_bytes: usize,
}

struct Entry<V> {
    key: Box<[u8]>,
    lengths: [usize; 3],
    value: V,
    bytes: usize,
}

impl<V: Clone> Cache<V> {
    /// Takes no memory until it is used.
    pub fn new(max_bytes: usize) -> Self {
        Self { entries: RefCell::default(), bytes: Cell::new(0), max_bytes }
    }

    /// What `make` gives, which must depend on the parts of `key` alone. `size` tells how many bytes a value holds.
    pub fn get_or_make(&self, key: [&[u8]; 3], size: impl Fn(&V) -> usize, make: impl FnOnce() -> V) -> V {
        let lengths = key.map(<[u8]>::len);
        if !KEPT_LENGTHS.contains(&lengths.iter().sum()) {
            return make();
        }
        let hash = key.iter().fold(0, |hash, part| XxHash64::oneshot(hash, part));
        let has_key = |entry: &&Entry<V>| {
            entry.lengths == lengths
                && key.iter().try_fold(&*entry.key, |rest, part| rest.strip_prefix(*part)).is_some()
        };
        if let Some(entry) = self.entries.borrow().get(&hash).filter(has_key) {
            return entry.value.clone();
        }
        let (key, value): (Box<[u8]>, _) = (key.concat().into(), make());
        let bytes = key.len() + size(&value) + OVERHEAD_BYTES;
        self.insert(hash, Entry { key, lengths, value: value.clone(), bytes });
        value
    }

    fn insert(&self, hash: u64, entry: Entry<V>) {
        let mut entries = self.entries.borrow_mut();
        let added = entry.bytes;
        let replaced = entries.insert(hash, entry).map_or(0, |replaced| replaced.bytes);
        self.bytes.update(|bytes| bytes + added - replaced);
        while self.bytes.get() > self.max_bytes {
            // The map's order is random, and so is the quarter that goes.
            let mut keeps = [false, true, true, true].into_iter().cycle();
            entries.retain(|_, _| keeps.next() == Some(true));
            self.bytes.set(entries.values().map(|entry| entry.bytes).sum());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_made_once_for_its_very_key_and_the_bound_holds() {
        let (cache, made) = (Cache::new(10_000), Cell::new(0));
        let get = |first: &str, second: &str| {
            let make = || {
                made.update(|count| count + 1);
                format!("{first} {second}")
            };
            cache.get_or_make([first.as_bytes(), second.as_bytes(), &[0; 100]], String::len, make)
        };
        assert_eq!([get("a", "bc"), get("ab", "c"), get("a", "bc")], ["a bc", "ab c", "a bc"]);
        assert_eq!(made.get(), 2);
        for number in 0..1000 {
            assert_eq!(get("n", &number.to_string()), format!("n {number}"));
            assert!(cache.entries.borrow().values().map(|entry| entry.bytes).sum::<usize>() <= 10_000);
        }
        assert!(cache.entries.borrow().len() > 25);
    }
}
