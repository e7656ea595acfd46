//! When a provider is asked about a login again, and how long the login counts without an answer.
//!
//! A check is due in the last quarter of `recheck_interval`, so that a user who keeps working never waits for one.
//! If no request came in that quarter, the check is overdue, and the next request waits for it.

use super::grant::Grant;
use crate::config::Provider;
use crate::time::{MINUTE, Millis, SECOND};

/// After a failure, the pause is as long as the provider has been failing, within these bounds.
const PAUSE: (Millis, Millis) = (5 * SECOND, MINUTE);

/// How much a request depends on the provider's answer, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Urgency {
    /// The provider is asked beside the request.
    Due,
    /// The request is the first after a long pause, and would pass with old roles.
    Overdue,
    /// The request relays the access token, and that has run out.
    NeedsToken,
}

impl Grant {
    /// None while the provider need not be asked.
    pub fn urgency(&self, provider: &Provider, relays_token: bool, now: Millis) -> Option<Urgency> {
        let lead = provider.recheck_interval / 4;
        let deadline = self.confirmed_at.map_or(0, |at| at.saturating_add(provider.recheck_interval));
        let planned = self.refresh_at.unwrap_or(Millis::MAX).min(deadline.saturating_sub(lead));
        let needs_token = relays_token && !self.is_valid(now);
        let is_blocked = needs_token || self.has_lapsed(provider, now);
        let due = self.failed_at.map_or(planned, |at| {
            let failing_for = if is_blocked { 0 } else { at.saturating_sub(planned) };
            planned.max(at.saturating_add(failing_for.min(PAUSE.1).min(lead).max(PAUSE.0)))
        });
        if now < due {
            None
        } else if needs_token {
            Some(Urgency::NeedsToken)
        } else if is_blocked || now >= deadline.max(due.saturating_add(lead)) {
            Some(Urgency::Overdue)
        } else {
            Some(Urgency::Due)
        }
    }

    /// Whether the login has gone unconfirmed for too long to count.
    pub fn has_lapsed(&self, provider: &Provider, now: Millis) -> bool {
        self.confirmed_at.is_some_and(|at| now >= at.saturating_add(provider.max_unchecked))
    }

    /// For a login that was never rechecked: it is overdue, and `max_unchecked` counts from when it fell due.
    pub fn start_unchecked_time(&mut self, provider: &Provider, now: Millis) {
        self.confirmed_at.get_or_insert(now - provider.recheck_interval);
    }

    /// Records that the provider gave no answer.
    pub fn fail(&mut self, provider: &Provider, now: Millis) {
        self.start_unchecked_time(provider, now);
        self.failed_at = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Urgency::{Due, NeedsToken, Overdue};
    use super::*;
    use crate::config::{Config, Variables};

    #[test]
    fn only_the_first_request_after_a_pause_and_one_that_needs_the_token_wait() {
        let config = "provider = [{name = 'p', issuer = 'https://a.example', client_id = 'c', allow = 'anyone'}]";
        let config =
            Config::parse(Variables { config: config.into(), ..Variables::default() }).expect("valid settings");
        // In seconds: the confirmation, the failure, the token's end and the time now. Then whether the token is relayed.
        let cases = [
            (Some(0), None, 3600, 449, false, None),
            (Some(0), None, 3600, 450, false, Some(Due)),
            (Some(0), None, 3600, 599, true, Some(Due)),
            (Some(0), None, 3600, 600, false, Some(Overdue)),
            (Some(0), None, 300, 280, true, Some(Due)),
            (Some(0), None, 300, 500, false, Some(Due)),
            (Some(0), None, 300, 500, true, Some(NeedsToken)),
            (Some(0), Some(450), 3600, 454, false, None),
            (Some(0), Some(450), 3600, 455, false, Some(Due)),
            (Some(0), Some(1000), 3600, 1059, false, None),
            (Some(0), Some(1000), 3600, 1060, false, Some(Due)),
            (Some(0), Some(1000), 3600, 1210, false, Some(Overdue)),
            (Some(0), Some(1000), 300, 1005, true, Some(NeedsToken)),
            (Some(0), Some(43_200), 3600, 43_205, false, Some(Overdue)),
            (None, None, 3600, 1, false, Some(Overdue)),
        ];
        for (confirmed, failed, expires, now, relays, expected) in cases {
            let millis = |seconds: Option<Millis>| seconds.map(|seconds| seconds * SECOND);
            let grant = json!({
                "provider": "p", "user": "ann", "subject": {"iss": ""}, "sealed": "", "expires": expires * SECOND,
                "refresh_at": (expires - 30) * SECOND, "confirmed_at": millis(confirmed), "failed_at": millis(failed),
            });
            let grant: Grant = serde_json::from_value(grant).expect("a grant");
            let found = grant.urgency(&config.providers[0], relays, now * SECOND);
            assert_eq!(found, expected, "{confirmed:?} {failed:?} {expires} {now} {relays}");
        }
    }
}
