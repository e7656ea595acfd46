//! What an update does after each thing that can happen to a session while its request is under way.

use super::*;
use crate::config::{Member, Variables};
use crate::session::update::Rules;
use crate::session::vault::KeptCookie;

/// An update's JSON, or `cookie` and `renewal` for a new value of a kept cookie with and without the user's doing.
fn update(text: &str) -> Update {
    if !["cookie", "renewal"].contains(&text) {
        let rules = Rules { members: &Member::ALL, how_to_allow: "", attributes: None, omitted: Vec::new() };
        return Update::parse(&[text.into()], rules).expect("a valid update");
    }
    let kept = KeptCookie { name: "sid".into(), value: text.into(), ..KeptCookie::default() };
    let change =
        CookieChange { field: kept.field(), cookie: Some(kept), replaces: None, is_deliberate: text == "cookie" };
    Update { cookies: vec![change], ..Update::default() }
}

fn apply(text: &str, seen: Option<&Session>, current: Option<&Session>) -> Result<Decision, Refusal> {
    let config = Config::parse(Variables::default()).expect("the defaults");
    decide(&update(text), &Situation { seen, current, fresh: &SessionId::random(), now: 1, config: &config })
}

/// The session after an update that raced with nothing.
fn after(text: &str, before: Option<&Session>) -> Option<Session> {
    apply(text, before, before).expect("no refusal").next.map(Session::stored)
}

fn summary(decision: Result<Decision, Refusal>) -> String {
    let Ok(decision) = decision else {
        return "refused".into();
    };
    let facts = [
        (decision.ends.is_some(), "ends"),
        (decision.continues, "continues"),
        (decision.forks, "forks"),
        (decision.next.is_some() && !decision.continues && !decision.forks, "starts"),
        (decision.leaves_copy, "copy"),
        (!decision.late.is_empty(), "late"),
        (decision.cookie == Cookie::Set, "set"),
        (decision.cookie == Cookie::Clear, "clear"),
    ];
    facts.iter().filter(|(holds, _)| *holds).map(|(_, word)| *word).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_update_after_each_race() {
    let (set, rotate, logout) = (r#"{"set":{"a":2}}"#, r#"{"rotate":true}"#, r#"{"logout":true}"#);
    let (alice, bob) = (r#"{"login":{"user":"alice"}}"#, r#"{"login":{"user":"bob"}}"#);
    // How the session began, what another request did meanwhile, this request's update, and the outcome.
    let cases = [
        (set, set, set, "continues"),
        (set, set, alice, "continues set"),
        (alice, set, bob, "ends starts set"),
        (alice, set, logout, "ends clear"),
        (set, set, "cookie", "continues copy set"),
        (alice, rotate, set, "continues"),
        (alice, rotate, rotate, "continues"),
        (alice, rotate, logout, "ends clear"),
        (alice, rotate, "renewal", "late"),
        (alice, logout, set, "refused"),
        (alice, logout, alice, "starts set"),
        (alice, logout, logout, "clear"),
        (alice, logout, "cookie", "refused"),
        (alice, logout, "renewal", ""),
        (set, alice, set, "refused"),
        (set, alice, alice, "continues set"),
        (set, alice, bob, "starts set"),
        (set, alice, logout, "clear"),
        (set, "cookie", set, "refused"),
        (set, "cookie", rotate, "refused"),
        (set, "cookie", alice, "forks set"),
        (set, "cookie", logout, "ends clear"),
        (set, "renewal", "cookie", "late"),
        (set, "cookie", "renewal", ""),
    ];
    for (first, meanwhile, ours, expected) in cases {
        let seen = after(first, None);
        let current = after(meanwhile, seen.as_ref());
        assert_eq!(summary(apply(ours, seen.as_ref(), current.as_ref())), expected, "{first}, {meanwhile}, {ours}");
    }
}

#[test]
fn only_what_stores_something_starts_a_session() {
    let cases = [
        (r#"{"set":{"a":1}}"#, "starts set"),
        (r#"{"login":{"user":"alice"}}"#, "starts set"),
        ("renewal", "starts set"),
        (r#"{"remove":["a"],"rotate":true,"remember":true,"timeout":5,"revoke":"others"}"#, ""),
        (r#"{"logout":true}"#, "clear"),
    ];
    for (text, expected) in cases {
        assert_eq!(summary(apply(text, None, None)), expected, "{text}");
    }
}
