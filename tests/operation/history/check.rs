//! The checker. An operation that got no success may or may not have taken effect, so only
//! successes bind the edge, and any attempt excuses it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use edge_support::Rig;

use super::load::{Action, Operation, user_of};

pub struct Verdict {
    pub violations: Vec<String>,
    /// How many operations ended with each status.
    pub statuses: BTreeMap<Option<u16>, usize>,
    sessions: usize,
}

impl Verdict {
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.violations.is_empty(), "{self}");
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { violations, statuses, sessions } = self;
        let total: usize = statuses.values().sum();
        write!(f, "{total} operations {statuses:?}, {sessions} sessions, {} violations", violations.len())?;
        violations.iter().take(20).try_for_each(|violation| write!(f, "\n{violation}"))
    }
}

/// If Redis `may_evict`, a session may vanish, and so may its events.
pub fn verdict(rig: &Rig, history: &[Operation], may_evict: bool) -> Verdict {
    let (mut by_id, mut by_handle) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    let (mut statuses, mut violations) = (BTreeMap::new(), Vec::new());
    for operation in history {
        *statuses.entry(operation.status).or_default() += 1;
        if !matches!(operation.status, None | Some(200 | 409 | 503)) {
            violations.push(format!("an answer that the contract does not have: {operation:?}"));
        }
        if let Some(id) = &operation.sent_id {
            by_id.entry(id.as_str()).or_default().push(operation);
        }
        if let Some(seen) = &operation.seen {
            by_handle.entry(seen.handle.as_str()).or_default().push(operation);
            let is_own_data = seen.data.iter().all(|(tab, _)| tab / 2 == operation.tab / 2);
            if !is_own_data || seen.user.as_ref().is_some_and(|user| *user != user_of(operation.tab)) {
                violations.push(format!("a client saw another's data: {operation:?}"));
            }
        }
    }
    by_handle.values().for_each(|operations| check_session(operations, &mut violations));
    let enders = Enders::of(history);
    by_handle.values().for_each(|operations| check_revocations(operations, &enders, may_evict, &mut violations));
    for issue in history.iter().filter(|operation| operation.status == Some(200)) {
        if let Some(uses) = issue.new_id.as_deref().and_then(|id| by_id.get(id)) {
            check_id(issue, uses, &enders, may_evict, &mut violations);
        }
    }
    // A store that is already known to be wrong may never come to rest.
    if violations.is_empty() {
        check_events(rig, by_handle.keys().copied(), may_evict, &mut violations);
    }
    Verdict { violations, statuses, sessions: by_handle.len() }
}

/// `operations` all succeeded, and all saw one session.
fn check_session(operations: &[&Operation], violations: &mut Vec<String>) {
    for later in operations {
        let seen = later.seen.as_ref().unwrap();
        let Some(items) = &seen.items else {
            violations.push(format!("an edit counted twice, or in part: {later:?}"));
            continue;
        };
        for earlier in operations.iter().filter(|earlier| earlier.ended < later.as_of) {
            let value = seen.data.iter().find(|(tab, _)| *tab == earlier.tab).map(|(_, value)| *value);
            // A logout does not reach a session that passed to a user meanwhile.
            let same_user = earlier.seen.as_ref().unwrap().user == seen.user;
            match earlier.action {
                Action::Set if value < Some(earlier.began) => {
                    violations.push(format!("a write vanished: {earlier:?}, {later:?}"))
                }
                Action::Edit if !items.contains(&earlier.began) => {
                    violations.push(format!("an edit vanished: {earlier:?}, {later:?}"))
                }
                Action::Logout if same_user => violations.push(format!("a session came back: {earlier:?}, {later:?}")),
                _ => {}
            }
        }
    }
}

/// For each user, the spans of the operations that may end a session or change its id.
struct Enders<'a>(HashMap<usize, Vec<&'a Operation>>);

impl<'a> Enders<'a> {
    fn of(history: &'a [Operation]) -> Self {
        let mut users = HashMap::<_, Vec<_>>::new();
        for operation in
            history.iter().filter(|operation| !matches!(operation.action, Action::Read | Action::Set | Action::Edit))
        {
            users.entry(operation.tab / 4).or_default().push(operation);
        }
        users.values_mut().for_each(|operations| operations.sort_by_key(|operation| operation.began));
        Self(users)
    }

    /// Those that may have run between the start of one operation and the end of another. A user
    /// has four tabs, so few begin before the first and still overlap it.
    fn between(&self, first: &Operation, last: &Operation) -> impl Iterator<Item = &'a Operation> {
        let all = self.0.get(&(first.tab / 4)).map_or(&[][..], Vec::as_slice);
        let begun = &all[..all.partition_point(|operation| operation.began < last.ended)];
        let from = begun.partition_point(|operation| operation.began < first.began).saturating_sub(200);
        begun[from..].iter().copied().filter(move |o| o.ended > first.began || o.status != Some(200))
    }
}

/// `operations` all saw one session. No revocation may have begun after one of them had seen it logged in, and have
/// succeeded before another did.
fn check_revocations(operations: &[&Operation], enders: &Enders, may_evict: bool, violations: &mut Vec<String>) {
    let logged_in = || operations.iter().filter(|operation| operation.seen.as_ref().unwrap().user.is_some());
    let (Some(first), Some(last)) = (logged_in().min_by_key(|o| o.ended), logged_in().max_by_key(|o| o.as_of)) else {
        return;
    };
    let handle = &first.seen.as_ref().unwrap().handle;
    let is_binding = |other: &&Operation| match (other.action, &other.seen) {
        _ if other.status != Some(200) || other.began < first.ended || other.ended > last.as_of => false,
        (Action::RevokeUser, _) => true,
        // An origin's answer does not wait for a long search, which is what finds a session that no list has.
        (Action::RevokeOthers, Some(own)) => !may_evict && own.user.is_some() && own.handle != *handle,
        _ => false,
    };
    for revocation in enders.between(first, last).filter(is_binding) {
        // A login to the same session while the revocation is at work counts as a later one.
        let is_later_login = |login: &Operation| login.action == Action::Login && login.tab / 2 == first.tab / 2;
        if !enders.between(revocation, revocation).any(is_later_login) {
            violations.push(format!("a revocation did not hold: {first:?}, {revocation:?}, {last:?}"));
        }
    }
}

/// `uses` are the requests that came with the id that `issue` handed out.
fn check_id(issue: &Operation, uses: &[&Operation], enders: &Enders, may_evict: bool, violations: &mut Vec<String>) {
    for later in uses.iter().filter(|later| later.status == Some(200)) {
        let Some(seen) = &later.seen else {
            let could_end_it = |other: &Operation| match other.action {
                _ if std::ptr::eq(other, issue) || std::ptr::eq(other, *later) => false,
                Action::RevokeOthers | Action::RevokeUser => true,
                _ => other.tab / 2 == issue.tab / 2,
            };
            if !may_evict && !enders.between(issue, later).any(could_end_it) {
                violations.push(format!("logged out for no reason: {issue:?}, {later:?}"));
            }
            continue;
        };
        if follows_lost_answer(issue, later, uses, enders) {
            continue;
        }
        let is_kept = match issue.action {
            Action::Set => seen.data.iter().any(|(tab, value)| *tab == issue.tab && *value >= issue.began),
            Action::Edit => seen.items.as_ref().is_some_and(|items| items.contains(&issue.began)),
            Action::Login => seen.user.is_some(),
            _ => true,
        };
        if !is_kept {
            violations.push(format!("a write vanished: {issue:?}, {later:?}"));
        }
        let killed_it =
            |o: &&&Operation| o.ended < later.as_of && o.status == Some(200) && o.seen.is_some() && o.new_id.is_some();
        let found_it_dead = |o: &&&Operation| o.ended < later.as_of && o.status == Some(200) && o.seen.is_none();
        if let Some(earlier) = uses.iter().find(|o| killed_it(o) || found_it_dead(o)) {
            violations.push(format!("an id came back: {earlier:?}, {later:?}"));
        }
    }
}

/// Whether this is the new, empty session that the contract gives an id whose replacement never reached the browser.
/// A write with no session has then started it, and it has no login and nothing from before that change of id.
fn follows_lost_answer(issue: &Operation, later: &Operation, uses: &[&Operation], enders: &Enders) -> bool {
    let seen = later.seen.as_ref().unwrap();
    let may_have_started_it = |o: &&Operation| {
        matches!(o.action, Action::Set | Action::Edit)
            && o.seen.is_none()
            && o.new_id.is_none()
            && o.began < later.ended
    };
    // It is empty if the write that started it has failed.
    let written = seen.data.iter().map(|(_, value)| value).chain(seen.items.iter().flatten()).min();
    // A request with an older id follows the session, and so can replace this id too.
    let may_have_changed_id = |o: &Operation| {
        let is_meanwhile = o.tab / 2 == issue.tab / 2 && o.ended > issue.began && !std::ptr::eq(o, issue);
        is_meanwhile && matches!(o.action, Action::Login | Action::Rotate) && written.is_none_or(|at| o.began < *at)
    };
    seen.user.is_none() && uses.iter().any(may_have_started_it) && enders.between(issue, later).any(may_have_changed_id)
}

/// Ends every session that is left, so that each must have exactly one ending.
fn check_events<'a>(rig: &Rig, seen: impl Iterator<Item = &'a str>, may_evict: bool, violations: &mut Vec<String>) {
    // A session that was evicted, or whose record was, stays due until its time.
    let is_over = || may_evict || rig.keys("{edge*}:due").is_empty();
    rig.with_sweeps("every session has ended", || {
        for session in rig.admin("GET", "sessions?limit=1000")["sessions"].as_array().unwrap() {
            rig.edge.admin("DELETE", &format!("sessions/{}", session["handle"].as_str().unwrap()), "");
        }
        is_over().then_some(())
    });
    let mut counts: HashMap<_, _> = seen.map(|handle| (handle.to_owned(), (0, 0))).collect();
    for event in rig.events() {
        let (created, endings) = counts.entry(event["handle"].as_str().unwrap().to_owned()).or_default();
        *created += usize::from(event["type"] == "created");
        *endings += usize::from(event["reason"].is_string());
    }
    let wrong = counts.iter().filter(|(_, counts)| if may_evict { counts.1 > 1 } else { **counts != (1, 1) });
    violations.extend(wrong.map(|(handle, counts)| format!("{handle} was created and ended {counts:?} times")));
}
