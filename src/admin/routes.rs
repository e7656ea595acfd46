//! The table of the operator's routes: what each does, how far a token must reach for it, and whether it is recorded.

use super::operators::Reach;

/// What an operator asks for. The texts are segments of the path, as they came.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    ShowOperator,
    ShowStats,
    ShowMetrics,
    ShowOpenApi,
    Examine,
    ListSessions,
    ListUsersSessions(&'a str),
    SearchForUser(&'a str),
    ShowSession(&'a str),
    ChangeSession(&'a str),
    EndSession(&'a str),
    LogOutUser(&'a str),
    LogOutEveryone,
    ListLogouts,
    ShowLogout(&'a str),
    ListEvents,
    ListWaitingDeliveries,
    ListFailedDeliveries,
    RetryDeliveries,
    ForgetFailedDeliveries,
    Sweep,
    /// A path that is no route, or a method that its route does not take.
    Unknown,
}

/// Whether a call gets a line in the record of operators.
#[derive(Clone, Copy, PartialEq)]
pub enum Recorded {
    Always,
    /// Not unless its answer turns out to hold attributes.
    No,
}

impl<'a> Action<'a> {
    /// `path` is the segments after `/.edge-session/`.
    pub fn find(method: &str, path: &[&'a str]) -> Self {
        match (method, path) {
            ("GET", ["operator"]) => Self::ShowOperator,
            ("GET", ["stats"]) => Self::ShowStats,
            ("GET", ["metrics"]) => Self::ShowMetrics,
            ("GET", ["openapi.json"]) => Self::ShowOpenApi,
            ("GET", ["doctor"]) => Self::Examine,
            ("GET", ["sessions"]) => Self::ListSessions,
            ("GET", ["sessions", handle]) => Self::ShowSession(handle),
            ("PATCH", ["sessions", handle]) => Self::ChangeSession(handle),
            ("DELETE", ["sessions", handle]) => Self::EndSession(handle),
            ("GET", ["users", user, "sessions"]) => Self::ListUsersSessions(user),
            ("DELETE", ["users", user, "sessions"]) => Self::LogOutUser(user),
            ("GET", ["users", user, "search"]) => Self::SearchForUser(user),
            ("POST", ["revoke-all"]) => Self::LogOutEveryone,
            ("GET", ["logouts"]) => Self::ListLogouts,
            ("GET", ["logouts", id]) => Self::ShowLogout(id),
            ("GET", ["events"]) => Self::ListEvents,
            ("GET", ["webhooks", "pending"]) => Self::ListWaitingDeliveries,
            ("GET", ["webhooks", "failed"]) => Self::ListFailedDeliveries,
            ("DELETE", ["webhooks", "failed"]) => Self::ForgetFailedDeliveries,
            ("POST", ["webhooks", "retry"]) => Self::RetryDeliveries,
            ("GET" | "POST", ["sweep"]) => Self::Sweep,
            _ => Self::Unknown,
        }
    }

    /// The methods that the route at this path takes, as in `Allow`. Empty if there is no such route.
    pub fn methods_at(path: &[&str]) -> String {
        let takes = |method: &&str| !matches!(Action::find(method, path), Action::Unknown);
        ["GET", "POST", "PATCH", "DELETE"].into_iter().filter(takes).collect::<Vec<_>>().join(", ")
    }

    /// Its name in the log, the reach that it needs, and whether it is recorded.
    pub fn facts(&self) -> (&'static str, Reach, Recorded) {
        use Reach::{Admin, Metrics, Read};
        use Recorded::{Always, No};
        match self {
            Self::Unknown => ("unknown", Metrics, No),
            Self::ShowOperator => ("show-operator", Metrics, No),
            Self::ShowStats => ("show-stats", Metrics, No),
            Self::ShowMetrics => ("show-metrics", Metrics, No),
            Self::ShowOpenApi => ("show-openapi", Metrics, No),
            Self::Examine => ("doctor", Read, No),
            Self::ListSessions | Self::ListUsersSessions(_) => ("list-sessions", Read, No),
            Self::SearchForUser(_) => ("search-for-user", Read, No),
            Self::ListLogouts | Self::ShowLogout(_) => ("show-logouts", Read, No),
            Self::ListEvents => ("read-events", Read, No),
            Self::ListWaitingDeliveries => ("list-webhooks", Read, No),
            Self::ListFailedDeliveries => ("read-failed-webhooks", Read, No),
            Self::ShowSession(_) => ("read-session", Read, Always),
            Self::ChangeSession(_) => ("change-session", Admin, Always),
            Self::EndSession(_) => ("end-session", Admin, Always),
            Self::LogOutUser(_) => ("log-out-user", Admin, Always),
            Self::LogOutEveryone => ("log-out-everyone", Admin, Always),
            Self::RetryDeliveries => ("retry-webhooks", Admin, Always),
            Self::ForgetFailedDeliveries => ("forget-webhooks", Admin, Always),
            Self::Sweep => ("sweep", Admin, Always),
        }
    }
}
