//! A shop that has sessions and no session library. `visit.rs` is all that it knows of the edge's headers.

mod actions;
mod catalog;
mod cookies;
mod devices;
mod earlier;
mod failure;
mod pages;
mod settings;
mod stock;
mod time;
mod trace;
mod visit;
mod webhook;

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::routing::{get, post};
use tokio::net::TcpListener;

use settings::Settings;
use stock::Stock;

struct Shop {
    settings: Settings,
    stock: Stock,
}

type Shared = Arc<Shop>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let settings = Settings::from_environment()?;
    let stock = Stock::open(&settings.data_dir).context("SHOP_DATA_DIR must be a directory that can be written")?;
    let address = (Ipv4Addr::LOCALHOST, settings.port);
    let listener = TcpListener::bind(address).await.with_context(|| format!("can't listen on port {}", address.1))?;
    let routes = Router::new()
        .route("/", get(pages::home))
        .route("/devices", get(pages::devices))
        .route("/watch/{handle}", get(pages::watch))
        .route("/static/shop.css", get(pages::style))
        .route("/cart", post(actions::change_cart))
        .route("/login", post(actions::log_in))
        .route("/logout", post(actions::log_out))
        .route("/revoke", post(actions::revoke))
        .route("/expire", post(actions::expire))
        .route("/hooks/session", post(webhook::receive))
        .fallback(async || failure::Failure::NotFound)
        .method_not_allowed_fallback(async || failure::Failure::WrongMethod)
        .with_state(Arc::new(Shop { settings, stock }));
    Ok(axum::serve(listener, routes).await?)
}
