//! Asks the provider whether a login still holds: by a refresh, or else at userinfo.
//!
//! - A claim that no new ID token has is asked of userinfo. One that neither has is gone, since providers leave
//!   out an empty list.
//! - Only an answer about this grant ends a login. One about the provider or the client confirms nothing.

use http::Response;
use serde_json::{Value, json};

use super::call::{error_code, is_error_code, unavailable};
use super::client::{Client, UserInfo};
use super::tokens::Tokens;
use super::{claims, login};
use crate::host::Host;
use crate::problem::Problem;
use crate::session::grant::{Grant, Subject};
use crate::time::{self, Millis, SECOND};

/// Errors that are not about the grant. Keycloak answers a wrong secret with the second.
const NOT_ABOUT_THE_GRANT: [&str; 6] = [
    "invalid_client",
    "unauthorized_client",
    "unsupported_grant_type",
    "server_error",
    "temporarily_unavailable",
    "slow_down",
];

/// What the provider's answer means for a login.
pub(super) enum Verdict {
    /// It holds, with these roles.
    Confirmed(Vec<String>),
    /// It is over, for a reason that may be logged.
    Refused(String),
    /// Only a new ID token can tell more, and only the browser can fetch one.
    AskBrowser(Lost),
}

/// What the user does without until then.
pub(super) enum Lost {
    Nothing,
    Roles,
    Login,
}

/// What a refresh gave.
pub(super) enum Refresh {
    /// The grant has new tokens, among which may be an ID token.
    Done {
        has_id_token: bool,
    },
    Refused(String),
}

impl<H: Host> Client<'_, H> {
    /// Whether the provider can be asked about this grant without the browser.
    pub fn can_ask(&self, grant: &Grant) -> bool {
        (grant.refresh_at.is_some() || grant.is_valid(time::now())) && self.tokens(grant).is_some()
    }

    /// Spends the refresh token, and puts what it gave into `tokens` and `grant`.
    pub(super) async fn refresh(&self, grant: &mut Grant, tokens: &mut Tokens) -> Result<Refresh, Problem> {
        let form = [("grant_type", "refresh_token"), ("refresh_token", tokens.refresh.as_deref().unwrap_or_default())];
        let answer = self.post("token_endpoint", &form).await?;
        let error = error_code(answer.body()["error"].as_str());
        if refuses_grant(&answer) {
            return Ok(Refresh::Refused(format!("the provider refused a refresh with {error}")));
        }
        if answer.status() != 200 || !answer.body()["access_token"].is_string() {
            return Err(unavailable(format_args!("a refresh was answered {} with {error}", answer.status().as_u16())));
        }
        let old_id_token = tokens.id.clone();
        tokens.take_from(answer.body());
        if Subject::of_token(&tokens.id).is_none_or(|new| new.iss != grant.subject.iss || new.sub != grant.subject.sub)
        {
            return Ok(Refresh::Refused("a refresh gave another user's ID token".into()));
        }
        self.keep_tokens(grant, tokens, answer.body());
        Ok(Refresh::Done { has_id_token: tokens.id != old_id_token })
    }

    /// For a grant that has just been refreshed.
    pub(super) async fn judge_refreshed(
        &self,
        grant: &mut Grant,
        tokens: &Tokens,
        has_id_token: bool,
        logged_in_at: Option<Millis>,
    ) -> Result<Verdict, Problem> {
        let mut claims = json!({"sub": grant.subject.sub});
        if has_id_token {
            let verified = self.verify(&tokens.id, &[&self.provider.client_id]).await?;
            claims = verified.map_err(|fault| unavailable(format_args!("a refresh's ID token is refused: {fault}")))?;
            // Some providers move it with each refresh, which proves nothing of the user.
            let told = login::auth_time(&claims).filter(|at| Some(*at) <= logged_in_at);
            grant.auth_time = grant.auth_time.or(told);
        }
        if claims::need_user_info(&claims, self.provider)
            && let UserInfo::Claims(info) = self.user_info(&tokens.access).await?
        {
            add_user_info(&mut claims, &info)?;
        }
        grant.claims = claims::kept(&claims, self.provider);
        Ok(self.roles(grant, &claims).map_or_else(Verdict::Refused, Verdict::Confirmed))
    }

    /// For a grant with no refresh token.
    pub(super) async fn judge_by_user_info(
        &self,
        grant: &mut Grant,
        tokens: &Tokens,
        has_roles: bool,
    ) -> Result<Verdict, Problem> {
        let mut claims = json!({"sub": grant.subject.sub});
        match self.user_info(&tokens.access).await? {
            UserInfo::Claims(info) => add_user_info(&mut claims, &info)?,
            UserInfo::Refused if grant.expires.is_some_and(|end| end > time::now() + 10 * SECOND) => {
                return Ok(Verdict::Refused("userinfo refused an access token that had not run out".into()));
            }
            UserInfo::Refused | UserInfo::NotOffered => return Ok(Verdict::AskBrowser(Lost::Nothing)),
        }
        // Some providers put groups in the ID token alone, so what is missing here may come back with the next one.
        let is_certain = claims::are_complete(&claims, &self.provider.rules);
        grant.claims.retain(|name, _| claims::find(&claims, name).is_none());
        grant.claims.extend(claims::kept(&claims, self.provider));
        Ok(match self.roles(grant, &claims) {
            Ok(roles) if is_certain || !has_roles => Verdict::Confirmed(roles),
            Ok(_) => Verdict::AskBrowser(Lost::Roles),
            Err(why) if is_certain => Verdict::Refused(why),
            Err(_) => Verdict::AskBrowser(Lost::Login),
        })
    }

    fn roles(&self, grant: &Grant, claims: &Value) -> Result<Vec<String>, String> {
        let login = claims::login_of(&grant.user, claims, &self.provider.rules, &self.store.config);
        login.map(|login| login.roles).map_err(|refusal| refusal.cause)
    }
}

fn add_user_info(claims: &mut Value, info: &Value) -> Result<(), Problem> {
    claims::add_user_info(claims, info).then_some(()).ok_or_else(|| unavailable("userinfo is of another user"))
}

/// Providers differ in the code for a dead grant: `invalid_grant`, `invalid_request`, `interaction_required`.
fn refuses_grant(answer: &Response<Value>) -> bool {
    let is_about_grant = |code| is_error_code(code) && !NOT_ABOUT_THE_GRANT.contains(&code);
    matches!(answer.status().as_u16(), 400 | 401 | 403) && answer.body()["error"].as_str().is_some_and(is_about_grant)
}
