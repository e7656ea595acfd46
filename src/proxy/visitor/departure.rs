//! Stores what the origin's response asks for, before the client gets any of it.

use std::rc::Rc;

use http::StatusCode;

use super::{Absence, Visitor, name_in_log, visit};
use crate::config::SessionUse;
use crate::host::Host;
use crate::problem::{Kind, Problem};
use crate::proxy::response::{IdLine, Instructions};
use crate::proxy::transport::{self, LATE};
use crate::proxy::{Exchange, vault};
use crate::session::Session;
use crate::session::attribute::{SECURITY_CONTEXT, VAULT};
use crate::session::decision::{Cookie, Refusal};
use crate::session::update::{self, Rules, Step, Update};
use crate::store::{self, LoginAge, Requester, Store, SyncOptions};
use crate::{log, time};

impl Visitor {
    /// `omitted` names the attributes that the origin could not be shown.
    pub(in crate::proxy) async fn apply_instructions<H: Host>(
        &mut self,
        store: &Store<H>,
        exchange: &Exchange<'_>,
        instructions: Instructions,
        status: StatusCode,
        omitted: &[String],
    ) -> Result<(), Problem> {
        if self.caller.is_some() {
            let refusal = || Kind::BadUpdate.because("a request with a bearer token has no session to change");
            return instructions.updates.is_empty().then_some(()).ok_or_else(refusal);
        }
        self.may_have_written |= status.is_redirection() && status != StatusCode::NOT_MODIFIED;
        if instructions.lost_id_line && exchange.route.hide_id {
            Box::pin(explain_dropped_cookie(store, exchange)).await;
        }
        // An origin that was kept from an id which could not be checked must not replace it.
        let was_withheld = exchange.config.session.device_binding && self.absence == Absence::Unavailable;
        if !instructions.id_lines.is_empty() && !was_withheld {
            let was_logged_in = self.is_logged_in();
            self.origins_id_lines = instructions.id_lines;
            // Spring has stored its change, so its cookie must reach the browser whatever fails.
            if let Err(error) = Box::pin(self.follow_origins_id(store, exchange)).await {
                error.log();
            }
            self.has_logged_out = was_logged_in && !self.is_logged_in();
            if !self.has_logged_out {
                self.session.as_deref().into_iter().for_each(name_in_log);
            }
        }
        let session = self.session.as_deref();
        let mut update = parse(exchange, &instructions.updates, omitted)?;
        let answer = (status, instructions.kept_cookies.as_slice());
        update.cookies = vault::changes(exchange, session, &self.redeemed, answer, time::now());
        // Storing them changes the id, which would spoil the updates of other origins' parallel requests.
        let redeems = !exchange.route.vault.is_empty() && session.is_some_and(|session| !session.is_copy);
        if redeems || !update.is_empty() {
            update.redeemed.clone_from(&self.redeemed);
        }
        if !update.is_empty() {
            let outcome = Box::pin(self.apply(store, exchange, &update)).await;
            self.has_logged_out |= match &outcome {
                Ok(()) => update.has(|step| matches!(step, Step::Logout)),
                Err(_) if self.absence == Absence::Unavailable => false,
                Err(problem) => problem.kind == Kind::StoreUnavailable && update.ends_logged_out(),
            };
            outcome?;
        }
        if self.cookie != Cookie::Keep && !update.is_empty() || redeems && self.redeemed.is_empty() {
            let clear = |suffix: &String| transport::cookie_line(exchange, suffix, "", Some(0));
            self.other_cookies.splice(..0, self.voucher_cookies.iter().map(clear));
        }
        Ok(())
    }

    /// Stores the update, and notes what the browser must be told.
    pub(in crate::proxy) async fn apply<H: Host>(
        &mut self,
        store: &Store<H>,
        exchange: &Exchange<'_>,
        update: &Update,
    ) -> Result<(), Problem> {
        if self.absence == Absence::Unavailable {
            return Err(Kind::StoreUnavailable.because("the session could not be loaded, so it can't be changed"));
        }
        // A login that has lapsed can still be replaced or ended.
        let lapsed = if update.login_or_logout().is_some() { self.lapsed.as_deref() } else { None };
        let by = Requester {
            seen: self.session.as_deref().or(lapsed),
            offered: &self.offered,
            arrived: exchange.arrived,
            visit: &visit(exchange),
        };
        self.may_have_written = true;
        let applied = store.sessions().apply_in_batch(update, &by).await.inspect_err(|error| {
            if matches!(error, store::Error::Refused(Refusal::Ended)) {
                self.cookie = Cookie::Keep;
            }
        })?;
        let lifetime = self.session.as_ref().and_then(|session| session.cookie_lifetime());
        for late in &applied.late {
            // One cookie for each kept one, so that they can't pile up in the browser.
            let suffix = [LATE, late.change.field.trim_start_matches(VAULT)].concat();
            self.other_cookies.push(transport::cookie_line(exchange, &suffix, &late.voucher, lifetime));
        }
        if applied.cookie != Cookie::Keep {
            self.cookie = applied.cookie;
            self.offers_binding |=
                exchange.config.session.device_binding && update.has(|step| matches!(step, Step::Login(_)));
            self.session = applied.session.map(Rc::new);
        } else if self.session.is_none() {
            self.session = applied.session.filter(|session| self.offered.contains(&session.id)).map(Rc::new);
        }
        if self.is_logged_in() || !update.has(|step| matches!(step, Step::Logout)) {
            self.session.as_deref().into_iter().for_each(name_in_log);
        }
        Ok(())
    }

    /// Spring has started a session, changed its id or ended it.
    async fn follow_origins_id<H: Host>(
        &mut self,
        store: &Store<H>,
        exchange: &Exchange<'_>,
    ) -> Result<(), store::Error> {
        let setting = self.origins_id_lines.iter().rfind(|line| line.value.is_some());
        if setting.is_some() {
            self.cookie = Cookie::Keep;
        }
        if exchange.route.session == SessionUse::Off || self.absence == Absence::Unavailable {
            return Ok(());
        }
        let offers = setting.map(IdLine::offers).unwrap_or_default();
        let mut ids: Vec<_> = offers.iter().map(|offer| offer.id.clone()).collect();
        // A line that only clears may be for an old cookie at another path, so the hash decides.
        if setting.is_none() {
            ids.extend(self.session.iter().map(|seen| seen.id.clone()));
        }
        let found = store.sessions().peek(&ids).await?;

        let seen = self.session.take();
        self.offered.clear();
        match found {
            Some(session) => {
                let offer = offers.into_iter().find(|offer| offer.id == session.id);
                self.form = offer.map(|offer| offer.form).or(self.form.take());
                let login_anew = seen.as_ref().is_some_and(|seen| {
                    seen.id != session.id && seen.bytes(SECURITY_CONTEXT) != session.bytes(SECURITY_CONTEXT)
                });
                let is_fresh = login_anew || seen.as_ref().is_none_or(|seen| !seen.has_same_user(&session));
                self.offers_binding = exchange.config.session.device_binding && is_fresh && session.identity.logged_in;
                let options = SyncOptions {
                    offers_binding: self.offers_binding,
                    visit: visit(exchange),
                    login_anew,
                    login_age: if is_fresh { LoginAge::Fresh } else { LoginAge::Unknown },
                    remember_for: setting.and_then(|line| line.lifetime),
                    restore: false,
                    replaces: seen.as_ref().map(|seen| seen.id.clone()).filter(|id| *id != session.id),
                    base64: self.form.as_ref().and_then(|form| form.tells_base64(exchange.config)),
                    is_look: false,
                };
                self.session = store.sessions().sync(session, &options).await?.map(Rc::new);
            }
            None => {
                self.cookie = Cookie::Keep;
                if let Some(offer) = offers.first() {
                    store.sessions().report_missing(&offer.id).await?;
                }
            }
        }
        let is_left = |seen: &Rc<Session>| self.session.as_ref().is_none_or(|now| now.handle != seen.handle);
        match seen.filter(is_left) {
            Some(seen) => store.upkeep().record_ending(&seen.handle).await,
            None => Ok(()),
        }
    }
}

/// Such an origin is most often a Spring app, which would set the cookie in every answer.
async fn explain_dropped_cookie<H: Host>(store: &Store<H>, exchange: &Exchange<'_>) {
    if store.memos().is_first_to_say(&format!("forward_cookie {}", exchange.route.name)).await {
        let cause = "an origin that is not given the session's cookie tried to set it; \
            if it is a Spring app, add forward_cookie = true to its route";
        log::warn("session-cookie-dropped", cause);
    }
}

fn parse(exchange: &Exchange, lines: &[Vec<u8>], omitted: &[String]) -> Result<Update, Problem> {
    let route = exchange.route;
    let rules = || Rules {
        members: route.members(),
        how_to_allow: ", or name it in this route's allow",
        attributes: route.attributes.as_deref(),
        omitted: omitted.to_vec(),
    };
    let parsed = match lines.iter().map(Vec::len).sum::<usize>() {
        _ if lines.is_empty() => Ok(Update::default()),
        _ if route.session == SessionUse::Off => Err("this route has session = \"off\"".to_owned()),
        bytes if bytes > update::MAX_BYTES => Err(format!("the update has more than {} bytes", update::MAX_BYTES)),
        _ => Update::parse(lines, rules()),
    };
    parsed.map_err(|cause| Kind::BadUpdate.because(cause))
}
