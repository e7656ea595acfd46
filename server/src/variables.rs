//! Reads the core's variables: from a flag, else `EDGE_SESSION_<NAME>` or the file that
//! `EDGE_SESSION_<NAME>_FILE` names, else a file in `--secrets`. No error quotes a value.

use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use anyhow::{Context, Result, bail};
use edge_session::config::Variables;
use edge_session::log;

use crate::cli::Sources;

/// The name of the variable that holds the settings.
pub const CONFIG: &str = "config";

/// Spin's list of the hosts that a component may reach.
const SPINS_OWN: [&str; 5] = [
    "EDGE_SESSION_ALLOW_ORIGIN",
    "EDGE_SESSION_ALLOW_REDIS",
    "EDGE_SESSION_ALLOW_REPLICA",
    "EDGE_SESSION_ALLOW_WEBHOOK",
    "EDGE_SESSION_ALLOW_PROVIDER",
];

/// The variables by name, so that two readings can be compared.
#[derive(Clone, Default, PartialEq)]
pub struct Values(pub BTreeMap<&'static str, String>);

impl Values {
    /// As the core takes them.
    pub fn variables(&self) -> Variables {
        assemble(|name| self.0.get(name).cloned().unwrap_or_default())
    }
}

fn assemble(mut get: impl FnMut(&'static str) -> String) -> Variables {
    Variables {
        origin: get("origin"),
        redis_url: get("redis_url"),
        redis_read_url: get("redis_read_url"),
        config: get(CONFIG),
        origin_secret: get("origin_secret"),
        signing_key: get("signing_key"),
        admin_token: get("admin_token"),
        operator_tokens: get("operator_tokens"),
        sweep_token: get("sweep_token"),
        webhook_secret: get("webhook_secret"),
        gateway_token: get("gateway_token"),
        client_secrets: get("client_secrets"),
        encryption_key: get("encryption_key"),
    }
}

impl Sources {
    /// The variables at a command's start, not yet checked.
    pub fn read(&self) -> Result<Values> {
        for name in SPINS_OWN.iter().filter(|name| env::var_os(name).is_some()) {
            log::warn("variable-ignored", format_args!("{name} has no effect: only Spin has an allow list"));
        }
        let mut values = self.read_all_but_config()?;
        values.0.insert(CONFIG, self.read_config()?);
        Ok(values)
    }

    /// The text of the settings.
    pub fn read_config(&self) -> Result<String> {
        self.config.as_deref().map_or_else(config, file)
    }

    /// The addresses and the secrets.
    pub fn read_all_but_config(&self) -> Result<Values> {
        let mut names = Vec::new();
        assemble(|name| {
            names.extend((name != CONFIG).then_some(name));
            String::new()
        });
        let read = |name| match (name, &self.origin, &self.redis_url) {
            ("origin", Some(flag), _) | ("redis_url", _, Some(flag)) => Ok((name, trim(flag))),
            _ => match variable(name)? {
                value if value.is_empty() => Ok((name, self.read_secret(name)?)),
                value => Ok((name, value)),
            },
        };
        names.into_iter().map(read).collect::<Result<_>>().map(Values)
    }

    /// The file of that name in `--secrets`. Empty if there is none.
    fn read_secret(&self, name: &str) -> Result<String> {
        let Some(directory) = &self.secrets else {
            return Ok(String::new());
        };
        let is_named = |entry: &fs::DirEntry| {
            entry.file_name().to_str().is_some_and(|found| found.replace('-', "_").eq_ignore_ascii_case(name))
        };
        let entries = fs::read_dir(directory).with_context(|| format!("can't read {}", directory.display()))?;
        entries.flatten().find(is_named).map_or_else(|| Ok(String::new()), |entry| file(&entry.path()))
    }
}

/// `@FILE` works as it does in Spin's `--variable`. No TOML starts so.
fn config() -> Result<String> {
    let text = variable(CONFIG)?;
    match text.strip_prefix('@') {
        Some(path) => file(Path::new(path)),
        None => Ok(text),
    }
}

fn variable(name: &str) -> Result<String> {
    let name = format!("EDGE_SESSION_{}", name.to_ascii_uppercase());
    let value = match env::var(&name) {
        Ok(value) => trim(&value),
        Err(VarError::NotPresent) => String::new(),
        Err(VarError::NotUnicode(_)) => bail!("{name} must be UTF-8"),
    };
    match env::var_os(format!("{name}_FILE")).filter(|path| !path.is_empty()) {
        None => Ok(value),
        Some(_) if !value.is_empty() => bail!("set {name} or {name}_FILE, not both"),
        // The path is left out, in case it is the secret itself.
        Some(path) => Ok(trim(&read_text(path.as_ref()).with_context(|| format!("can't read {name}_FILE"))?)),
    }
}

fn file(path: &Path) -> Result<String> {
    Ok(trim(&read_text(path).with_context(|| format!("can't read {}", path.display()))?))
}

fn read_text(path: &Path) -> io::Result<String> {
    String::from_utf8(read_file(path)?).map_err(|_| io::Error::other("it is not UTF-8"))
}

/// A file as it is now. A pipe, such as a shell's `<(…)`, can be read only once, so it keeps its first content.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    static PIPES: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());
    if fs::metadata(path)?.is_file() {
        return fs::read(path);
    }
    let mut pipes = PIPES.lock().unwrap_or_else(PoisonError::into_inner);
    if !pipes.contains_key(path) {
        pipes.insert(path.to_owned(), fs::read(path)?);
    }
    Ok(pipes[path].clone())
}

/// A value from a file may have a byte order mark and a line ending. Leading line breaks stay, so
/// that a mistake's line number is right.
fn trim(value: &str) -> String {
    value.trim_start_matches(['\u{feff}', ' ', '\t']).trim_end().to_owned()
}
