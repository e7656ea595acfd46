//! Compares the settings with the sessions that Spring wrote. Those that the edge made have the
//! edge's own settings, and prove nothing.

use std::cmp::Reverse;

use serde_json::Value;

use super::{Report, Status, UNNAMED_ADVICE, counted};
use crate::codec::Encoding;
use crate::config::{Config, ENCODINGS, Layout, line_of};
use crate::host::Host;
use crate::problem::Problem;
use crate::session::encoding;
use crate::store::{Sample, Sampled, Store};
use crate::time::{self, Millis, SECOND};

/// How long the doctor looks through the keys.
const SEARCH_TIME: Millis = 10 * SECOND;

/// What Spring's sessions under one namespace leave possible.
struct Form {
    layouts: Vec<Layout>,
    encodings: Vec<Encoding>,
    /// How many sessions agree on that.
    count: usize,
}

impl Form {
    /// The newest sessions decide, since the app may have changed its settings. None if Spring wrote none.
    fn of(sample: &[Sampled]) -> Option<Self> {
        let mut springs: Vec<_> = sample.iter().filter(|sampled| !sampled.layouts.is_empty()).collect();
        springs.sort_by_key(|sampled| Reverse(sampled.session.created));
        let one = |sampled: &Sampled| Self {
            layouts: sampled.layouts.clone(),
            encodings: encoding::possible(sampled.session.fields()),
            count: 1,
        };
        springs.into_iter().map(one).reduce(|newer, mut both| {
            both.layouts.retain(|layout| newer.layouts.contains(layout));
            both.encodings.retain(|encoding| newer.encodings.contains(encoding));
            if both.layouts.is_empty() || both.encodings.is_empty() {
                newer
            } else {
                Self { count: newer.count + 1, ..both }
            }
        })
    }

    /// The keys of `[store]` that must change, each with its new value in TOML.
    fn changes(&self, namespace: &str, config: &Config) -> Vec<(&'static str, String)> {
        let store = &config.store;
        let changes = [
            ("namespace", Some(namespace).filter(|found| !is_ours(found, config))),
            (
                "layout",
                self.layouts.first().filter(|_| !self.layouts.contains(&store.layout)).map(|layout| layout.name()),
            ),
            ("encoding", self.encodings.first().filter(|_| !self.encodings.contains(&store.encoding)).map(name_of)),
        ];
        changes.into_iter().filter_map(|(key, value)| Some((key, Value::from(value?).to_string()))).collect()
    }

    fn describe(&self, namespace: &str) -> String {
        let layouts: Vec<_> = self.layouts.iter().map(|layout| layout.name()).collect();
        let encodings: Vec<_> = self.encodings.iter().map(name_of).collect();
        let (layouts, encodings) = (layouts.join(" or "), encodings.join(" or "));
        let sessions =
            counted(self.count, "sampled session that Spring wrote has", "sampled sessions that Spring wrote have");
        format!("{sessions} namespace {namespace}, layout {layouts} and encoding {encodings}")
    }

    /// What the operator must answer where Redis can't.
    fn questions(&self) -> String {
        let reactive = self.layouts.iter().find(|layout| layout.is_reactive()).filter(|_| self.layouts.len() > 1);
        let layout =
            reactive.map(|layout| format!(" Is the app on WebFlux? Then the layout is \"{}\".", layout.name()));
        let encoding = " Does its Jackson mapper have neither default typing nor Spring Security's modules? Then the encoding is \"json\".";
        layout.unwrap_or_default() + if self.encodings.len() > 1 { encoding } else { "" }
    }
}

pub(super) async fn examine<H: Host>(store: &Store<H>, report: &mut Report) -> Result<(), Problem> {
    let whole = store.servers().sample(time::now() + SEARCH_TIME).await?;
    gaps(&whole).into_iter().for_each(|gap| _ = report.add("search", (Status::Warning, gap)));
    let (config, sample) = (&store.config, &whole.sessions);
    let ours: Vec<_> =
        sample.iter().filter(|(namespace, _)| is_ours(namespace, config)).flat_map(|(_, sampled)| sampled).collect();
    let identities = ours.iter().map(|sampled| &sampled.session.identity);
    let unnamed = identities.filter(|identity| identity.logged_in && identity.user.is_none()).count();
    if unnamed > 0 {
        let logins = counted(unnamed, "sampled login has", "sampled logins have");
        report.add("names", (Status::Warning, format!("{logins} no name: {UNNAMED_ADVICE}")));
    }

    let forms: Vec<_> =
        sample.iter().filter_map(|(namespace, sampled)| Some((namespace, Form::of(sampled)?))).collect();
    let is_shared = forms.iter().any(|(namespace, _)| is_ours(namespace, config));
    for (namespace, form) in &forms {
        let (found, changes, questions) = (form.describe(namespace), form.changes(namespace, config), form.questions());
        if changes.is_empty() {
            report.add("sessions", (Status::Ok, format!("{found}, as configured.{questions}")));
        } else if is_shared && !is_ours(namespace, config) {
            report.add("sessions", (Status::Ok, format!("{found}: another app's, which the edge leaves alone.")));
        } else {
            let (steps, toml) = advice(&changes, &config.variables.config);
            *report.add(
                "sessions",
                (Status::Error, format!("{found}, and the edge is set otherwise. {steps}.{questions}")),
            ) = Some(toml);
        }
    }
    if forms.is_empty() {
        let (database, sessions) = (config.store.url.database, counted(ours.len(), "session", "sessions"));
        let found =
            format!("the sample of database {database} has {sessions} that the edge made, and none that Spring wrote");
        let advice = "if a Spring app has some, compare its host and database with redis_url";
        report.add(
            "sessions",
            (if ours.is_empty() { Status::Warning } else { Status::Ok }, format!("{found}: {advice}")),
        );
    }
    Ok(())
}

/// What the sample can't tell.
fn gaps(sample: &Sample) -> Vec<String> {
    let mut gaps = Vec::new();
    if let Some(keys) = sample.stopped_after {
        let seconds = SEARCH_TIME / SECOND;
        gaps.push(format!(
            "the search stopped after {seconds} s and about {keys} keys, so the sessions in the rest were not checked"
        ));
    }
    if sample.left_out_namespaces {
        gaps.push("Redis has sessions under more than ten namespaces, and some of those were not checked".into());
    }
    if sample.unreadable > 0 {
        let sessions = counted(sample.unreadable, "session is", "sessions are");
        gaps.push(format!("{sessions} in no encoding that the edge can read, so it takes their users for strangers"));
    }
    gaps
}

/// What to do to this file in words, and the lines. A second `[store]` or a second key would break it.
pub(super) fn advice(changes: &[(&str, String)], file: &str) -> (String, String) {
    let lines =
        |prefix: &str| changes.iter().map(|(key, value)| format!("{prefix}{key} = {value}\n")).collect::<String>();
    let Some(table) = line_of(file, "store", None) else {
        return ("Add a [store] table at the end of the config".into(), format!("[store]\n{}", lines("")));
    };
    // The settings may be under a header, dotted keys such as `store.layout`, or in braces.
    let start = file.lines().nth(table - 1).unwrap_or_default().trim_start();
    let is_dotted = start.split('=').next().is_some_and(|key| key.contains('.'));
    let (prefix, lines) = match start.starts_with('[') {
        true => ("", lines("")),
        false if is_dotted => ("store.", lines("store.")),
        false => ("", lines("").trim_end().replace('\n', ", ")),
    };
    let step = |(key, value): &(&str, String)| match line_of(file, "store", Some(key)) {
        Some(line) => format!("change {prefix}{key} on line {line} to {value}"),
        None => format!("add {prefix}{key} = {value} to the store settings that start on line {table}"),
    };
    (format!("In the config, {}", changes.iter().map(step).collect::<Vec<_>>().join(", and ")), lines)
}

/// One repository spares a namespace that ends in a colon a second one.
fn is_ours(namespace: &str, config: &Config) -> bool {
    let store = &config.store;
    namespace
        == store
            .namespace
            .strip_suffix(':')
            .filter(|_| store.layout == Layout::ReactiveIndexed)
            .unwrap_or(&store.namespace)
}

fn name_of(encoding: &Encoding) -> &'static str {
    ENCODINGS.iter().find(|(_, other)| other == encoding).map_or("", |(name, _)| name)
}
