//! The pages. Askama escapes every value that a template prints.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{AppendHeaders, Html, IntoResponse, Response};
use serde_json::{Value, json};

use crate::catalog::{self, Cart, Items};
use crate::devices::{self, Devices};
use crate::earlier::{self, Earlier};
use crate::failure::Failure;
use crate::stock::{Books, Ending};
use crate::visit::{Session, Visit};
use crate::{Shared, actions, trace};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'";

#[derive(Template)]
#[template(path = "home.html")]
struct HomePage<'a> {
    visit: &'a Visit,
    visits: u32,
    cart: Cart,
    books: Books,
}

#[derive(Template)]
#[template(path = "devices.html")]
struct DevicesPage<'a> {
    visit: &'a Visit,
    own_handle: &'a str,
    devices: Option<Devices>,
}

#[derive(Template)]
#[template(path = "watch.html")]
struct WatchPage<'a> {
    visit: &'a Visit,
    /// The watched session, while it lives.
    session: Option<&'a Session>,
    ending: Option<&'a Ending>,
    books: &'a Books,
}

pub async fn home(State(shop): State<Shared>, mut visit: Visit) -> Result<Response, Failure> {
    let mut items: Items = visit.get("cart");
    let sold_out = match visit.handle() {
        Some(handle) => shop.stock.change(|books| books.confirm(handle, &items))?,
        None => Items::new(),
    };
    if !sold_out.is_empty() {
        items.retain(|item, _| !sold_out.contains_key(item));
        visit.edit("merge", "cart", sold_out.keys().map(|item| (item.as_str(), Value::Null)).collect());
        visit.exchange.notice =
            Some(format!("Sold out meanwhile: {}.", catalog::in_words(&catalog::count(sold_out.values()))));
    }
    visit.edit("increment", "visits", json!(1));
    let books = arrive(&shop, &mut visit)?;
    let visits = visit.get::<u32>("visits").saturating_add(1);
    let html = HomePage { visit: &visit, visits, cart: catalog::count(items.values()), books }.render()?;
    Ok(show(visit, html))
}

/// What every page does but the countdown: it says why an earlier session is gone, and calls off a countdown.
fn arrive(shop: &Shared, visit: &mut Visit) -> Result<Books, Failure> {
    let books = shop.stock.read()?;
    let is_told = visit.previous.as_ref().is_some_and(|previous| previous.notice.is_some());
    let lost = visit.earlier.as_ref().filter(|earlier| earlier.mattered && visit.handle() != Some(&earlier.handle));
    if let Some(lost) = lost.filter(|_| !is_told) {
        visit.exchange.notice =
            Some(earlier::notice(books.ending(&lost.handle).map(|ending| &*ending.reason)).to_owned());
    }
    actions::come_back(visit);
    Ok(books)
}

pub async fn devices(State(shop): State<Shared>, mut visit: Visit) -> Result<Response, Failure> {
    arrive(&shop, &mut visit)?;
    let devices = match visit.user() {
        Some(user) => Some(devices::of_user(&shop.settings, user).await?),
        None => None,
    };
    let own_handle = visit.handle().unwrap_or_default();
    let html = DevicesPage { visit: &visit, own_handle, devices }.render()?;
    Ok(show(visit, html))
}

/// Reloads itself until the webhook has come. Its route is `peek`, or that would keep the session alive.
pub async fn watch(State(shop): State<Shared>, Path(handle): Path<String>, visit: Visit) -> Result<Response, Failure> {
    let books = shop.stock.read()?;
    let session = visit.session.as_ref().filter(|session| session.handle == handle);
    let is_own = session.is_some() || visit.earlier.as_ref().is_some_and(|earlier| earlier.handle == handle);
    if !is_own {
        return Err(Failure::NotFound);
    }
    let ending = books.ending(&handle);
    let html = WatchPage { visit: &visit, session, ending, books: &books }.render()?;
    let watched = Earlier {
        mattered: ending.is_none() && visit.earlier.as_ref().is_some_and(|earlier| earlier.mattered),
        handle,
    };
    let reload = ending.is_none().then_some([("refresh", "1")]);
    Ok(visit.answer((reload, [("set-cookie", watched.to_cookie())], document(html))))
}

pub async fn style(_: Visit) -> impl IntoResponse {
    ([("content-type", "text/css"), ("cache-control", "max-age=60")], include_str!("../static/shop.css"))
}

fn show(visit: Visit, html: String) -> Response {
    let mattered = visit.user().is_some() || !visit.get::<Items>("cart").is_empty();
    let current =
        visit.handle().map_or_else(earlier::removal, |handle| Earlier { handle: handle.into(), mattered }.to_cookie());
    let cookies = visit.previous.iter().map(|_| trace::spent_cookie()).chain([current]);
    let cookies: Vec<_> = cookies.map(|line| ("set-cookie", line)).collect();
    visit.answer((AppendHeaders(cookies), document(html)))
}

pub fn document(html: String) -> impl IntoResponse {
    ([("content-security-policy", POLICY)], Html(html))
}
