//! edge-session as a native server: the core of the Spin components on hyper and tokio.
//!
//! A request comes in through [`client`], is answered by a [`worker`], and goes through [`proxy`] to
//! its [`origin`]. A WebSocket then lives on in [`socket`]. [`places`] bounds what clients share,
//! [`reload`] replaces the settings, and [`serve`] starts and stops the threads.
//!
//! Imports point one way: `scripts/layers` has the order, and checks it.

#![forbid(unsafe_code)]
// A request's future nests those of the core, which is deeper than the compiler allows by default.
#![recursion_limit = "256"]

mod body;
mod cli;
mod client;
mod host;
mod large_sessions;
mod limits;
mod logger;
mod metrics;
mod origin;
mod otlp;
mod places;
mod proxy;
mod reaper;
mod redis;
mod reload;
mod serve;
mod settings;
mod socket;
mod spans;
mod tasks;
mod tls;
mod trailers;
mod variables;
mod worker;

use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use clap::Parser;
use edge_session::config::Config;
use edge_session::events::{self, webhook};
use edge_session::store::Store;
use edge_session::{admin, log, oidc};
use serde_json::json;

use self::cli::{CheckOptions, Command};
use self::host::Native;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A panic's message may quote what a client sent, so only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        log::error(
            "panic",
            format_args!("panicked at {}", panic.location().map_or(String::new(), |at| at.to_string())),
        );
    }));
    run(Command::parse()).unwrap_or_else(|error| {
        let _ = writeln!(stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(options) => serve::run(options)?,
        Command::Check(options) => check(&options)?,
        Command::Doctor(sources) => {
            return tasks::runtime()?.block_on(doctor(Config::parse(sources.read()?.variables())?));
        }
        Command::Sweep(sources) => tasks::runtime()?.block_on(sweep(Config::parse(sources.read()?.variables())?))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// A file is often judged away from its deployment, so a variable that is not set is named, and is no mistake.
fn check(CheckOptions { options, for_spin }: &CheckOptions) -> anyhow::Result<()> {
    let config = Config::parse(options.sources.read()?.variables())?;
    if *for_spin {
        config.ensure_fit_for_spin()?;
    }
    admin::check_secrets(&config.variables)?;
    if !config.variables.webhook_secret.is_empty() {
        webhook::keys(&config.variables.webhook_secret)?;
    }
    if !config.variables.encryption_key.is_empty() {
        oidc::check_variables(&config)?;
    }
    tls::Certificate::read(options).as_ref().map(tls::acceptor).transpose()?;
    match admin::check_variables(&config) {
        Ok(()) => writeln!(stdout(), "The settings are valid.")?,
        Err(missing) => writeln!(stdout(), "The settings are valid. To serve, {missing}.")?,
    }
    Ok(())
}

/// Prints each finding. Fails if one is an error.
async fn doctor(config: Config) -> anyhow::Result<ExitCode> {
    admin::check_variables(&config)?;
    let report = admin::examine(&Store::<Native>::new(config)).await;
    for finding in report["findings"].as_array().into_iter().flatten() {
        let [status, check, message, toml] =
            ["status", "check", "message", "toml"].map(|name| finding[name].as_str().unwrap_or_default());
        writeln!(stdout(), "{status:<8}{check}: {message}")?;
        toml.lines().try_for_each(|line| writeln!(stdout(), "{:<10}{line}", ""))?;
    }
    Ok(if report["status"] == "error" { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Ends every session that is due, and sends the webhooks that are.
async fn sweep(config: Config) -> anyhow::Result<()> {
    if config.events.webhook.is_some() {
        webhook::keys(&config.variables.webhook_secret)?;
    }
    let (store, mut ended, mut finished) = (Store::<Native>::new(config), 0, false);
    while !finished {
        let swept = events::sweep(&store).await?;
        (ended, finished) = (ended + swept.ended, swept.finished);
    }
    let summary = json!({"ended": ended, "finished": finished, "webhooks": webhook::deliver(&store).await?});
    Ok(writeln!(stdout(), "{summary}")?)
}
