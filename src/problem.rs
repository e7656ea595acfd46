//! The edge's own errors, as `application/problem+json`. Each `type` is part of the contract.
//!
//! The layers below have errors of their own. This is where each gets its HTTP status.

use std::fmt::Display;

use http::StatusCode;
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use serde_json::json;

use crate::host::SendError;
use crate::message::{self, Reply, With};
use crate::session::decision::Refusal;
use crate::{config, log, redis, store};

/// The errors that docs/contract.md lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    BadRequest,
    AmbiguousPath,
    Unauthorized,
    InvalidToken,
    LoginRequired,
    FreshLoginRequired,
    RoleRequired,
    BindingRequired,
    BadProof,
    DeviceUnconfirmed,
    Forbidden,
    CrossSite,
    BadLogin,
    LoginRefused,
    ProviderUnavailable,
    NotFound,
    MethodNotAllowed,
    SessionEnded,
    LengthRequired,
    TooLarge,
    BadConfiguration,
    Internal,
    UpgradeUnsupported,
    BadUpdate,
    OriginFailed,
    OriginBusy,
    Overloaded,
    Stopping,
    StoreUnavailable,
    OriginTooSlow,
}

impl Kind {
    /// Status, name and title.
    fn facts(self) -> (StatusCode, &'static str, &'static str) {
        use StatusCode as Status;
        match self {
            Self::BadRequest => (Status::BAD_REQUEST, "bad-request", "Bad request"),
            Self::AmbiguousPath => (Status::BAD_REQUEST, "ambiguous-path", "Ambiguous path"),
            Self::Unauthorized => (Status::UNAUTHORIZED, "unauthorized", "A valid token is needed"),
            Self::LoginRequired => (Status::UNAUTHORIZED, "login-required", "Login required"),
            Self::InvalidToken => (Status::UNAUTHORIZED, "invalid-token", "The token is refused"),
            Self::FreshLoginRequired => (Status::UNAUTHORIZED, "fresh-login-required", "A fresh login is required"),
            Self::RoleRequired => (Status::FORBIDDEN, "role-required", "A role is missing"),
            Self::BindingRequired => (Status::FORBIDDEN, "binding-required", "The login is not bound to a device"),
            Self::BadProof => (Status::FORBIDDEN, "bad-proof", "The device's key is not proven"),
            Self::DeviceUnconfirmed => {
                (Status::SERVICE_UNAVAILABLE, "device-unconfirmed", "The device is not confirmed")
            }
            Self::Forbidden => (Status::FORBIDDEN, "forbidden", "The token does not reach this far"),
            Self::CrossSite => (Status::FORBIDDEN, "cross-site", "Cross-site request refused"),
            Self::BadLogin => (Status::BAD_REQUEST, "bad-login", "The login could not be finished"),
            Self::LoginRefused => (Status::FORBIDDEN, "login-refused", "The login was refused"),
            Self::ProviderUnavailable => {
                (Status::SERVICE_UNAVAILABLE, "provider-unavailable", "The login provider failed")
            }
            Self::NotFound => (Status::NOT_FOUND, "not-found", "Not found"),
            Self::MethodNotAllowed => (Status::METHOD_NOT_ALLOWED, "method-not-allowed", "Method not allowed"),
            Self::SessionEnded => (Status::CONFLICT, "session-ended", "The session has ended"),
            Self::LengthRequired => (Status::LENGTH_REQUIRED, "length-required", "Length required"),
            Self::TooLarge => (Status::PAYLOAD_TOO_LARGE, "too-large", "Too large"),
            Self::BadConfiguration => (Status::INTERNAL_SERVER_ERROR, "bad-configuration", "Bad configuration"),
            Self::Internal => (Status::INTERNAL_SERVER_ERROR, "internal-error", "The edge failed"),
            Self::UpgradeUnsupported => (Status::NOT_IMPLEMENTED, "upgrade-unsupported", "Upgrades are not supported"),
            Self::BadUpdate => (Status::BAD_GATEWAY, "bad-update", "The origin's session update was refused"),
            Self::OriginFailed => (Status::BAD_GATEWAY, "origin-failed", "The origin failed"),
            Self::OriginBusy => (Status::SERVICE_UNAVAILABLE, "origin-busy", "The origin is busy"),
            Self::Overloaded => (Status::SERVICE_UNAVAILABLE, "overloaded", "The edge has too many connections"),
            Self::Stopping => (Status::SERVICE_UNAVAILABLE, "stopping", "The edge is stopping"),
            Self::StoreUnavailable => (Status::SERVICE_UNAVAILABLE, "store-unavailable", "The session store failed"),
            Self::OriginTooSlow => (Status::GATEWAY_TIMEOUT, "origin-too-slow", "The origin is too slow"),
        }
    }

    /// The end of its `type`.
    pub fn name(self) -> &'static str {
        self.facts().1
    }

    /// A problem of this kind.
    pub fn because(self, detail: impl Display) -> Problem {
        Problem { kind: self, detail: detail.to_string() }
    }
}

/// An error on its way to a client.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    pub kind: Kind,
    /// Shown to the client and logged, so it never holds an id, a secret or a value.
    pub detail: String,
}

impl Problem {
    /// Writes the problem's line in the log.
    pub fn log(&self) {
        match self.kind.facts() {
            (status, name, _) if status.is_server_error() => log::error(name, self),
            (_, name, _) => log::warn(name, self),
        }
    }

    /// Logs the problem and gives the response for it, which has the [`Kind`] among its extensions.
    pub fn report(self) -> Reply {
        self.log();
        self.into_reply()
    }

    /// As [`Self::report`], for a caller that writes the line itself.
    pub fn into_reply(self) -> Reply {
        let (status, name, title) = self.kind.facts();
        let body = json!({
            "type": format!("urn:edge-session:{name}"),
            "title": title,
            "status": status.as_u16(),
            "detail": self.detail,
        });
        let mut reply = message::reply(status, "application/problem+json", body.to_string());
        reply.extensions_mut().insert(self.kind);
        match self.kind {
            Kind::StoreUnavailable
            | Kind::ProviderUnavailable
            | Kind::OriginBusy
            | Kind::Overloaded
            | Kind::DeviceUnconfirmed => reply.with(RETRY_AFTER, "1"),
            Kind::Unauthorized => reply.with(WWW_AUTHENTICATE, "Bearer"),
            Kind::InvalidToken => reply.with(WWW_AUTHENTICATE, r#"Bearer error="invalid_token""#),
            // Every 401 must name a scheme. Browsers show no password dialog for one that they don't know.
            Kind::LoginRequired | Kind::FreshLoginRequired => {
                reply.with(WWW_AUTHENTICATE, r#"Session realm="edge-session""#)
            }
            _ => reply,
        }
    }
}

impl From<config::Error> for Problem {
    fn from(error: config::Error) -> Self {
        Kind::BadConfiguration.because(error)
    }
}

impl From<redis::Error> for Problem {
    fn from(error: redis::Error) -> Self {
        store::Error::from(error).into()
    }
}

impl From<store::Error> for Problem {
    fn from(error: store::Error) -> Self {
        let kind = match &error {
            store::Error::Redis(redis::Error::Denied(_)) => Kind::BadConfiguration,
            store::Error::Redis(_)
            | store::Error::Contended
            | store::Error::Unfinished
            | store::Error::Unreplicated => Kind::StoreUnavailable,
            store::Error::Refused(Refusal::Ended) => Kind::SessionEnded,
            store::Error::Refused(_) => Kind::BadUpdate,
        };
        kind.because(error)
    }
}

impl From<SendError> for Problem {
    fn from(error: SendError) -> Self {
        match error {
            SendError::TooSlow => Kind::OriginTooSlow.because("no response within head_timeout"),
            SendError::Busy => Kind::OriginBusy.because(error),
            SendError::Failed(_) => Kind::OriginFailed.because(error),
        }
    }
}
