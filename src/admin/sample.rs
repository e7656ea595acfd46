//! Looks at a bounded sample of Redis to tell in which form its sessions are.

use std::collections::BTreeMap;

use crate::config::{ENCODINGS, LAYOUTS, Layout, StoreConfig};
use crate::store::Traces;

/// Where several layouts or encodings would give the same bytes, the configured one is named.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Form {
    pub namespace: String,
    pub layout: &'static str,
    pub encoding: &'static str,
}

impl Form {
    pub fn of(store: &StoreConfig) -> Self {
        fn name<T: PartialEq>(words: &[(&'static str, T)], meaning: T) -> &'static str {
            words.iter().find(|(_, other)| *other == meaning).map_or("", |(word, _)| word)
        }
        Self {
            namespace: store.namespace.clone(),
            layout: name(&LAYOUTS, store.layout),
            encoding: name(&ENCODINGS, store.encoding),
        }
    }

    pub fn toml(&self) -> String {
        let Self { layout, encoding, .. } = self;
        let namespace = serde_json::Value::from(self.namespace.as_str());
        format!("[store]\nnamespace = {namespace}\nlayout = \"{layout}\"\nencoding = \"{encoding}\"\n")
    }
}

/// How many live sessions of each form were met.
pub fn forms(sample: BTreeMap<String, Vec<Traces>>, store: &StoreConfig) -> BTreeMap<Form, usize> {
    let mut forms = BTreeMap::new();
    for (namespace, sample) in sample {
        // A session with no user is the same on both sorted layouts, so one with a user decides.
        let any_index_list = sample.iter().any(|traces| traces.has_index_list);
        let any_user = sample.iter().any(|traces| traces.session.identity.index_name.is_some());
        let mut found = StoreConfig { namespace, ..store.clone() };
        for traces in sample {
            let possible: &[Layout] = match (traces.has_expiry_key, traces.is_in_sorted_set) {
                (false, _) => &[Layout::Plain, Layout::Reactive],
                (true, false) => &[Layout::Indexed],
                _ if any_index_list => &[Layout::ReactiveIndexed],
                _ if any_user => &[Layout::IndexedSorted],
                _ => &[Layout::IndexedSorted, Layout::ReactiveIndexed],
            };
            let configured = store.layout;
            found.layout = if possible.contains(&configured) { configured } else { possible[0] };
            found.encoding = traces.session.encoding();
            *forms.entry(Form::of(&found)).or_default() += 1;
        }
    }
    forms
}
