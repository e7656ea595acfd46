//! The code flow, with PKCE, `state` and a nonce.

use serde_json::Value;

use super::client::{self, Client, LEAST_AGE, endpoint, error_code, unavailable, with_query};
use super::jwt::ensure;
use super::tokens::Tokens;
use super::{Attempt, claims};
use crate::host::Host;
use crate::message::{self, Head};
use crate::problem::{Kind, Problem};
use crate::session::grant::Subject;
use crate::session::update::Login;
use crate::store::Memo;

impl<H: Host> Client<'_, H> {
    /// Where to send the browser. Discovery must have answered just now, so that a provider that is
    /// down gets our page and not the browser's.
    pub async fn authorization_url(&self, attempt: &Attempt, callback: &str) -> Result<String, Problem> {
        let discovery = self.discovery_within(LEAST_AGE).await?;
        let parameters = [
            ("response_type", "code"),
            ("client_id", &self.provider.client_id),
            ("redirect_uri", callback),
            ("scope", &self.provider.scope),
            ("state", &self.keyring.seal(&purpose(callback), attempt)),
            ("nonce", &attempt.nonce()),
            ("code_challenge", &attempt.challenge()),
            ("code_challenge_method", "S256"),
        ];
        Ok(with_query(endpoint(&discovery, "authorization_endpoint")?, &parameters))
    }

    /// The attempt that a request to this `callback` belongs to. The caller must check its binding.
    pub fn attempt(&self, request: &Head, callback: &str) -> Result<Attempt, Problem> {
        let attempt =
            message::query(request, "state").and_then(|state| self.keyring.open::<Attempt>(&purpose(callback), &state));
        match attempt {
            None => Err(Kind::BadLogin.because("the state is not one that the edge gave for this provider and host")),
            Some(attempt) if attempt.has_expired() => Err(Kind::BadLogin.because("the login took too long")),
            Some(attempt) => Ok(attempt),
        }
    }

    /// Trades the callback's code for a login.
    pub async fn finish(&self, attempt: &Attempt, request: &Head, callback: &str) -> Result<Login, Problem> {
        let discovery = self.discovery().await?;
        let must_name_itself = discovery["authorization_response_iss_parameter_supported"] == true;
        if message::query(request, "iss").map_or(must_name_itself, |issuer| issuer != self.provider.issuer) {
            return Err(Kind::BadLogin.because("the answer does not name this provider as its issuer"));
        }
        let Some(code) = message::query(request, "code") else {
            let error = message::query(request, "error");
            return Err(
                Kind::LoginRefused.because(format_args!("the provider answered {}", error_code(error.as_deref())))
            );
        };
        let answer = self.redeem(attempt, &code, callback).await?;
        let mut tokens = Tokens::default();
        tokens.take_from(&answer);

        let claims = self.verify(&tokens.id, &[&self.provider.client_id]).await?.and_then(|claims| {
            ensure("nonce", claims["nonce"] == attempt.nonce())?;
            ensure("sub", claims["sub"].as_str().is_some_and(|sub| !sub.is_empty())).map(|()| claims)
        });
        let refuse =
            |fault: &dyn std::fmt::Display| Kind::BadLogin.because(format_args!("the ID token is refused: {fault}"));
        let mut claims = claims.map_err(|fault| refuse(&fault))?;
        let subject = Subject::of_token(&tokens.id).ok_or_else(|| refuse(&"its sid is no text"))?;
        if !claims::are_complete(&claims, self.provider) && discovery["userinfo_endpoint"].is_string() {
            let info =
                client::get::<H>(endpoint(&discovery, "userinfo_endpoint")?, Some(&tokens.access)).await?.into_body();
            add_user_info(&mut claims, info)?;
        }
        let mut login =
            claims::login(&claims, self.provider, &self.store.config).map_err(|why| Kind::LoginRefused.because(why))?;
        login.grant = Some(self.grant(login.user.clone(), subject, &tokens, &answer).into());
        Ok(login)
    }

    /// A provider that sees a code twice revokes its tokens, so a replay must stop here. Only an attempt
    /// that the provider has accepted is remembered, so strangers can't fill Redis.
    async fn redeem(&self, attempt: &Attempt, code: &str, callback: &str) -> Result<Value, Problem> {
        let spent = Memo { kind: "state", name: &attempt.nonce() };
        if !self.store.claim_memo(spent, Attempt::TIME).await? {
            return Err(Kind::BadLogin.because("this login has been finished already"));
        }
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", callback),
            ("code_verifier", &attempt.verifier()),
        ];
        let problem = match self.post("token_endpoint", &form).await {
            Ok(answer) if answer.status() == 200 && answer.body()["access_token"].is_string() => {
                return Ok(answer.into_body());
            }
            Ok(answer) => match error_code(answer.body()["error"].as_str()) {
                "invalid_grant" => Kind::BadLogin.because("the provider refused the code"),
                error => {
                    unavailable(format_args!("the token endpoint answered {} with {error}", answer.status().as_u16()))
                }
            },
            Err(problem) => problem,
        };
        self.store.drop_memo(spent).await?;
        Err(problem)
    }
}

/// The callback's address has the host and the provider's name.
fn purpose(callback: &str) -> String {
    format!("state {callback}")
}

fn add_user_info(claims: &mut Value, info: Value) -> Result<(), Problem> {
    if info["sub"] != claims["sub"] {
        return Err(Kind::BadLogin.because("the provider's userinfo is of another user"));
    }
    // A verification is of one address.
    if info.get("email").or(info.get("email_verified")).is_some() && info["email"] != claims["email"] {
        (claims["email"], claims["email_verified"]) = (Value::Null, Value::Null);
    }
    info.as_object().into_iter().flatten().for_each(|(name, value)| claims[name] = value.clone());
    Ok(())
}
