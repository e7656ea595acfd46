//! The code flow, with PKCE, `state` and a nonce.

use serde_json::Value;

use super::call::{error_code, with_query};
use super::client::{Client, UserInfo};
use super::documents::Age;
use super::issuer::endpoint;
use super::jwt::ensure;
use super::tokens::Tokens;
use super::{Attempt, Purpose, claims};
use crate::host::Host;
use crate::message::{self, Head};
use crate::problem::{Kind, Problem};
use crate::session::grant::{Grant, Subject};
use crate::session::update::Login;
use crate::store;
use crate::time::{self, Millis, SECOND};

/// Why a callback gives no login.
pub enum Failure {
    /// The provider answered with this error code.
    Declined(String),
    /// The provider vouches for this account, and the settings leave it out.
    NotAllowed {
        account: String,
        problem: Problem,
    },
    Other(Problem),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

impl From<store::Error> for Failure {
    fn from(error: store::Error) -> Self {
        Self::Other(error.into())
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Declined(code) => Kind::LoginRefused.because(format_args!("the provider answered {code}")),
            Failure::NotAllowed { problem, .. } | Failure::Other(problem) => problem,
        }
    }
}

impl<H: Host> Client<'_, H> {
    /// Where to send the browser. Discovery must have answered just now, so that a provider that is
    /// down gets our page and not the browser's.
    pub async fn authorization_url(&self, attempt: &Attempt, callback: &str) -> Result<String, Problem> {
        let discovery = self.discovery_within(Age::Recent).await?;
        let state = self.keyring.seal(&purpose(callback), attempt);
        let nonce = attempt.nonce();
        let challenge = attempt.challenge();
        let mut parameters = vec![
            ("response_type", "code"),
            ("client_id", &self.provider.client_id),
            ("redirect_uri", callback),
            ("scope", if attempt.purpose == Purpose::Logout { "openid" } else { &self.provider.scope }),
            ("state", &state),
            ("nonce", &nonce),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        match attempt.purpose {
            Purpose::Login => {}
            Purpose::AskWho => parameters.extend([("prompt", asking_prompt(&discovery)), ("max_age", "0")]),
            Purpose::Recheck(_) | Purpose::Logout => parameters.push(("prompt", "none")),
        }
        Ok(with_query(endpoint(&discovery, "authorization_endpoint")?, &parameters))
    }

    /// The attempt that a request to this `callback` belongs to, however old. The caller must check its binding.
    pub fn attempt(&self, request: &Head, callback: &str) -> Result<Attempt, Problem> {
        let attempt = message::query(request, "state").and_then(|state| self.keyring.open(&purpose(callback), &state));
        attempt
            .ok_or_else(|| Kind::BadLogin.because("the state is not one that the edge gave for this provider and host"))
    }

    /// Trades the callback's code for a login. One that confirms a `known` login keeps that user's name.
    pub async fn finish(
        &self,
        attempt: &Attempt,
        request: &Head,
        callback: &str,
        known: Option<&Grant>,
    ) -> Result<Login, Failure> {
        let (tokens, answer, mut claims) = self.trade_code(attempt, request, callback).await?;
        let subject =
            Subject::of_token(&tokens.id).ok_or_else(|| Kind::BadLogin.because("the ID token's sid is no text"))?;
        let auth_time = auth_time(&claims);
        let lacks_name = known.is_none() && !claims::has(&claims, &self.provider.user_claim);
        if (lacks_name || !claims::are_complete(&claims, self.provider))
            && let UserInfo::Claims(info) = self.user_info(&tokens.access).await?
            && !claims::add_user_info(&mut claims, &info)
        {
            return Err(Kind::BadLogin.because("the provider's userinfo is of another user").into());
        }
        let login = match known {
            Some(known) if known.subject.sub != subject.sub => Err("another user is at the provider now".into()),
            Some(known) => claims::login_of(&known.user, &claims, self.provider, &self.store.config),
            None => claims::login(&claims, self.provider, &self.store.config),
        };
        let mut login = login.map_err(|why| Failure::NotAllowed {
            account: claims::account(&claims, self.provider).to_owned(),
            problem: Kind::LoginRefused.because(why),
        })?;
        let provider = self.provider.name.clone();
        let user = login.user.clone();
        let mut grant = Grant { provider, user, subject, auth_time, ..Grant::default() };
        self.keep_tokens(&mut grant, &tokens, &answer);
        grant.confirm(&login.roles, time::now());
        login.grant = Some(grant.into());
        Ok(login)
    }

    /// Trades the callback's code for an ID token alone.
    pub async fn fetch_id_token(&self, attempt: &Attempt, request: &Head, callback: &str) -> Result<String, Failure> {
        Ok(self.trade_code(attempt, request, callback).await?.0.id)
    }

    /// The tokens, the answer that had them, and the ID token's claims.
    async fn trade_code(
        &self,
        attempt: &Attempt,
        request: &Head,
        callback: &str,
    ) -> Result<(Tokens, Value, Value), Failure> {
        if attempt.has_expired() {
            return Err(Kind::BadLogin.because("the login took too long").into());
        }
        let must_name_itself = self.discovery().await?["authorization_response_iss_parameter_supported"] == true;
        if message::query(request, "iss").map_or(must_name_itself, |issuer| issuer != self.provider.issuer) {
            return Err(Kind::BadLogin.because("the answer does not name this provider as its issuer").into());
        }
        let Some(code) = message::query(request, "code") else {
            return Err(Failure::Declined(error_code(message::query(request, "error").as_deref()).to_owned()));
        };
        let answer = self.redeem(attempt, &code, callback).await?;
        let mut tokens = Tokens::default();
        tokens.take_from(&answer);

        let claims = self.verify(&tokens.id, &[&self.provider.client_id]).await?.and_then(|claims| {
            ensure("nonce", claims["nonce"] == attempt.nonce())?;
            ensure("sub", claims["sub"].as_str().is_some_and(|sub| !sub.is_empty())).map(|()| claims)
        });
        let claims =
            claims.map_err(|fault| Kind::BadLogin.because(format_args!("the ID token is refused: {fault}")))?;
        Ok((tokens, answer, claims))
    }
}

/// The callback's address has the host and the provider's name.
fn purpose(callback: &str) -> String {
    format!("state {callback}")
}

/// A provider that lists its prompts may refuse any other.
fn asking_prompt(discovery: &Value) -> &'static str {
    let has =
        |prompt: &str| discovery["prompt_values_supported"].as_array().is_some_and(|all| all.contains(&prompt.into()));
    if !has("login") && has("select_account") { "select_account" } else { "login" }
}

/// When the user proved who they are, by an ID token's claims.
pub(super) fn auth_time(claims: &Value) -> Option<Millis> {
    claims["auth_time"].as_f64().map(|seconds| (seconds as Millis).saturating_mul(SECOND).clamp(0, time::now()))
}
