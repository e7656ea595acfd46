package app;

import static org.springframework.security.core.authority.AuthorityUtils.createAuthorityList;

import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.springframework.security.authentication.AnonymousAuthenticationToken;
import org.springframework.security.authentication.RememberMeAuthenticationToken;
import org.springframework.security.authentication.UsernamePasswordAuthenticationToken;
import org.springframework.security.authentication.ott.OneTimeTokenAuthenticationToken;
import org.springframework.security.core.AuthenticatedPrincipal;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.authority.SimpleGrantedAuthority;
import org.springframework.security.core.context.SecurityContext;
import org.springframework.security.core.context.SecurityContextImpl;
import org.springframework.security.core.userdetails.User;
import org.springframework.security.core.userdetails.UserDetails;
import org.springframework.security.oauth2.client.authentication.OAuth2AuthenticationToken;
import org.springframework.security.oauth2.core.OAuth2AccessToken;
import org.springframework.security.oauth2.core.OAuth2AccessToken.TokenType;
import org.springframework.security.oauth2.core.oidc.OidcIdToken;
import org.springframework.security.oauth2.core.oidc.OidcUserInfo;
import org.springframework.security.oauth2.core.oidc.user.DefaultOidcUser;
import org.springframework.security.oauth2.core.oidc.user.OidcUserAuthority;
import org.springframework.security.oauth2.core.user.DefaultOAuth2User;
import org.springframework.security.oauth2.core.user.OAuth2UserAuthority;
import org.springframework.security.oauth2.jwt.Jwt;
import org.springframework.security.oauth2.server.resource.authentication.BearerTokenAuthentication;
import org.springframework.security.oauth2.server.resource.authentication.BearerTokenAuthenticationToken;
import org.springframework.security.oauth2.server.resource.authentication.JwtAuthenticationToken;
import org.springframework.security.oauth2.server.resource.introspection.OAuth2IntrospectionAuthenticatedPrincipal;
import org.springframework.security.web.authentication.preauth.PreAuthenticatedAuthenticationToken;
import org.springframework.security.web.webauthn.api.Bytes;
import org.springframework.security.web.webauthn.api.ImmutablePublicKeyCredentialUserEntity;
import org.springframework.security.web.webauthn.authentication.WebAuthnAuthentication;

/**
 * The accounts, and the logins that would otherwise take an identity provider.
 *
 * <p>Every password and token starts with "s3cret", so that a test can search for leaks.
 */
final class Logins {
  static final String ATTRIBUTE = "SPRING_SECURITY_CONTEXT";
  private static final String PASSWORD = "{noop}s3cret";

  private Logins() {}

  /** Any name is an account, and an email address is one of the application's own class. */
  static UserDetails account(String name) {
    if (name.contains("@")) {
      return new Member(name, PASSWORD);
    }
    return User.withUsername(name).password(PASSWORD).roles("USER").build();
  }

  static SecurityContext context(String kind) {
    return kind.equals("empty") ? new SecurityContextImpl() : new SecurityContextImpl(token(kind));
  }

  static Authentication token(String kind) {
    return switch (kind) {
      case "oauth2" -> oauth2();
      case "oidc" -> oidc();
      case "saml" -> Generation.saml(samlPrincipal(), createAuthorityList("ROLE_STAFF"));
      case "passkey" -> passkey();
      case "jwt" -> jwt();
      case "opaque" -> opaque();
      case "one-time" -> Generation.oneTimeLogin(account("otis"), createAuthorityList("ROLE_USER"));
      case "one-time-request" -> new OneTimeTokenAuthenticationToken("s3cret");
      case "bearer-request" -> new BearerTokenAuthenticationToken("s3cret");
      case "pre-authenticated" ->
          new PreAuthenticatedAuthenticationToken(
              token("remembered"), "s3cret", createAuthorityList("ROLE_PROXY"));
      case "remembered" ->
          new RememberMeAuthenticationToken(
              "key", account("rita"), createAuthorityList("ROLE_USER"));
      case "named" ->
          UsernamePasswordAuthenticationToken.authenticated(
              "Zoë 😀", "s3cret", createAuthorityList("ROLE_USER", "ROLE_ADMIN"));
      case "unauthenticated" ->
          UsernamePasswordAuthenticationToken.unauthenticated("eve", "s3cret");
      case "anonymous" ->
          new AnonymousAuthenticationToken(
              "key", "anonymousUser", createAuthorityList("ROLE_ANONYMOUS"));
      default -> throw new IllegalArgumentException("no login of the kind " + kind);
    };
  }

  @SuppressWarnings("deprecation") // Security 7 still makes it for every SAML login.
  private static AuthenticatedPrincipal samlPrincipal() {
    var attributes = new LinkedHashMap<String, List<Object>>();
    attributes.put("unit", new ArrayList<>(List.of("sales")));
    var principal =
        new org.springframework.security.saml2.provider.service.authentication
            .DefaultSaml2AuthenticatedPrincipal(
            "sam@example.com", attributes, new ArrayList<>(List.of("index")));
    principal.setRelyingPartyRegistrationId("provider");
    return principal;
  }

  private static Authentication passkey() {
    var user =
        ImmutablePublicKeyCredentialUserEntity.builder()
            .name("pascal")
            .displayName("Pascal K.")
            .id(new Bytes(new byte[] {1, 2, 3}))
            .build();
    return new WebAuthnAuthentication(user, createAuthorityList("ROLE_USER"));
  }

  private static Authentication jwt() {
    var jwt = Jwt.withTokenValue("s3cret-jwt").header("alg", "RS256").subject("7").build();
    return new JwtAuthenticationToken(jwt, createAuthorityList("SCOPE_read"), "jay");
  }

  private static Authentication opaque() {
    var authorities = createAuthorityList("SCOPE_read");
    var user = new OAuth2IntrospectionAuthenticatedPrincipal(Map.of("sub", "opal"), authorities);
    var token = new OAuth2AccessToken(TokenType.BEARER, "s3cret-opaque", null, null);
    return new BearerTokenAuthentication(user, token, authorities);
  }

  private static Authentication oauth2() {
    Map<String, Object> attributes = Map.of("id", 583231, "login", "octo");
    var authorities =
        List.of(new OAuth2UserAuthority(attributes), new SimpleGrantedAuthority("SCOPE_read"));
    var user = new DefaultOAuth2User(authorities, attributes, "id");
    return new OAuth2AuthenticationToken(user, authorities, "provider");
  }

  private static Authentication oidc() {
    var issued = Instant.ofEpochSecond(1_700_000_000);
    var claims = new HashMap<String, Object>(Map.of("sub", "248289761001", "iat", issued));
    var idToken = new OidcIdToken("s3cret-id-token", issued, issued.plusSeconds(3600), claims);
    var info = new OidcUserInfo(Map.of("sub", "248289761001", "preferred_username", "jane"));
    var authorities =
        List.of(new OidcUserAuthority(idToken, info), new SimpleGrantedAuthority("SCOPE_openid"));
    var user = new DefaultOidcUser(authorities, idToken, info, "preferred_username");
    return new OAuth2AuthenticationToken(user, authorities, "provider");
  }
}
