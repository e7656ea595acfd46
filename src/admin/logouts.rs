//! An operator's logouts, and how far those have got that take longer than one call.

use http::StatusCode;
use serde_json::{Value, json};

use super::audit::Audit;
use super::operators::Operator;
use super::sessions::{mention_unnamed, no_such_session};
use crate::host::Host;
use crate::message::{self, Reply};
use crate::problem::{Kind, Problem};
use crate::session::Handle;
use crate::session::revocation::Target;
use crate::store::{LogoutState, Progress, Store};

/// Answers 202 if the session's record may have been evicted, and the search for it has not finished.
pub async fn end_session<H: Host>(
    store: &Store<H>,
    handle: &str,
    operator: Operator<'_>,
    audit: &mut Audit,
) -> Result<Reply, Problem> {
    let handle = Handle::parse(handle).ok_or_else(no_such_session)?;
    audit.note_user(store.users().owner_of(&handle).await?.as_deref());
    let master = store.servers().starting_master().await?;
    let progress = store.revocations().end_session(&handle, operator.name).await?;
    if progress.ended == 0 && !progress.finished {
        let mut reply = message::json(&describe(progress, &Target::Session(handle, None), audit));
        *reply.status_mut() = StatusCode::ACCEPTED;
        return Ok(reply);
    }
    store.servers().confirm_replicated(master).await?;
    if progress.ended == 0 { Err(no_such_session()) } else { Ok(message::empty(StatusCode::NO_CONTENT)) }
}

/// Logs one user out everywhere, or with None everyone.
pub async fn log_out<H: Host>(
    store: &Store<H>,
    user: Option<&str>,
    operator: Operator<'_>,
    audit: &mut Audit,
) -> Result<Value, Problem> {
    let target = user.map_or(Target::Everyone, |user| Target::User(user.to_owned()));
    let master = store.servers().starting_master().await?;
    let progress = store.revocations().log_out(target.clone(), operator.name).await?;
    let mut reply = describe(progress, &target, audit);
    if progress.finished {
        store.servers().confirm_replicated(master).await?;
    }
    if user.is_none() {
        let others = store.servers().other_namespaces().await?;
        if !others.is_empty() {
            reply["other_namespaces"] = others.into();
        }
    } else {
        mention_unnamed(&mut reply, unnamed_logins(store).await?);
    }
    Ok(reply)
}

/// The operators' logouts that have not finished, oldest first.
pub async fn unfinished<H: Host>(store: &Store<H>) -> Result<Value, Problem> {
    Ok(json!({"logouts": store.revocations().unfinished_logouts().await?}))
}

/// One logout, until an hour after its end.
pub async fn show<H: Host>(store: &Store<H>, id: &str) -> Result<Value, Problem> {
    let is_id = id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let master = store.servers().starting_master().await?;
    let logout = if is_id { store.revocations().logout(id).await? } else { None };
    let logout = logout.ok_or_else(|| Kind::NotFound.because("no recent logout has this id"))?;
    if logout.state == LogoutState::Finished {
        store.servers().confirm_replicated(master).await?;
    }
    let mut reply = json!(logout);
    if logout.user.is_some() {
        mention_unnamed(&mut reply, unnamed_logins(store).await?);
    }
    Ok(reply)
}

fn describe(progress: Progress, target: &Target, audit: &mut Audit) -> Value {
    audit.note("revoked", progress.ended);
    audit.note("finished", progress.finished);
    let mut reply = json!({"revoked": progress.ended, "finished": progress.finished});
    if !progress.finished {
        reply["id"] = target.id().into();
        audit.note("logout", target.id());
    }
    reply
}

/// How many logins a logout of a user can't tell from theirs. Spring's index knows the names that the edge can't read.
async fn unnamed_logins<H: Host>(store: &Store<H>) -> Result<i64, Problem> {
    let has_index = store.config.store.layout.is_indexed() && store.config.store.layout_is_stated;
    Ok(if has_index { 0 } else { store.revocations().unnamed_logins().await? })
}
