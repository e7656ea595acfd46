//! The code flow, with PKCE, `state` and a nonce.

use futures::future::join;
use serde_json::Value;

use super::call::{error_code, with_query};
use super::client::{Client, UserInfo};
use super::documents::Age;
use super::issuer::endpoint;
use super::jwt::{self, ensure};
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
        advice: Option<&'static str>,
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
        let prompt = prompt(&attempt.purpose, self.provider.prompt.as_deref(), &discovery);
        let max_age = match attempt.purpose {
            // Glewlwyd refuses an age of 0, so a second try has only the prompt.
            Purpose::AskWho if !attempt.is_retry => Some("0".to_owned()),
            Purpose::Fresh(max_age) => Some((max_age / SECOND).to_string()),
            _ => None,
        };
        parameters.extend(prompt.as_deref().map(|prompt| ("prompt", prompt)));
        parameters.extend(max_age.as_deref().map(|max_age| ("max_age", max_age)));
        parameters.extend(self.provider.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())));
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
        let rules = &self.provider.rules;
        let lacks_name = known.is_none() && claims::claim(&claims, &rules.user_claim, rules).is_none();
        if (lacks_name || claims::need_user_info(&claims, self.provider))
            && let UserInfo::Claims(info) = self.user_info(&tokens.access).await?
            && !claims::add_user_info(&mut claims, &info)
        {
            return Err(Kind::BadLogin.because("the provider's userinfo is of another user").into());
        }
        let login = match known {
            Some(known) if known.subject.sub != subject.sub => {
                Err("another user is at the provider now".to_owned().into())
            }
            Some(known) => claims::login_of(&known.user, &claims, rules, &self.store.config),
            None => claims::login(&claims, rules, &self.store.config),
        };
        let mut login = login.map_err(|refusal| Failure::NotAllowed {
            account: claims::account(&claims, rules).to_owned(),
            advice: refusal.advice,
            problem: Kind::LoginRefused.because(refusal.cause),
        })?;
        let claims = claims::kept(&claims, self.provider);
        let provider = self.provider.name.clone();
        let user = login.user.clone();
        let mut grant = Grant { provider, user, subject, auth_time, claims, ..Grant::default() };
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
        let Some(code) = message::query(request, "code") else {
            self.ensure_own_answer(request).await?;
            return Err(Failure::Declined(error_code(message::query(request, "error").as_deref()).to_owned()));
        };
        match join(self.ensure_own_answer(request), self.reserve(attempt)).await {
            (Err(problem), Ok(())) => self.release(attempt).await.and(Err(problem))?,
            (is_own, reserved) => is_own.and(reserved)?,
        }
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

    /// Refuses an answer that another provider has given, as RFC 9207 has it.
    async fn ensure_own_answer(&self, request: &Head) -> Result<(), Problem> {
        let discovery = self.read_ahead().await?;
        let issuer = self.issuer(&discovery)?;
        let must_name_itself = discovery["authorization_response_iss_parameter_supported"] == true;
        match message::query(request, "iss").map_or(must_name_itself, |name| !issuer.is_named(&name)) {
            true => Err(Kind::BadLogin.because("the answer does not name this provider as its issuer")),
            false => Ok(()),
        }
    }
}

/// The callback's address has the host and the provider's name.
fn purpose(callback: &str) -> String {
    format!("state {callback}")
}

/// The edge's own prompt for that purpose, joined with the one in `provider.parameters`.
fn prompt(purpose: &Purpose, given: Option<&str>, discovery: &Value) -> Option<String> {
    let is_given = |prompt: &str| given.is_some_and(|given| given.split_whitespace().any(|word| word == prompt));
    // A provider that lists its prompts may refuse any other.
    let is_listed =
        |prompt: &str| discovery["prompt_values_supported"].as_array().is_some_and(|all| all.contains(&prompt.into()));
    let own = match purpose {
        Purpose::Recheck(_) | Purpose::Logout => return Some("none".into()),
        Purpose::Login => None,
        Purpose::AskWho if is_given("select_account") => None,
        _ if !is_listed("login") && is_listed("select_account") => Some("select_account"),
        _ => Some("login"),
    };
    let words: Vec<_> = own.filter(|own| !is_given(own)).into_iter().chain(given).collect();
    (!words.is_empty()).then(|| words.join(" "))
}

/// When the user proved who they are, by an ID token's claims. Glewlwyd says 0 where it does not know.
pub(super) fn auth_time(claims: &Value) -> Option<Millis> {
    jwt::time(claims, "auth_time").filter(|at| *at > 0).map(|at| at.min(time::now()))
}
