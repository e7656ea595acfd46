//! Reads the core's variables: from a flag, else `EDGE_SESSION_<NAME>` or the file that
//! `EDGE_SESSION_<NAME>_FILE` names. No error quotes a value.

use std::env::{self, VarError};
use std::path::Path;

use anyhow::{Context, Result, bail};
use edge_session::config::Variables;
use edge_session::log;

use crate::cli::Sources;

/// Spin's list of the hosts that a component may reach.
const SPINS_OWN: [&str; 4] = [
    "EDGE_SESSION_ALLOW_ORIGIN",
    "EDGE_SESSION_ALLOW_REDIS",
    "EDGE_SESSION_ALLOW_WEBHOOK",
    "EDGE_SESSION_ALLOW_PROVIDER",
];

impl Sources {
    /// The variables, not yet checked.
    pub fn read(&self) -> Result<Variables> {
        for name in SPINS_OWN.iter().filter(|name| env::var_os(name).is_some()) {
            log::warn("variable-ignored", format_args!("{name} has no effect: only Spin has an allow list"));
        }
        let flag_or = |flag: &Option<String>, name| flag.as_deref().map_or_else(|| variable(name), |v| Ok(trim(v)));
        Ok(Variables {
            origin: flag_or(&self.origin, "ORIGIN")?,
            redis_url: flag_or(&self.redis_url, "REDIS_URL")?,
            config: self.config.as_deref().map_or_else(config, file)?,
            origin_secret: variable("ORIGIN_SECRET")?,
            signing_key: variable("SIGNING_KEY")?,
            admin_token: variable("ADMIN_TOKEN")?,
            sweep_token: variable("SWEEP_TOKEN")?,
            webhook_secret: variable("WEBHOOK_SECRET")?,
            gateway_token: variable("GATEWAY_TOKEN")?,
            client_secrets: variable("CLIENT_SECRETS")?,
            encryption_key: variable("ENCRYPTION_KEY")?,
        })
    }
}

/// `@FILE` works as it does in Spin's `--variable`. No TOML starts so.
fn config() -> Result<String> {
    let text = variable("CONFIG")?;
    match text.strip_prefix('@') {
        Some(path) => file(Path::new(path)),
        None => Ok(text),
    }
}

fn variable(name: &str) -> Result<String> {
    let name = format!("EDGE_SESSION_{name}");
    let value = match env::var(&name) {
        Ok(value) => trim(&value),
        Err(VarError::NotPresent) => String::new(),
        Err(VarError::NotUnicode(_)) => bail!("{name} must be UTF-8"),
    };
    match env::var_os(format!("{name}_FILE")).filter(|path| !path.is_empty()) {
        None => Ok(value),
        Some(_) if !value.is_empty() => bail!("set {name} or {name}_FILE, not both"),
        // The path is left out, in case it is the secret itself.
        Some(path) => Ok(trim(&std::fs::read_to_string(path).with_context(|| format!("can't read {name}_FILE"))?)),
    }
}

fn file(path: &Path) -> Result<String> {
    Ok(trim(&std::fs::read_to_string(path).with_context(|| format!("can't read {}", path.display()))?))
}

/// A value from a file may have a byte order mark and a line ending. Leading line breaks stay, so
/// that a mistake's line number is right.
fn trim(value: &str) -> String {
    value.trim_start_matches(['\u{feff}', ' ', '\t']).trim_end().to_owned()
}
