//! Shares state by name among all threads, and from one version of the settings to the next.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// Each value lives for as long as someone holds it.
pub struct Registry<T>(Mutex<BTreeMap<String, Weak<T>>>);

impl<T> Registry<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// The value that others hold under this name, or else a new one.
    pub fn get(&self, name: &str, make: impl FnOnce() -> T) -> Arc<T> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        values.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let value = Arc::new(make());
            values.retain(|_, value| value.strong_count() > 0);
            values.insert(name.to_owned(), Arc::downgrade(&value));
            value
        })
    }
}
