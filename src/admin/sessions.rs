//! Sessions by handle and by user. Looking at one or changing it does not extend it.

use http::StatusCode;
use serde_json::{Value, json};

use super::doctor::UNNAMED_ADVICE;
use super::page::Page;
use crate::config::Member;
use crate::host::Host;
use crate::message::{self, Head, Reply};
use crate::problem::{Kind, Problem};
use crate::session::attribute::{self, CLIENT};
use crate::session::decision::{MAX_SESSION_BYTES, Refusal};
use crate::session::update::{Rules, Update};
use crate::session::{Handle, Session};
use crate::store::{self, Requester, Store, Visit};
use crate::time;

/// How many sessions that have ended, and that no sweep has removed yet, one page looks past.
const MAX_SKIPPED: usize = 2000;

/// Newest first.
pub async fn list<H: Host>(store: &Store<H>, request: &Head) -> Result<Value, Problem> {
    let page = Page::of(request, is_handle)?;
    let (mut sessions, mut cursor, mut looked_at) = (Vec::new(), page.cursor, 0);
    loop {
        let room = page.limit - sessions.len();
        let count = room.max(if looked_at == 0 { 0 } else { 100 });
        let handles = store.users().all_handles(cursor.as_deref(), count + 1).await?;
        let (found, next) = listing(store, &Page { limit: count, cursor: None }, handles, |_| true).await?;
        let last_wanted = found.get(room - 1).filter(|_| found.len() > room);
        cursor = last_wanted.and_then(|last| last["handle"].as_str().map(str::to_owned)).or(next);
        sessions.extend(found.into_iter().take(room));
        looked_at += count;
        if cursor.is_none() || sessions.len() == page.limit || looked_at >= page.limit + MAX_SKIPPED {
            return Ok(json!({"sessions": sessions, "next": cursor}));
        }
    }
}

/// As [`list`], for one user.
pub async fn of_user<H: Host>(store: &Store<H>, user: &str, request: &Head) -> Result<Value, Problem> {
    let page = Page::of(request, is_handle)?;
    let handles = store.users().handles_of(user, page.cursor.as_deref(), page.limit + 1).await?;
    let (sessions, next) =
        listing(store, &page, handles, |session| session.identity.logged_in && session.identity.may_be(user)).await?;
    Ok(json!({"sessions": sessions, "next": next}))
}

pub async fn show<H: Host>(store: &Store<H>, handle: &str) -> Result<Value, Problem> {
    Ok(whole(store, &find(store, handle).await?))
}

pub async fn patch<H: Host>(
    store: &Store<H>,
    handle: &str,
    body: impl AsyncFnOnce(usize) -> Option<Vec<u8>>,
) -> Result<Value, Problem> {
    let too_large = || Kind::TooLarge.because(format_args!("the body has more than {MAX_SESSION_BYTES} bytes"));
    let body = body(MAX_SESSION_BYTES).await.ok_or_else(too_large)?;
    let session = find(store, handle).await?;
    let rules = Rules {
        how_to_allow: "",
        members: &[Member::Remove, Member::Set, Member::Increment, Member::Append, Member::Merge, Member::Timeout],
        attributes: None,
        omitted: serde_json::from_value(whole(store, &session)["omitted"].take()).unwrap_or_default(),
    };
    let update = Update::parse(&[body], rules).map_err(|cause| Kind::BadRequest.because(cause))?;
    let by = Requester { seen: Some(&session), offered: &[], arrived: time::now(), visit: &Visit::default() };
    let applied = store.sessions().apply(&update, &by).await.map_err(|error| match error {
        store::Error::Refused(Refusal::TooLarge) => Kind::TooLarge.because(error),
        store::Error::Refused(Refusal::Attribute { .. }) => Kind::BadRequest.because(error),
        _ => error.into(),
    })?;
    Ok(whole(store, &applied.session.unwrap_or(session)))
}

/// Answers 202 if the session's record may have been evicted, and the search for it has not finished.
pub async fn revoke<H: Host>(store: &Store<H>, handle: &str) -> Result<Reply, Problem> {
    let progress = store.revocations().end_session(&Handle::parse(handle).ok_or_else(no_such_session)?).await?;
    match (progress.ended, progress.finished) {
        (0, true) => Err(no_such_session()),
        (0, false) => {
            let mut reply = message::json(&json!({"revoked": 0, "finished": false}));
            *reply.status_mut() = StatusCode::ACCEPTED;
            Ok(reply)
        }
        _ => Ok(message::empty(StatusCode::NO_CONTENT)),
    }
}

/// Logs one user out everywhere, or with None everyone.
pub async fn log_out<H: Host>(store: &Store<H>, user: Option<&str>) -> Result<Value, Problem> {
    let progress = store.revocations().log_out(user).await?;
    let mut reply = json!({"revoked": progress.ended, "finished": progress.finished});
    // Spring's index knows the names that the edge can't read.
    if user.is_some()
        && !(store.config.store.layout.is_indexed() && store.config.store.layout_is_stated)
        && let unnamed @ 1.. = store.revocations().unnamed_logins().await?
    {
        reply["unnamed"] = unnamed.into();
        reply["advice"] = UNNAMED_ADVICE.into();
    }
    Ok(reply)
}

fn is_handle(text: &str) -> bool {
    Handle::parse(text).is_some()
}

async fn find<H: Host>(store: &Store<H>, handle: &str) -> Result<Session, Problem> {
    let session = match Handle::parse(handle) {
        Some(handle) => store.sessions().find(&handle).await?,
        None => None,
    };
    session.ok_or_else(no_such_session)
}

fn no_such_session() -> Problem {
    Kind::NotFound.because("no live session has this handle")
}

async fn listing<H: Host>(
    store: &Store<H>,
    page: &Page,
    mut handles: Vec<Handle>,
    belongs: impl Fn(&Session) -> bool,
) -> Result<(Vec<Value>, Option<String>), Problem> {
    let next = page.cut(&mut handles, Handle::as_str);
    Ok((store.users().describe(&handles, |session| belongs(session).then(|| summary(store, session))).await?, next))
}

pub fn summary<H: Host>(store: &Store<H>, session: &Session) -> Value {
    let client: Value = session.text(CLIENT).and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    json!({
        "handle": session.handle.as_str(),
        "user": session.identity.user,
        "roles": session.identity.roles,
        "created": session.created,
        "authenticated_at": session.authenticated_at(),
        "last_accessed": session.accessed,
        "expires": session.expires(&store.config.session),
        "timeout": (session.interval >= 0).then_some(session.interval),
        "client_address": client["address"],
        "user_agent": client["user_agent"],
    })
}

fn whole<H: Host>(store: &Store<H>, session: &Session) -> Value {
    let text =
        attribute::describe(&summary(store, session), session.fields(), &session.id, store.config.store.encoding);
    serde_json::from_str(&text).unwrap_or_default()
}
