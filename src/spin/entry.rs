//! What each component's export does. Settings are read at an instance's first call and kept.

use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::thread::LocalKey;

use spin_sdk::wasip3::http::types::{ErrorCode, Request, Response};

use super::{Spin, clock, proxy, wasi};
use crate::config::{self, Config, Variables};
use crate::events::{self, KeyEvent, webhook};
use crate::message::{Head, Reply};
use crate::problem::Problem;
use crate::proxy::{Connection, Edge, Next};
use crate::reception::Reception;
use crate::store::Store;
use crate::{admin, runtime};

type Kept<T> = RefCell<Option<Rc<T>>>;

/// `send` takes a request to its origin, or to the wrapped component.
pub async fn serve_proxy(
    request: Request,
    next: Next,
    send: impl AsyncFn(Request) -> Result<Response, ErrorCode>,
) -> Result<Response, ErrorCode> {
    thread_local!(static EDGE: Kept<Edge<Spin>> = const { RefCell::new(None) });
    let edge = once(&EDGE, async || {
        let variables = Variables {
            origin: variable("origin").await?,
            redis_read_url: variable("redis_read_url").await?,
            origin_secret: variable("origin_secret").await?,
            signing_key: variable("signing_key").await?,
            ..store_variables().await?
        };
        Edge::new(Rc::new(Store::new(settings(variables).await?)), next)
    });
    let edge = edge.await;
    let (head, connection, reception) = match receive(&request, edge.as_ref().ok().map(|edge| edge.config())) {
        Ok(received) => received,
        Err(problem) => return wasi::reply_with(problem.report()),
    };
    let work = async {
        let edge = edge.map_err(Problem::report)?;
        proxy::serve(&edge, next, (head, connection), request, send).await
    };
    match attend(&reception, pin!(work)).await {
        Ok((mut head, headers, body)) => {
            reception.close(&mut head);
            wasi::response(head.status, headers, body)
        }
        Err(reply) => conclude(&reception, reply),
    }
}

/// Answers a request under `/.edge-session/`.
pub async fn serve_admin(request: Request) -> Result<Response, ErrorCode> {
    thread_local!(static STORE: Kept<Store<Spin>> = const { RefCell::new(None) });
    let store = once(&STORE, async || {
        let variables = Variables {
            origin: variable("origin").await?,
            redis_read_url: variable("redis_read_url").await?,
            origin_secret: variable("origin_secret").await?,
            signing_key: variable("signing_key").await?,
            admin_token: variable("admin_token").await?,
            operator_tokens: variable("operator_tokens").await?,
            sweep_token: variable("sweep_token").await?,
            webhook_secret: variable("webhook_secret").await?,
            gateway_token: variable("gateway_token").await?,
            ..store_variables().await?
        };
        Ok(Store::new(settings(variables).await?))
    });
    let store = store.await;
    let (head, connection, reception) = match receive(&request, store.as_ref().ok().map(|store| &store.config)) {
        Ok(received) => received,
        Err(problem) => return wasi::reply_with(problem.report()),
    };
    let body = async |limit| wasi::read_body(wasi::body_of(request), limit).await;
    let reply = attend(&reception, pin!(admin::handle(store, &head, connection, body))).await;
    conclude(&reception, reply)
}

/// A host may stop the instance with its response, so that waits for what must not be lost, such as new tokens.
/// A response with a body has taken those tasks along, and only its end waits.
async fn attend<F: Future>(reception: &Reception, work: Pin<&mut F>) -> F::Output {
    let outcome = reception.attend(work).await;
    reception.attend(pin!(runtime::await_tasks())).await;
    outcome
}

fn receive(request: &Request, config: Option<&Config>) -> Result<(Head, Connection, Reception), Problem> {
    let head = wasi::head(request)?;
    let connection = proxy::connection(request, &head, config);
    let reception = Reception::open(&head, connection.peer, config);
    Ok((head, connection, reception))
}

fn conclude(reception: &Reception, reply: Reply) -> Result<Response, ErrorCode> {
    let (mut head, body) = reception.present(reply).into_parts();
    reception.close(&mut head);
    wasi::reply_with(Reply::from_parts(head, body))
}

/// The trigger gives only a message's payload, so the component's `listens_to` says what it is.
pub async fn serve_reaper(message: &[u8]) {
    let work = async {
        let message = str::from_utf8(message).unwrap_or_default();
        let is_time = message.bytes().all(|byte| byte.is_ascii_digit());
        if !is_time && !events::may_concern_a_session(message) {
            return Ok(());
        }
        let event = match variable("listens_to").await?.as_str() {
            "expired" if !is_time => KeyEvent::Expired,
            "del" if !is_time => KeyEvent::Deleted,
            "clock" => {
                clock::run_shift(&delivering_store().await?, message).await;
                return Ok(());
            }
            _ => return Ok(()),
        };
        let store = Store::<Spin>::new(Config::parse(store_variables().await?)?);
        Ok::<_, Problem>(store.upkeep().on_key_event(event, message).await?)
    };
    if let Err(problem) = work.await {
        problem.log();
    }
}

/// One sweep, and the deliveries that are due.
pub async fn serve_cron() -> anyhow::Result<()> {
    let store = delivering_store().await?;
    events::sweep(&store).await?;
    webhook::deliver(&store).await?;
    Ok(())
}

/// Each variable costs a new instance a call to the host, so the providers' are read only where there are any.
async fn settings(variables: Variables) -> Result<Config, config::Error> {
    let mut config = Config::parse(variables)?;
    if config.claim_rules().next().is_some() {
        config.variables.client_secrets = variable("client_secrets").await?;
        config.variables.encryption_key = variable("encryption_key").await?;
    }
    config.ensure_fit_for_spin().map(|()| config)
}

async fn delivering_store() -> Result<Store<Spin>, config::Error> {
    let variables = Variables { webhook_secret: variable("webhook_secret").await?, ..store_variables().await? };
    Ok(Store::new(Config::parse(variables)?))
}

async fn store_variables() -> Result<Variables, config::Error> {
    Ok(Variables { redis_url: variable("redis_url").await?, config: variable("config").await?, ..Variables::default() })
}

/// Trimmed, since a value from a file may have a byte order mark and a line ending.
async fn variable(name: &str) -> Result<String, config::Error> {
    match spin_sdk::variables::get(name).await {
        Ok(value) => Ok(value.trim_start_matches(['\u{feff}', ' ', '\t']).trim_end().to_owned()),
        Err(spin_sdk::variables::Error::Undefined(_)) => Ok(String::new()),
        Err(_) => Err(config::Error(format!("Spin could not provide the variable {name}"))),
    }
}

async fn once<T>(
    kept: &'static LocalKey<Kept<T>>,
    make: impl AsyncFnOnce() -> Result<T, config::Error>,
) -> Result<Rc<T>, Problem> {
    if let Some(value) = kept.with_borrow(Clone::clone) {
        return Ok(value);
    }
    let made = Rc::new(Box::pin(make()).await?);
    Ok(kept.with_borrow_mut(|kept| Rc::clone(kept.get_or_insert(made))))
}
