//! Reads `SPRING_SECURITY_CONTEXT`.
//!
//! - The roles are the token's authorities, not the principal's, as for `hasRole`.
//! - A token is a login only if Spring would read it back as authenticated, and it is not anonymous.

use super::name;
use crate::codec::jdk::Graph;
use crate::codec::limits::Budget;
use crate::codec::view::View;
use crate::codec::{Encoding, Error, json};

const CONTEXT: &str = "org.springframework.security.core.context.SecurityContextImpl";
const ANONYMOUS: &str = "org.springframework.security.authentication.AnonymousAuthenticationToken";

/// Credentials that are yet to be checked. A provider answers each with a token of another class.
const REQUESTS: [&str; 5] = [
    "org.springframework.security.oauth2.server.resource.BearerTokenAuthenticationToken",
    "org.springframework.security.oauth2.server.resource.authentication.BearerTokenAuthenticationToken",
    "org.springframework.security.oauth2.server.resource.authentication.DPoPAuthenticationToken",
    "org.springframework.security.saml2.provider.service.authentication.Saml2AuthenticationToken",
    "org.springframework.security.web.webauthn.authentication.WebAuthnAuthenticationRequestToken",
];

const LOGINS_WITHOUT_FLAG: [&str; 3] = [
    "org.springframework.security.authentication.ott.OneTimeTokenAuthentication",
    "org.springframework.security.authentication.ott.OneTimeTokenAuthenticationToken",
    "org.springframework.security.web.webauthn.authentication.WebAuthnAuthentication",
];

/// Each authority costs a search of its fields, and a stream can repeat one for five bytes.
const MAX_ROLES: usize = 10_000;

/// What a stored security context says about its user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Authentication {
    /// `None` when the principal is of the application's own class and no field of it is named.
    pub name: Option<String>,
    /// Every authority, so `SCOPE_…` and `FACTOR_…` as well as `ROLE_…`.
    pub roles: Vec<String>,
    /// False for anonymous and unauthenticated tokens, whose name Spring still indexes.
    pub logged_in: bool,
}

/// The authentication in a stored context, or `None` for a context that has none.
///
/// `principal_field` is a dotted path from the principal to its name. Where it leads nowhere,
/// Spring's own principals are still recognised, so an application can mix kinds of login.
///
/// # Errors
///
/// When the bytes are not a security context in this encoding.
pub fn read(encoding: Encoding, bytes: &[u8], principal_field: Option<&str>) -> Result<Option<Authentication>, Error> {
    let budget = Budget::for_input(bytes.len());
    match encoding {
        _ if bytes.is_empty() => Ok(None),
        Encoding::Jdk => authentication(Graph::parse(bytes)?.root(), principal_field, budget),
        Encoding::Json | Encoding::JsonTyped => authentication(&json::parse(bytes)?, principal_field, budget),
    }
}

/// The ID token of a login by Spring's `oauth2Login`.
pub fn id_token(encoding: Encoding, bytes: &[u8]) -> Option<String> {
    fn of(context: impl View) -> Option<String> {
        context.get("authentication")?.get("principal")?.get("idToken")?.text_of("tokenValue")
    }
    match encoding {
        Encoding::Jdk => of(Graph::parse(bytes).ok()?.root()),
        Encoding::Json | Encoding::JsonTyped => of(&json::parse(bytes).ok()?),
    }
}

fn authentication(
    context: impl View,
    principal_field: Option<&str>,
    budget: Budget,
) -> Result<Option<Authentication>, Error> {
    if !context.has("authentication") && !context.is_a(CONTEXT) {
        return Err(Error::NotSecurityContext);
    }
    let Some(token) = context.get("authentication") else {
        return Ok(None);
    };
    let roles = roles(token, budget)?;
    Ok(Some(Authentication {
        name: name::of(token, principal_field),
        logged_in: is_authenticated(token) && !is_anonymous(token, &roles),
        roles,
    }))
}

fn roles<V: View>(token: V, mut budget: Budget) -> Result<Vec<String>, Error> {
    let authorities = token.get("authorities").map_or(Vec::new(), V::elements);
    if authorities.len() > MAX_ROLES {
        return Err(Error::TooLarge);
    }
    // `SimpleGrantedAuthority` calls its field `role`. Jackson and the other classes don't.
    let role = |one: V| one.text_of("authority").or_else(|| one.text_of("role"));
    let roles = authorities.into_iter().filter_map(role);
    roles.map(|role| budget.text(role.len()).map(|()| role)).collect()
}

fn is_authenticated(token: impl View) -> bool {
    if let Some(flag) = token.get("authenticated") {
        return flag.flag() == Some(true) && !REQUESTS.iter().any(|class| token.is_a(class));
    }
    // Spring's JSON for some logins leaves the flag out, and the class's constructor sets it. The
    // first two go by a field, which an application's subclass has too.
    let is_login = token.has("authorizedClientRegistrationId")
        || token.has("saml2Response")
        || LOGINS_WITHOUT_FLAG.iter().any(|class| token.is_a(class));
    // Security 6 has one class for a one-time token that is yet to be checked and for its login.
    is_login && token.get("principal").is_some() && token.get("tokenValue").is_none()
}

fn is_anonymous(token: impl View, roles: &[String]) -> bool {
    // Without type hints, only its role tells an anonymous token from a remember-me token.
    token.is_a(ANONYMOUS) || (token.has("keyHash") && roles == ["ROLE_ANONYMOUS"])
}
