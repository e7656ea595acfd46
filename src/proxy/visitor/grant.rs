//! Keeps a login that a provider made up to date, and finds the access token to relay.

use std::rc::Rc;

use super::{Absence, Token, Visitor};
use crate::header::Headers;
use crate::host::Host;
use crate::oidc::{Client, recheck};
use crate::proxy::Exchange;
use crate::proxy::sign_on::marker;
use crate::session::grant::Grant;
use crate::session::recheck::Urgency;
use crate::session::{Reason, Session};
use crate::store::Store;
use crate::time::{self, Millis};
use crate::{log, message};

impl Visitor {
    /// Has the login checked with its provider if that is due. A login that no longer counts is taken away.
    pub(in crate::proxy) async fn check_login<H: Host>(&mut self, store: &Rc<Store<H>>, exchange: &Exchange<'_>) {
        let Some((session, grant)) =
            self.session.as_ref().and_then(|session| Some((Rc::clone(session), session.grant()?)))
        else {
            if !store.config.providers.is_empty() && self.absence != Absence::Unavailable {
                let unseen = marker::unseen_logout(exchange, self);
                self.other_cookies.extend(unseen.into_iter().flat_map(|logout| marker::for_logout(exchange, logout)));
            }
            return;
        };
        let Some(provider) = store.config.provider(&grant.provider) else {
            return Box::pin(self.end_orphan(store, &session)).await;
        };
        let relays = exchange.route.relay_token && exchange.route.login_provider.as_ref() == Some(&provider.name);
        self.grant = Some(grant);
        // A token can run out, or a login lapse, while the request is here. It then waits as if it had come so.
        let (mut now, mut served) = (time::now(), None);
        while let Some(urgency) = self.grant.as_ref().and_then(|grant| grant.urgency(provider, relays, now))
            && Some(urgency) > served
        {
            Box::pin(self.recheck(store, exchange, relays, urgency)).await;
            (now, served) = (time::now(), Some(urgency));
        }
        match &self.grant {
            Some(grant) if grant.has_lapsed(provider, now) => {
                self.lapsed = self.session.take();
                self.absence = Absence::Unknown;
            }
            Some(grant) if relays => self.token = token(store, grant, now),
            _ => {}
        }
    }

    /// Nothing can confirm a login whose provider has left the settings, and Spring would go on believing it.
    async fn end_orphan<H: Host>(&mut self, store: &Rc<Store<H>>, session: &Session) {
        log::warn("login-ended", "its provider is no longer in the settings");
        self.lapsed = self.session.take();
        self.absence = Absence::Unknown;
        match store.sessions().end(session.clone(), Reason::Revoked).await {
            Ok(_) => self.lapsed = None,
            Err(error) => error.log(),
        }
    }

    /// Whatever fails here, the request goes on with the login as it was loaded.
    async fn recheck<H: Host>(
        &mut self,
        store: &Rc<Store<H>>,
        exchange: &Exchange<'_>,
        relays: bool,
        urgency: Urgency,
    ) {
        let client = self.grant.as_ref().and_then(|grant| Client::new(store, &grant.provider).ok());
        let (Some(client), Some(session)) = (client, &self.session.clone()) else {
            return;
        };
        if let Some(grant) = self.grant.as_ref().filter(|grant| client.can_ask(grant)) {
            match recheck::freshen(store, session, grant, urgency).await {
                Ok(latest) => {
                    self.grant = latest.as_ref().and_then(Session::grant);
                    self.session = latest.map(Rc::new);
                }
                Err(error) => error.log(),
            }
        }
        let is_due = |grant: &Grant| grant.urgency(client.provider, relays, time::now()).is_some();
        let Some(grant) = self.grant.as_ref().filter(|grant| is_due(grant) && !client.can_ask(grant)) else {
            return;
        };
        let is_top_level = exchange.request.headers.text("sec-fetch-dest").is_none_or(|place| place == "document");
        let recorded = if message::is_page(&exchange.request) && is_top_level {
            match client.ensure_up().await {
                Ok(()) => {
                    self.must_visit_provider = true;
                    return;
                }
                Err(down) => client.record_failure(session, grant, &down).await,
            }
        } else {
            client.start_unchecked_time(session, grant).await
        };
        recorded.unwrap_or_else(|problem| problem.log());
    }
}

fn token<H: Host>(store: &Rc<Store<H>>, grant: &Grant, now: Millis) -> Token {
    match Client::new(store, &grant.provider).ok().and_then(|client| client.access_token(grant)) {
        Some(token) if grant.is_valid(now) => Token::Valid(token),
        Some(_) if grant.refresh_at.is_some() => Token::NotRefreshed,
        _ => Token::None,
    }
}
