//! JWTs that count as a login for one request. They need no secret, and nothing is stored of them.
//!
//! Each thread keeps the issuers' keys in memory, in front of the cache in Redis that all replicas share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use super::claims;
use super::documents::{self, Age, LONGEST_USE, Source};
use super::issuer::{Issuer, endpoint};
use super::jwt::{self, Fault, Verified, ensure};
use crate::config::{Bearer, Config};
use crate::host::Host;
use crate::problem::{Kind, Problem};
use crate::store::Store;
use crate::time::{self, MINUTE, Millis};

const MAX_TOKEN_BYTES: usize = 32 * 1024;
/// How long keys in memory are used with no look at Redis.
const KEPT_FOR: Millis = 5 * MINUTE;
/// Only ID tokens have these.
const OF_ID_TOKENS: [&str; 3] = ["nonce", "at_hash", "c_hash"];

thread_local! {
    /// By the issuer's name in the settings.
    static KEYS: RefCell<BTreeMap<String, Rc<KeySet>>> = const { RefCell::new(BTreeMap::new()) };
}

struct KeySet {
    issuer: Issuer,
    jwks: Value,
    fetched_at: Millis,
    looked_at: Cell<Millis>,
}

/// The sender of a token that counts.
#[derive(Clone)]
pub struct Caller {
    /// The name of the `[[bearer]]`.
    pub bearer: String,
    pub user: String,
    pub roles: Vec<String>,
    pub expires: Millis,
    /// As the settings named it when the signature was checked.
    issuer: String,
    claims: Value,
}

impl Caller {
    /// One of the token's claims.
    pub fn claim(&self, name: &str, config: &Config) -> Option<&Value> {
        claims::claim(&self.claims, name, &config.bearer(&self.bearer)?.rules)
    }

    /// The caller as other settings see the same token. None if they refuse it.
    pub fn under(&self, config: &Config) -> Option<Self> {
        let bearer = config.bearer(&self.bearer).filter(|bearer| bearer.rules.issuer == self.issuer)?;
        Self::of(self.claims.clone(), bearer, config).ok()
    }

    /// For the claims of an access token that this bearer's issuer has signed.
    fn of(claims: Value, bearer: &Bearer, config: &Config) -> Result<Self, Problem> {
        // Cognito's access tokens have no audience, and name only their client.
        let named =
            if claims["aud"].is_null() { std::slice::from_ref(&claims["client_id"]) } else { jwt::audiences(&claims) };
        ensure("aud", named.iter().any(|one| bearer.audiences.iter().any(|ours| one == ours))).map_err(refused)?;
        let login = claims::login(&claims, &bearer.rules, config).map_err(|refusal| refused(refusal.cause))?;
        Ok(Self {
            bearer: bearer.name.clone(),
            user: login.user,
            roles: login.roles,
            expires: jwt::time(&claims, "exp").unwrap_or_default(),
            issuer: bearer.rules.issuer.clone(),
            claims,
        })
    }
}

fn refused(cause: impl std::fmt::Display) -> Problem {
    Kind::InvalidToken.because(format_args!("the token is refused: {cause}"))
}

/// The sender of this token, by the first of these bearers that takes it.
pub async fn identify<H: Host>(store: &Rc<Store<H>>, token: &str, bearers: &[&Bearer]) -> Result<Caller, Problem> {
    if token.len() > MAX_TOKEN_BYTES {
        return Err(refused(format_args!("it has more than {MAX_TOKEN_BYTES} bytes")));
    }
    // Only the issuer that a token names is asked, so that no other's outage matters to it.
    let unchecked = jwt::unchecked_claims(token).map_err(refused)?;
    let mut outcome = Err(refused(Fault::Claim("iss")));
    for bearer in bearers.iter().filter(|bearer| Issuer::may_have_issued(&bearer.rules.issuer, &unchecked)) {
        outcome = verify(store, token, bearer).await.and_then(|claims| Caller::of(claims, bearer, &store.config));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

async fn verify<H: Host>(store: &Rc<Store<H>>, token: &str, bearer: &Bearer) -> Result<Value, Problem> {
    let name = &bearer.rules.issuer;
    let keys = usual_keys(store, name).await?;
    keys.issuer.check_rules(&bearer.rules)?;
    let mut verified = jwt::verify(token, &keys.jwks, &keys.issuer);
    // The issuer may have a new key.
    if matches!(verified, Err(Fault::Signature))
        && let Ok(newer) = Box::pin(load_keys(store, name, Age::Recent)).await.inspect_err(Problem::log)
        && newer.jwks != keys.jwks
    {
        verified = jwt::verify(token, &newer.jwks, &newer.issuer);
    }
    match verified.map_err(refused)? {
        token if is_access_token(&token) => Ok(token.claims),
        _ => Err(refused("it is an ID token, a logout token or another that is not for access")),
    }
}

/// Issuers mark their kinds of token in different ways, and some mark none.
fn is_access_token(Verified { media_type, claims }: &Verified) -> bool {
    let media_type = media_type.as_deref().unwrap_or("jwt").to_ascii_lowercase();
    let media_type = media_type.strip_prefix("application/").unwrap_or(&media_type);
    let is_bound_to_key = !claims["cnf"].is_null();
    if !matches!(media_type, "jwt" | "jws" | "at+jwt") || !claims["events"].is_null() || is_bound_to_key {
        return false;
    }
    match claims["token_use"].as_str().or(claims["typ"].as_str()).filter(|kind| !kind.eq_ignore_ascii_case("jwt")) {
        Some(kind) => ["access", "bearer"].iter().any(|access| kind.eq_ignore_ascii_case(access)),
        None => media_type == "at+jwt" || OF_ID_TOKENS.iter().all(|name| claims[name].is_null()),
    }
}

/// Keys in memory go on counting while Redis or the issuer is down.
async fn usual_keys<H: Host>(store: &Rc<Store<H>>, issuer: &str) -> Result<Rc<KeySet>, Problem> {
    let now = time::now();
    let kept = KEYS.with_borrow(|keys| keys.get(issuer).cloned());
    match kept.filter(|kept| now < kept.fetched_at.saturating_add(LONGEST_USE)) {
        Some(kept) if (now - kept.looked_at.get()).abs() < KEPT_FOR => Ok(kept),
        Some(kept) => {
            kept.looked_at.set(now);
            Ok(Box::pin(load_keys(store, issuer, Age::Usual)).await.inspect_err(Problem::log).unwrap_or(kept))
        }
        None => Box::pin(load_keys(store, issuer, Age::Usual)).await,
    }
}

async fn load_keys<H: Host>(store: &Rc<Store<H>>, name: &str, age: Age) -> Result<Rc<KeySet>, Problem> {
    let discovery = documents::get(store, &Source::discovery(name), Age::Usual, None).await?.body;
    let issuer = Issuer::of(&discovery, name)?;
    let jwks = documents::get(store, &Source::keys(name, endpoint(&discovery, "jwks_uri")?), age, None).await?;
    let keys =
        Rc::new(KeySet { issuer, jwks: jwks.body, fetched_at: jwks.fetched_at, looked_at: Cell::new(time::now()) });
    KEYS.with_borrow_mut(|kept| kept.insert(name.to_owned(), Rc::clone(&keys)));
    Ok(keys)
}
