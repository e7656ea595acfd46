//! What `Authentication.getName()` returns, which is the name that Spring indexes sessions by.
//!
//! - Spring's own tokens and principals are known by their classes.
//! - An application's own principal computes its name in code, so a setting names the field. We
//!   never guess one: a wrong name would hand one user's data to another.
//! - A bearer token that is yet to be checked has itself as its name. It gets none here, since a
//!   name is shown to operators.

use crate::codec::view::View;

const TOKEN: &str = "org.springframework.security.authentication.AbstractAuthenticationToken";

/// Tokens whose principal is another token, or wraps another principal. A cycle has more.
const MAX_NESTING: usize = 8;

/// Where a token keeps what `getPrincipal()` returns, if not in `principal` or `clientPrincipal`.
const PRINCIPALS: [(&str, &str); 4] = [
    ("org.springframework.security.cas.authentication.CasAssertionAuthenticationToken", "assertion.principal"),
    ("org.springframework.security.cas.authentication.CasServiceTicketAuthenticationToken", "identifier"),
    (
        "org.springframework.security.oauth2.client.authentication.OAuth2AuthorizationCodeAuthenticationToken",
        "clientRegistration.clientId",
    ),
    (
        "org.springframework.security.oauth2.server.authorization.authentication.OAuth2ClientAuthenticationToken",
        "clientId",
    ),
];

/// A token that has the principal of its `subject`.
const EXCHANGED: &str = "org.springframework.security.oauth2.server.authorization.authentication.OAuth2TokenExchangeCompositeAuthenticationToken";

/// A principal that has the name of its `delegate`.
const INTROSPECTED: &str =
    "org.springframework.security.oauth2.server.resource.introspection.OAuth2IntrospectionAuthenticatedPrincipal";

/// As a principal, it gives Spring only an address in memory for a name. Its subject is the user.
const SAML_ASSERTION: &str =
    "org.springframework.security.saml2.provider.service.authentication.Saml2ResponseAssertion";

/// Principals whose name is their field `name`.
const NAMED: [&str; 5] = [
    "org.springframework.security.oauth2.core.DefaultOAuth2AuthenticatedPrincipal",
    "org.springframework.security.saml2.provider.service.authentication.DefaultSaml2AuthenticatedPrincipal",
    "org.springframework.security.web.webauthn.api.ImmutablePublicKeyCredentialUserEntity",
    "org.apereo.cas.client.authentication.AttributePrincipalImpl",
    "org.jasig.cas.client.authentication.AttributePrincipalImpl",
];

/// The name of a token. `principal_field` is a dotted path from its principal, and is tried first.
pub(super) fn of(token: impl View, principal_field: Option<&str>) -> Option<String> {
    let is_secret =
        |name: &String| ["token", "accessToken"].iter().any(|field| token.text_of(field).as_ref() == Some(name));
    token_name(token, principal_field, MAX_NESTING).filter(|name| !name.is_empty() && !is_secret(name))
}

fn token_name<V: View>(token: V, principal_field: Option<&str>, nesting: usize) -> Option<String> {
    let principal = principal(token, nesting);
    let configured = || follow(principal?, principal_field?)?.text();
    // A JWT's token has the field, and Jackson writes one for a token that it reads by its getters.
    configured().or_else(|| token.text_of("name")).or_else(|| principal_name(principal?, principal_field, nesting))
}

fn principal<V: View>(token: V, nesting: usize) -> Option<V> {
    if token.is_a(EXCHANGED) {
        return principal(token.get("subject")?, nesting.checked_sub(1)?);
    }
    token.get("principal").or_else(|| token.get("clientPrincipal")).or_else(|| {
        let (_, path) = PRINCIPALS.iter().find(|(class, _)| token.is_a(class))?;
        follow(token, path)
    })
}

fn principal_name<V: View>(principal: V, principal_field: Option<&str>, nesting: usize) -> Option<String> {
    if let Some(key) = principal.text_of("nameAttributeKey") {
        // In JSON an OIDC user has no attributes: Spring merges the claims when it reads them.
        [principal.get("attributes"), follow(principal, "idToken.claims"), follow(principal, "userInfo.claims")]
            .into_iter()
            .find_map(|attributes| attributes?.text_of(&key))
    } else if principal.has("accountNonLocked") {
        // Spring's `User`, its LDAP twin, or a class that follows them.
        principal.text_of("username")
    } else if NAMED.iter().any(|class| principal.is_a(class)) {
        principal.text_of("name")
    } else if principal.is_a(SAML_ASSERTION) {
        principal.text_of("nameId")
    } else if let Some(claim) = principal.text_of("principalClaimName") {
        principal.get("claims")?.text_of(&claim)
    } else if principal.is_a(INTROSPECTED) {
        principal_name(principal.get("delegate")?, principal_field, nesting.checked_sub(1)?)
    } else if is_token(principal) {
        token_name(principal, principal_field, nesting.checked_sub(1)?)
    } else {
        principal.text()
    }
}

/// JSON names no superclass, so there a token is known by the fields that all of them have.
fn is_token(value: impl View) -> bool {
    value.is_a(TOKEN) || ["principal", "authorities", "details"].iter().all(|field| value.has(field))
}

fn follow<V: View>(start: V, path: &str) -> Option<V> {
    path.split('.').try_fold(start, V::get)
}
