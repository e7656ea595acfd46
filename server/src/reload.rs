//! Takes up new settings, secrets and certificates while the server runs.
//!
//! - SIGHUP reads all of them again, and applies all or nothing.
//! - The certificate and the `_FILE` variables are also read each second, and the settings under `--watch`. Contents
//!   are compared, so it does not matter how a file was replaced. A change counts once two readings agree, and a
//!   mistake in one of the three does not hold up the others.
//! - A mistake is logged and changes nothing. A value that has become empty is one, since it would turn a guard off.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use edge_session::config::Config;
use edge_session::log;
use edge_session::session::SessionId;
use edge_session::store::Store;
use tokio::signal::unix::Signal;
use tokio::sync::watch::Sender;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use crate::cli::Options;
use crate::host::Native;
use crate::metrics;
use crate::settings::{self, Settings};
use crate::tls::{self, Certificate};
use crate::variables::{CONFIG, Values};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Emptying these takes rights away, which must work for the last token too.
const MAY_BE_EMPTIED: [&str; 2] = ["admin_token", "operator_tokens"];
const NEEDS_RESTART: &str = "flags, the environment and the trust store change only with a restart";

/// Holds what is in use, and publishes what replaces it.
pub struct Reloader {
    options: Arc<Options>,
    connections: usize,
    values: Values,
    certificate: Option<Certificate>,
    pub settings: Sender<Arc<Settings>>,
    pub tls: Sender<Option<TlsAcceptor>>,
}

/// The files at one moment. An error is the message for one that could not be read.
#[derive(Clone, PartialEq)]
struct Reading {
    secrets: Result<Values, String>,
    /// None if the settings file was not looked at.
    config: Option<Result<String, String>>,
    certificate: Option<Certificate>,
}

impl Reloader {
    /// Reads and checks everything for the start. `connections` gives their limit, once the rest is known to be right.
    pub fn new(options: Arc<Options>, connections: impl FnOnce() -> usize) -> Result<Self> {
        let (values, certificate) = (options.sources.read()?, Certificate::read(&options));
        let config = settings::check(values.variables())?;
        let tls = Sender::new(certificate.as_ref().map(tls::acceptor).transpose()?);
        let connections = connections();
        let settings = Sender::new(Settings::new(config, connections, 0));
        Ok(Self { options, connections, values, certificate, settings, tls })
    }

    /// The limit on clients.
    pub fn connections(&self) -> usize {
        self.connections
    }

    /// Works until it is dropped.
    pub async fn run(mut self, mut hangups: Signal) {
        let (mut last_reading, mut logged) = (None, Vec::new());
        loop {
            let is_signal = tokio::select! {
                _ = hangups.recv() => true,
                () = sleep(LOOK_EVERY) => false,
            };
            let Some(reading) = self.read(is_signal || self.options.watch).await else { continue };
            let mistakes = if is_signal {
                logged.clear();
                Vec::from_iter(self.apply_all(&reading).await.err())
            } else if last_reading.as_ref() == Some(&reading) {
                self.apply_each(&reading).await
            } else {
                last_reading = Some(reading);
                continue;
            };
            // A mistake that stays in a file is found at each look, and logged once.
            let mistakes: Vec<_> = mistakes.iter().map(|mistake| format!("{mistake:#}")).collect();
            for mistake in mistakes.iter().filter(|mistake| !logged.contains(*mistake)) {
                metrics::count_reload("refused");
                log::line("error", "reload-refused", [("cause", mistake.as_str().into())]);
            }
            logged = mistakes;
        }
    }

    /// On another thread, since a file system may hang.
    async fn read(&self, with_config: bool) -> Option<Reading> {
        let options = Arc::clone(&self.options);
        let reading = move || Reading {
            secrets: options.sources.read_all_but_config().map_err(|error| format!("{error:#}")),
            config: with_config.then(|| options.sources.read_config().map_err(|error| format!("{error:#}"))),
            certificate: Certificate::read(&options),
        };
        spawn_blocking(reading).await.ok()
    }

    async fn apply_all(&mut self, reading: &Reading) -> Result<()> {
        let acceptor = self.check_certificate(reading)?;
        let mut changed = self.apply_values(&reading.secrets, reading.config.as_ref()).await?;
        changed.extend(self.apply_certificate(reading, acceptor));
        report(&changed);
        Ok(())
    }

    /// Gives the mistakes.
    async fn apply_each(&mut self, reading: &Reading) -> Vec<anyhow::Error> {
        let (mut changed, mut mistakes) = (Vec::new(), Vec::new());
        match self.check_certificate(reading) {
            Ok(acceptor) => changed.extend(self.apply_certificate(reading, acceptor)),
            Err(mistake) => mistakes.push(mistake),
        }
        match self.apply_values(&reading.secrets, reading.config.as_ref()).await {
            Ok(names) => changed.extend(names),
            Err(mistake) => {
                mistakes.push(mistake);
                if reading.config.is_some() {
                    let running = Ok(self.values.clone());
                    changed.extend(self.apply_values(&running, reading.config.as_ref()).await.unwrap_or_default());
                    changed.extend(self.apply_values(&reading.secrets, None).await.unwrap_or_default());
                }
            }
        }
        if !changed.is_empty() {
            report(&changed);
        }
        mistakes
    }

    /// None if it has not changed.
    fn check_certificate(&self, reading: &Reading) -> Result<Option<TlsAcceptor>> {
        reading.certificate.as_ref().filter(|_| reading.certificate != self.certificate).map(tls::acceptor).transpose()
    }

    fn apply_certificate(&mut self, reading: &Reading, acceptor: Option<TlsAcceptor>) -> Option<&'static str> {
        self.tls.send_replace(Some(acceptor?));
        self.certificate.clone_from(&reading.certificate);
        Some("certificate")
    }

    /// Gives the names of the variables that have changed. With no `config`, the settings stay as they are.
    async fn apply_values(
        &mut self,
        secrets: &Result<Values, String>,
        config: Option<&Result<String, String>>,
    ) -> Result<Vec<&'static str>> {
        let mut values = secrets.clone().map_err(|mistake| anyhow!(mistake))?;
        let config = config.cloned().unwrap_or_else(|| Ok(self.values.variables().config));
        values.0.insert(CONFIG, config.map_err(|mistake| anyhow!(mistake))?);
        let differs = |(name, value): &(&&str, &String)| self.values.0.get(**name) != Some(*value);
        let changed: Vec<_> = values.0.iter().filter(differs).map(|(name, _)| *name).collect();
        if changed.is_empty() {
            return Ok(changed);
        }
        if let Some(name) = changed.iter().find(|name| values.0[**name].is_empty() && !MAY_BE_EMPTIED.contains(name)) {
            bail!("the variable {name} has become empty: to do without it, restart the server");
        }
        let config = settings::check(values.variables())?;
        if changed.contains(&"redis_url") {
            try_redis(Config::parse(values.variables())?).await?;
        }
        let version = self.settings.borrow().version + 1;
        self.settings.send_replace(Settings::new(config, self.connections, version));
        self.values = values;
        Ok(changed)
    }
}

/// A new password may arrive before Redis takes it, and the old connections still work.
async fn try_redis(config: Config) -> Result<()> {
    let store = Store::<Native>::new(config);
    let ids = [SessionId::random()];
    let loaded = Box::pin(store.sessions().load(&ids, None)).await;
    loaded.map(drop).map_err(|error| anyhow!("the new redis_url does not work: {error}"))
}

fn report(changed: &[&str]) {
    metrics::count_reload("applied");
    log::line("info", "reloaded", [("changed", changed.into()), ("note", NEEDS_RESTART.into())]);
}
