//! The forms. Each asks the edge for a change and redirects. The edge refuses cross-site posts.

use axum::Form;
use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use serde::Deserialize;
use serde_json::json;

use crate::catalog::{self, Items};
use crate::failure::Failure;
use crate::time::{self, MINUTE};
use crate::visit::Visit;
use crate::{Shared, earlier};

pub const SHORT_TIMEOUT_SECONDS: u32 = 5;
pub const MAX_NAME_CHARS: usize = 60;
/// The attribute that keeps the idle limit, in seconds, while the short one applies.
const USUAL_LIMIT: &str = "usual_limit";

#[derive(Deserialize)]
#[serde(untagged)]
pub enum CartChange {
    Add { add: String },
    Remove { remove: String },
}

#[derive(Deserialize)]
pub struct Login {
    user: String,
    remember: Option<String>,
}

#[derive(Deserialize)]
pub struct Revocation {
    /// A handle, or `others`.
    which: String,
}

pub async fn change_cart(
    State(shop): State<Shared>,
    RawQuery(query): RawQuery,
    mut visit: Visit,
    Form(change): Form<CartChange>,
) -> Result<Response, Failure> {
    let (CartChange::Add { add: id } | CartChange::Remove { remove: id }) = &change;
    let product = catalog::product(id).ok_or(Failure::BadRequest("The shop has no such product."))?;
    let Some(handle) = visit.handle() else {
        if query.as_deref() == Some("again") {
            return Err(Failure::BadRequest("The cart needs cookies."));
        }
        // Stock is held under a handle, and a new session's handle comes with its next request.
        visit.edit("merge", "cart", json!({}));
        return Ok(visit.answer(Redirect::temporary("/cart?again")));
    };
    let items: Items = visit.get("cart");
    let patch = shop.stock.change(|books| match change {
        CartChange::Add { .. } => books.add(handle, product).map(|item| json!({item: product.id})),
        CartChange::Remove { .. } => {
            Some(books.remove(handle, &items, product).map_or(json!({}), |item| json!({item: null})))
        }
    })?;
    match patch {
        Some(patch) => visit.edit("merge", "cart", patch),
        None => visit.exchange.notice = Some(format!("{} is out of stock.", product.name)),
    }
    Ok(redirect(visit, "/"))
}

/// A real shop checks a password here. The edge takes the origin's word for who the user is.
pub async fn log_in(
    State(shop): State<Shared>,
    mut visit: Visit,
    Form(login): Form<Login>,
) -> Result<Response, Failure> {
    let user = login.user.trim();
    if !(1..=MAX_NAME_CHARS).contains(&user.chars().count()) || user.contains(char::is_control) {
        visit.exchange.notice = Some(format!("A name has 1 to {MAX_NAME_CHARS} printable characters."));
        return Ok(redirect(visit, "/"));
    }
    if let Some(handle) = visit.handle() {
        shop.stock.change(|books| books.doubt(handle))?;
    }
    if visit.user().is_some_and(|before| before != user) {
        visit.exchange.notice = Some(earlier::notice(Some("replaced")).to_owned());
    }
    visit.ask("login", json!({"user": user, "roles": ["ROLE_USER"]}));
    match login.remember {
        Some(_) => {
            visit.ask("remember", true.into());
            visit.remove(USUAL_LIMIT);
        }
        None => come_back(&mut visit),
    }
    Ok(redirect(visit, "/"))
}

pub async fn log_out(mut visit: Visit) -> Response {
    visit.ask("logout", true.into());
    visit.exchange.conceal();
    visit.exchange.notice = Some("You have logged out.".to_owned());
    (AppendHeaders([("set-cookie", earlier::removal())]), redirect(visit, "/")).into_response()
}

/// The edge ends only this user's sessions, so the handle needs no check of ownership.
pub async fn revoke(mut visit: Visit, Form(Revocation { which }): Form<Revocation>) -> Result<Response, Failure> {
    let which = match which.as_str() {
        "others" => json!(which),
        _ if which.len() <= 64 && which.bytes().all(|byte| byte.is_ascii_alphanumeric()) => json!([which]),
        _ => return Err(Failure::BadRequest("That is not a session's handle.")),
    };
    if visit.user().is_some() {
        visit.ask("revoke", which);
    }
    Ok(redirect(visit, "/devices"))
}

pub async fn expire(mut visit: Visit) -> Response {
    let Some(session) = &visit.session else {
        return redirect(visit, "/");
    };
    let page = format!("/watch/{}", session.handle);
    if visit.get::<Option<i64>>(USUAL_LIMIT).is_none() {
        let minutes = session.expires.map_or(30, |at| (at - time::now()) / MINUTE + 1).max(1);
        visit.ask("set", json!({USUAL_LIMIT: minutes * 60}));
    }
    visit.ask("timeout", SHORT_TIMEOUT_SECONDS.into());
    redirect(visit, &page)
}

/// Gives someone who has not walked away after all their usual idle limit back.
pub fn come_back(visit: &mut Visit) {
    if let Some(seconds) = visit.get::<Option<u32>>(USUAL_LIMIT) {
        visit.remove(USUAL_LIMIT);
        visit.ask("timeout", seconds.into());
    }
}

fn redirect(visit: Visit, page: &str) -> Response {
    let headers = [("location", page.to_owned()), ("set-cookie", visit.exchange.to_cookie())];
    visit.answer((StatusCode::SEE_OTHER, headers))
}
