//! Sessions by handle and by user. Looking at one or changing it does not extend it.

use serde_json::{Map, Value, json};

use super::audit::Audit;
use super::doctor::UNNAMED_ADVICE;
use super::page::Page;
use crate::config::Member;
use crate::host::Host;
use crate::log;
use crate::message::{self, Head};
use crate::problem::{Kind, Problem};
use crate::session::attribute::{self, CLIENT};
use crate::session::decision::{MAX_SESSION_BYTES, Refusal};
use crate::session::update::{Rules, Update};
use crate::session::{Handle, Session};
use crate::store::{self, KeyCursor, Requester, Store, Visit};
use crate::time::{self, Millis, SECOND};

/// How many sessions that have ended, and that no sweep has removed yet, one page looks past.
const MAX_SKIPPED: usize = 2000;
/// How long one call searches all keys for a user's sessions.
const SEARCH_TIME: Millis = SECOND;
/// How many of the attributes that a patch names go into the log.
const MAX_LOGGED_NAMES: usize = 100;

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
    let (handles, has_whole_index) = store.users().handles_of(user, page.cursor.as_deref(), page.limit + 1).await?;
    let (sessions, next) =
        listing(store, &page, handles, |session| session.identity.logged_in && session.identity.may_be(user)).await?;
    let complete = has_whole_index && store.revocations().lists_are_complete().await?;
    Ok(json!({"sessions": sessions, "next": next, "complete": complete}))
}

/// One step of a search of all keys, which puts the user's sessions that no list has into their list.
pub async fn search<H: Host>(store: &Store<H>, user: &str, request: &Head) -> Result<Value, Problem> {
    let cursor = match message::query(request, "cursor").filter(|cursor| !cursor.is_empty()) {
        Some(text) => KeyCursor::parse(&text),
        None => Some(KeyCursor::default()),
    };
    let cursor = cursor.ok_or_else(|| Kind::BadRequest.because("cursor must come from an earlier reply"))?;
    let step = store.users().search(user, cursor, time::now() + SEARCH_TIME).await?;
    let next = step.next.map(|cursor| cursor.to_string());
    let mut reply = json!({"found": step.found, "searched": step.searched, "next": next});
    mention_unnamed(&mut reply, step.unnamed);
    Ok(reply)
}

/// Adds to a reply about one user how many logins have no name that the edge can find, if there are any.
pub fn mention_unnamed(reply: &mut Value, count: i64) {
    if count > 0 {
        reply["unnamed"] = count.into();
        reply["advice"] = UNNAMED_ADVICE.into();
    }
}

pub async fn show<H: Host>(store: &Store<H>, handle: &str, audit: &mut Audit) -> Result<Value, Problem> {
    Ok(whole(store, &find(store, handle, audit).await?))
}

pub async fn patch<H: Host>(
    store: &Store<H>,
    handle: &str,
    audit: &mut Audit,
    body: impl AsyncFnOnce(usize) -> Option<Vec<u8>>,
) -> Result<Value, Problem> {
    let too_large = || Kind::TooLarge.because(format_args!("the body has more than {MAX_SESSION_BYTES} bytes"));
    let body = body(MAX_SESSION_BYTES).await.ok_or_else(too_large)?;
    let session = find(store, handle, audit).await?;
    let rules = Rules {
        how_to_allow: "",
        members: &[Member::Remove, Member::Set, Member::Increment, Member::Append, Member::Merge, Member::Timeout],
        attributes: None,
        omitted: serde_json::from_value(whole(store, &session)["omitted"].take()).unwrap_or_default(),
    };
    let changes = names_in(&body, &session);
    let update = Update::parse(&[body], rules).map_err(|cause| Kind::BadRequest.because(cause))?;
    audit.note("changes", changes);
    let by = Requester { seen: Some(&session), offered: &[], arrived: time::now(), visit: &Visit::default() };
    let applied = store.sessions().apply(&update, &by).await.map_err(|error| match error {
        store::Error::Refused(Refusal::TooLarge) => Kind::TooLarge.because(error),
        store::Error::Refused(Refusal::Attribute { .. }) => Kind::BadRequest.because(error),
        _ => error.into(),
    })?;
    Ok(whole(store, &applied.session.unwrap_or(session)))
}

/// Each member of a patch with the attributes that it names, and none of their values.
fn names_in(patch: &[u8], session: &Session) -> Value {
    let members: Map<String, Value> = serde_json::from_slice(patch).unwrap_or_default();
    let describe = |(member, value): (&String, &Value)| {
        let names: Vec<_> = match value {
            Value::Object(attributes) => attributes.keys().map(String::as_str).collect(),
            Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
            timeout => return (member.clone(), timeout.clone()),
        };
        let names = names.into_iter().filter(|name| !name.contains(session.id.reveal()));
        (member.clone(), names.take(MAX_LOGGED_NAMES).map(log::shortened).collect())
    };
    members.iter().map(describe).collect::<Map<_, _>>().into()
}

fn is_handle(text: &str) -> bool {
    Handle::parse(text).is_some()
}

async fn find<H: Host>(store: &Store<H>, handle: &str, audit: &mut Audit) -> Result<Session, Problem> {
    let session = match Handle::parse(handle) {
        Some(handle) => store.sessions().find(&handle).await?,
        None => None,
    };
    let session = session.ok_or_else(no_such_session)?;
    audit.note_user(session.identity.user.as_deref());
    Ok(session)
}

pub fn no_such_session() -> Problem {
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
        "bound": store.config.session.device_binding && session.is_bound(),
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
