//! `[session]` and `[context]`: how long sessions last, and what origins see of them.

use super::Error;
use super::reader::{Section, non_empty};
use crate::time::{DAY, MINUTE, Millis, SECOND};

pub struct SessionConfig {
    pub create_always: bool,
    pub idle_timeout: Millis,
    pub touch_interval: Millis,
    pub remember_timeout: Millis,
    pub max_lifetime: Option<Millis>,
    pub max_per_user: Option<usize>,
    /// Opens `GET me` and `POST logout` to browsers.
    pub browser_routes: bool,
    /// Each login offers the browser to bind its session to a key.
    pub device_binding: bool,
}

impl SessionConfig {
    pub(super) fn read(mut section: Section) -> Result<Self, Error> {
        let create_always = section.choice("create", &[("on-write", false), ("always", true)])?;
        let idle_timeout = section.duration("idle_timeout", SECOND)?;
        let touch_interval = section.duration("touch_interval", 0)?;
        let remember_timeout = section.duration("remember_timeout", SECOND)?;
        let session = Self {
            create_always,
            idle_timeout: idle_timeout.unwrap_or(30 * MINUTE),
            touch_interval: touch_interval.unwrap_or(10 * SECOND),
            remember_timeout: remember_timeout.unwrap_or(30 * DAY),
            max_lifetime: section.duration("max_lifetime", SECOND)?,
            max_per_user: section.count("max_per_user", 1..=1000)?,
            browser_routes: section.flag("browser_routes")?.unwrap_or(false),
            device_binding: section.flag("device_binding")?.unwrap_or(false),
        };
        section.finish().map(|()| session)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum CsrfToken {
    Off,
    Masked,
    Plain,
}

pub struct ContextConfig {
    pub max_bytes: usize,
    pub attributes: Option<Vec<String>>,
    /// Patterns of the roles that origins are shown, in which a last `*` stands for anything.
    roles: Option<Vec<String>>,
    pub csrf: CsrfToken,
}

impl ContextConfig {
    pub(super) fn read(mut section: Section) -> Result<Self, Error> {
        let forms = [("off", CsrfToken::Off), ("masked", CsrfToken::Masked), ("plain", CsrfToken::Plain)];
        let context = Self {
            max_bytes: section.count("max_bytes", 256..=100_000)?.unwrap_or(6000),
            attributes: section.list("attributes", "attribute names", non_empty)?,
            roles: section.list("roles", r#"roles, or their starts as in "ROLE_*""#, |text| {
                non_empty(text).filter(|text| !text.trim_end_matches('*').contains('*'))
            })?,
            csrf: section.choice("csrf", &forms)?,
        };
        section.finish().map(|()| context)
    }

    /// Whether origins are told of this role. Guards see every role.
    pub fn shows_role(&self, role: &str) -> bool {
        let matches = |pattern: &String| match pattern.ends_with('*') {
            true => role.starts_with(pattern.trim_end_matches('*')),
            false => role == pattern,
        };
        self.roles.as_ref().is_none_or(|patterns| patterns.iter().any(matches))
    }
}
