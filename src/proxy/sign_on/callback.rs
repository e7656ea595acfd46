//! `oidc/{name}/callback`: the browser is back from the provider.
//!
//! A person whose callback is stale, as after Back, from a bookmark or from a tab that was left open, goes on to
//! the page that they asked for, with one fresh start if that needs a login. Only a second failure is shown.

use std::rc::Rc;

use askama::Template;
use cookie::SameSite;
use http::StatusCode;
use http::header::REFERRER_POLICY;
use subtle::ConstantTimeEq;

use super::marker::{self, Logout};
use super::{Start, bindings, callback_url};
use crate::config::Route;
use crate::host::Host;
use crate::message::{self, Head, Reply, With, on_this_host};
use crate::oidc::{Attempt, Client, Failure, Purpose};
use crate::problem::{Kind, Problem};
use crate::proxy::{Connection, Exchange, Visitor, logout, response};
use crate::reception::Page;
use crate::session::grant::Grant;
use crate::session::update::{Login, Step, Update};
use crate::session::{Handle, Reason, Session};
use crate::store::Store;
use crate::time::{self, MINUTE, SECOND};
use crate::trace;

/// The errors with which a provider says that it can't vouch for anyone without a question.
const NEEDS_QUESTION: [&str; 5] =
    ["login_required", "interaction_required", "consent_required", "account_selection_required", "access_denied"];

/// Browsers send no `SameSite=Strict` cookie on a redirect that began at another site.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<!doctype html><html lang="en"><title>Logged in</title>
<meta http-equiv="refresh" content="0; url={{ page }}"><a href="{{ page }}">Go on</a></html>"#
)]
struct Onward<'a> {
    page: &'a str,
}

/// One request to the callback.
struct Callback<'a, H: Host> {
    store: &'a Rc<Store<H>>,
    client: Client<'a, H>,
    exchange: Exchange<'a>,
    attempt: Attempt,
    url: String,
}

/// Does what the browser was sent to the provider for, and sends it back to the page that it asked for.
pub async fn finish<H: Host>(
    store: &Rc<Store<H>>,
    provider: &str,
    request: &Head,
    connection: Connection,
) -> Result<Reply, Problem> {
    let client = Client::new(store, provider)?;
    let route = Route::default();
    let exchange = Exchange::with_edge(&store.config, request, connection, &route)?;
    let url = callback_url(&exchange, provider);
    let callback = Callback { attempt: client.attempt(request, &url)?, store, client, exchange, url };
    let reply = match &callback.attempt.purpose {
        Purpose::Login | Purpose::AskWho | Purpose::Fresh(_) => match callback.log_in().await {
            Ok(reply) => reply,
            Err(failure) => callback.recover(failure).await,
        },
        Purpose::Recheck(handle) => callback.recheck(handle).await.map(|()| callback.to_page())?,
        Purpose::Logout => callback.log_out().await,
    };
    Ok(reply.with(REFERRER_POLICY, "no-referrer"))
}

impl<H: Host> Callback<'_, H> {
    fn ensure_bound(&self) -> Result<(), Problem> {
        let is_bound = bindings(&self.exchange).any(|own| own.as_bytes().ct_eq(self.attempt.binding.as_bytes()).into());
        is_bound
            .then_some(())
            .ok_or_else(|| Kind::BadLogin.because("the login began in another browser, or this one keeps no cookies"))
    }

    /// Whether the browser has logged out, and this attempt would log it in again with no question.
    fn would_undo_logout(&self) -> bool {
        self.attempt.purpose == Purpose::Login && marker::has_logged_out(&self.exchange)
    }

    fn to_page(&self) -> Reply {
        let page = &on_this_host(&self.attempt.page);
        match self.store.config.cookie.same_site {
            SameSite::Strict => message::reply(StatusCode::OK, "text/html; charset=utf-8", Onward { page }.to_string()),
            _ => message::redirect(StatusCode::SEE_OTHER, page.as_str()),
        }
    }

    async fn log_in(&self) -> Result<Reply, Failure> {
        let Self { store, client, exchange, attempt, url } = self;
        self.ensure_bound()?;
        if self.would_undo_logout() {
            return Err(Kind::BadLogin.because("the browser has logged out since this login began").into());
        }
        let login = client.finish(attempt, &exchange.request, url, None).await?;
        let stale =
            login.grant.as_deref().filter(|grant| !self.is_fresh_enough(grant)).map(|grant| self.not_fresh(grant));

        let mut visitor = Visitor::load_surely(store, exchange).await?;
        if !visitor.session.as_deref().is_some_and(|session| self.has_just_made(session, &login)) {
            visitor.apply(store, exchange, &Update { steps: vec![Step::Login(login)], ..Update::default() }).await?;
        }
        if let Some(session) = visitor.session.as_deref()
            && client.has_logged_out_since(exchange.arrived, &session.subject_digests()).await?
        {
            store.sessions().end(session.clone(), Reason::Revoked).await?;
            return Err(Kind::LoginRefused.because("the user logged out at the provider meanwhile").into());
        }
        visitor.other_cookies.extend(marker::for_login(exchange, &client.provider.name));
        let mut reply = stale.unwrap_or_else(|| self.to_page());
        response::add_cookies(exchange, &visitor, reply.headers_mut());
        Ok(reply)
    }

    fn is_fresh_enough(&self, grant: &Grant) -> bool {
        match self.attempt.purpose {
            Purpose::Fresh(max_age) => grant.is_fresh(max_age, time::now()),
            _ => true,
        }
    }

    /// The page that was asked for would lead straight back to the provider. The login still counts on other routes.
    fn not_fresh(&self, grant: &Grant) -> Reply {
        let cause = match grant.auth_time {
            Some(_) => "the provider ignored the request for a fresh login: its auth_time is older than max_auth_age",
            None => "max_auth_age needs the claim auth_time, which the provider's ID token lacks",
        };
        Page::new("Your login could not be confirmed")
            .say("This page is only for people who have just logged in, and the login provider does not say that you have.")
            .say("Log out, and then log in again. If that does not help, tell the site’s administrator.")
            .button("Log out", logout::PATH)
            .link_home()
            .instead_of(Kind::LoginRefused.because(cause).report())
    }

    /// Whether another tab has just made the same login. Making it again would change the id under that
    /// tab's next request, which would then start a login of its own.
    fn has_just_made(&self, session: &Session, login: &Login) -> bool {
        let now = time::now();
        let is_same = session.grant().zip(login.grant.as_deref()).is_some_and(|(old, new)| {
            (&old.provider, &old.subject, old.auth_time) == (&new.provider, &new.subject, new.auth_time)
                && old.is_valid(now + SECOND)
                && old.urgency(self.client.provider, false, now).is_none()
        });
        is_same
            && !session.is_copy
            && session.identity.has_roles(&login.roles)
            && session.authenticated_at() > Some(now - MINUTE)
    }

    /// The way on from a login that failed.
    async fn recover(&self, failure: Failure) -> Reply {
        let Attempt { page, is_retry, .. } = &self.attempt;
        let address = |start: Start| start.address(&self.client.provider.name, page);
        let (again, retry) = match self.attempt.purpose {
            Purpose::Fresh(max_age) => {
                (Start::Fresh { max_age, is_retry: false }, Start::Fresh { max_age, is_retry: true })
            }
            _ => (Start::Usual, Start::Retry),
        };
        if let Failure::NotAllowed { account, .. } = &failure {
            trace::with(|trace| trace.user = Some(account.clone()));
        }
        let is_stale = match &failure {
            Failure::Declined(code) => code != "access_denied",
            Failure::NotAllowed { .. } => false,
            Failure::Other(problem) => problem.kind == Kind::BadLogin,
        };
        if is_stale && message::is_page(&self.exchange.request) {
            let way_on = if self.would_undo_logout() || self.is_logged_in_already().await {
                Some(self.to_page())
            } else {
                // A quarter of an hour is too slow to be a loop.
                let may_retry = !is_retry || self.attempt.has_expired();
                may_retry.then(|| message::redirect(StatusCode::SEE_OTHER, address(retry)))
            };
            if let Some(reply) = way_on {
                Problem::from(failure).log();
                return reply;
            }
        }
        let explanation = match &failure {
            Failure::NotAllowed { account, advice, .. } => Page::new("You were not logged in")
                .say(format!("The account {account} may not use this site. {}", advice.unwrap_or_default()).trim_end())
                .link("Use another account", address(Start::AskWho))
                .link("Try this account again", address(again)),
            Failure::Declined(_) => Page::about(Kind::LoginRefused)
                .link("Try again", address(again))
                .link("Use another account", address(Start::AskWho)),
            Failure::Other(problem) => Page::about(problem.kind).link("Try again", address(again)).link_home(),
        };
        explanation.instead_of(Problem::from(failure).report())
    }

    async fn is_logged_in_already(&self) -> bool {
        let route = Route::peeking();
        let peek = Exchange { route: &route, ..self.exchange.clone() };
        let session = Visitor::load_surely(self.store, &peek).await.ok().and_then(|visitor| visitor.session);
        session.and_then(|session| session.grant()).is_some_and(|grant| {
            grant.provider == self.client.provider.name
                && !grant.has_lapsed(self.client.provider, time::now())
                && self.is_fresh_enough(&grant)
        })
    }

    /// Confirms or ends the session's login, and never makes one. Any other outcome pauses the next try, so
    /// that the page does not lead straight back here.
    async fn recheck(&self, handle: &str) -> Result<(), Problem> {
        let Self { store, client, exchange, attempt, url } = self;
        let session = match Handle::parse(handle) {
            Some(handle) => store.sessions().find(&handle).await?,
            None => None,
        };
        let grant = session.as_ref().and_then(Session::grant).filter(|grant| grant.provider == client.provider.name);
        let Some((session, old)) = session.zip(grant) else {
            return Ok(());
        };
        let confirmation = async {
            self.ensure_bound()?;
            client.finish(attempt, &exchange.request, url, Some(&old)).await
        };
        match confirmation.await {
            Ok(Login { roles, grant, .. }) => {
                client.renew_login(&session, &old, &grant.unwrap_or_default(), &roles).await
            }
            Err(Failure::Declined(code)) if NEEDS_QUESTION.contains(&code.as_str()) => {
                client.end_login(&session, &old, &format!("the provider answered {code}")).await
            }
            Err(Failure::NotAllowed { problem, .. }) => client.end_login(&session, &old, &problem.detail).await,
            Err(failure) => client.record_failure(&session, &old, &failure.into()).await,
        }
    }

    /// Goes on to the provider's logout, with the ID token if that could be had.
    async fn log_out(&self) -> Reply {
        let Self { client, exchange, attempt, url, .. } = self;
        let fetched = async {
            self.ensure_bound()?;
            client.fetch_id_token(attempt, &exchange.request, url).await
        };
        let home = exchange.client.base_url() + "/";
        let onward = match fetched.await {
            Ok(hint) => client.logout_url(Some(&hint), &home).await,
            Err(Failure::Declined(code)) if code == "login_required" => Ok(Some(home)),
            Err(Failure::Declined(_)) => client.logout_url(None, &home).await,
            Err(failure) => Err(failure.into()),
        };
        match onward {
            Ok(Some(location)) => {
                let lines = marker::for_logout(exchange, Logout::PassedOn(client.provider));
                let mut reply = message::redirect(StatusCode::SEE_OTHER, location);
                response::add_cookies(exchange, &Visitor::with_cookies(lines), reply.headers_mut());
                reply
            }
            other => message::redirect(StatusCode::SEE_OTHER, logout::page_after(other.err())),
        }
    }
}
