//! The provider's part in a logout that began here: token revocation (RFC 7009) and RP-Initiated Logout 1.0.

use std::rc::Rc;

use futures::channel::oneshot;

use super::call::{SHORT_WAIT, encode, unavailable, with_query};
use super::client::Client;
use super::documents::Age;
use super::issuer::endpoint;
use crate::config::Provider;
use crate::host::Host;
use crate::problem::Problem;
use crate::runtime;
use crate::session::grant::Grant;
use crate::store::Store;

/// Servers refuse an address of more than 8 KB, and the ID token of a user in 200 groups is longer.
const MAX_HINT_BYTES: usize = 7000;

impl<H: Host> Client<'_, H> {
    /// Starts to revoke the tokens of a session that has ended. A failure is only logged.
    pub fn spawn_revocation(store: &Rc<Store<H>>, grant: Grant) -> oneshot::Receiver<()> {
        let store = Rc::clone(store);
        runtime::spawn_task::<H, _>(async move {
            let work = async { Client::new(&store, &grant.provider)?.revoke(&grant).await };
            // The tokens are gone with the session, so a slow provider is not worth holding up a logout on Spin.
            let outcome = runtime::within::<H, _>(SHORT_WAIT, Box::pin(work)).await;
            if let Err(problem) = outcome.unwrap_or_else(|| Err(unavailable("the provider does not answer in time"))) {
                crate::log::warn("revocation-failed", problem);
            }
        })
    }

    async fn revoke(&self, grant: &Grant) -> Result<(), Problem> {
        if !self.discovery().await?["revocation_endpoint"].is_string() {
            return Ok(());
        }
        let Some(tokens) = self.tokens(grant) else {
            return Ok(());
        };
        let (token, kind) =
            tokens.refresh.as_ref().map_or((&tokens.access, "access_token"), |token| (token, "refresh_token"));
        match self.post("revocation_endpoint", &[("token", token), ("token_type_hint", kind)]).await?.status() {
            status if status.is_success() => Ok(()),
            status => Err(unavailable(format_args!("the provider answered {status}"))),
        }
    }

    /// The ID token, which spares the user a question at the provider's logout. Some providers refuse one without it.
    pub fn logout_hint(&self, grant: &Grant) -> Option<String> {
        self.tokens(grant).map(|tokens| tokens.id)
    }

    /// The address of the provider's logout, if it has one. Fails if it is down, so that the user gets our page and
    /// not the browser's. With a `hint`, which no stranger has, the provider is asked anew.
    pub async fn logout_url(&self, hint: Option<&str>, return_to: &str) -> Result<Option<String>, Problem> {
        let discovery = self.ping(if hint.is_some() { Age::New } else { Age::Recent }).await?;
        let hint = hint.filter(|hint| hint.len() <= MAX_HINT_BYTES);
        if let Some(url) = &self.provider.logout_url {
            let values =
                Provider::PLACEHOLDERS.into_iter().zip([&self.provider.client_id, return_to, hint.unwrap_or_default()]);
            return Ok(Some(values.fold(url.clone(), |url, (name, value)| url.replace(name, &encode(value)))));
        }
        let mut parameters =
            vec![("client_id", self.provider.client_id.as_str()), ("post_logout_redirect_uri", return_to)];
        parameters.extend(hint.map(|hint| ("id_token_hint", hint)));
        Ok(endpoint(&discovery, "end_session_endpoint").ok().map(|url| with_query(url, &parameters)))
    }

    /// Whether the address of the provider's logout has a place for the ID token.
    pub fn logout_takes_hint(&self) -> bool {
        self.provider.logout_url.as_ref().is_none_or(|url| url.contains("{id_token}"))
    }

    /// False only if the provider is known to have no logout to send a browser to.
    pub async fn may_offer_logout(&self) -> bool {
        if self.provider.logout_url.is_some() {
            return true;
        }
        let discovery = runtime::within::<H, _>(SHORT_WAIT, self.discovery()).await.and_then(Result::ok);
        discovery.is_none_or(|discovery| endpoint(&discovery, "end_session_endpoint").is_ok())
    }
}
