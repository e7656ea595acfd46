//! Finds the caller of a request that comes with a bearer token. Such a request has no session, whatever its cookies.

use std::rc::Rc;

use http::header::AUTHORIZATION;

use super::{Token, Visitor};
use crate::header::Headers;
use crate::host::Host;
use crate::oidc::bearer;
use crate::problem::{Kind, Problem};
use crate::proxy::Exchange;
use crate::store::Store;
use crate::trace;

impl Visitor {
    /// None if the request has no bearer token. One that is wrong is a problem, and never falls back to the cookie.
    pub(super) async fn by_token<H: Host>(
        store: &Rc<Store<H>>,
        exchange: &Exchange<'_>,
    ) -> Result<Option<Self>, Problem> {
        let headers = &exchange.request.headers;
        let Some(token) = headers.lines(AUTHORIZATION).find_map(token_of) else {
            return Ok(None);
        };
        let (Ok(token), 1) = (str::from_utf8(token), headers.lines(AUTHORIZATION).count()) else {
            return Err(Kind::InvalidToken.because("send one Authorization header, with one token"));
        };
        let names = exchange.guards().flat_map(|route| &route.bearer);
        let bearers: Vec<_> = names.filter_map(|name| exchange.config.bearer(name)).collect();
        let caller = bearer::identify(store, token, &bearers).await?;
        trace::with(|trace| trace.user = Some(caller.user.clone()));
        let token = if exchange.route.relay_token { Token::Valid(token.to_owned()) } else { Token::None };
        Ok(Some(Self { caller: Some(Rc::new(caller)), token, ..Self::default() }))
    }
}

fn token_of(line: &[u8]) -> Option<&[u8]> {
    let mut words = line.trim_ascii().splitn(2, u8::is_ascii_whitespace);
    words.next()?.eq_ignore_ascii_case(b"bearer").then(|| words.next().unwrap_or_default().trim_ascii())
}
