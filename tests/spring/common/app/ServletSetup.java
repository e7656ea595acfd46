package app;

import java.util.Base64;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.annotation.web.builders.HttpSecurity;
import org.springframework.security.core.userdetails.UserDetailsService;
import org.springframework.security.crypto.keygen.KeyGenerators;
import org.springframework.security.web.SecurityFilterChain;
import org.springframework.security.web.csrf.CsrfTokenRequestAttributeHandler;
import org.springframework.session.SessionIdGenerator;
import org.springframework.session.security.web.authentication.SpringSessionRememberMeServices;
import org.springframework.session.web.http.CookieSerializer;
import org.springframework.session.web.http.DefaultCookieSerializer;
import org.springframework.session.web.http.HeaderHttpSessionIdResolver;
import org.springframework.session.web.http.HttpSessionIdResolver;

/** Form login with CSRF protection and remember-me on the servlet stack. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.SERVLET)
class ServletSetup {
  @Bean
  SecurityFilterChain security(
      HttpSecurity http,
      @Value("${app.all-private:false}") boolean allPrivate,
      @Value("${app.remember-cookie:false}") boolean rememberCookie,
      @Value("${app.plain-csrf:false}") boolean plainCsrf,
      @Value("${app.one-time-tokens:false}") boolean oneTimeTokens)
      throws Exception {
    http.authorizeHttpRequests(
        paths -> {
          paths.requestMatchers(allPrivate ? "/**" : "/private").authenticated();
          paths.requestMatchers("/admin").hasRole("ADMIN");
          paths.anyRequest().permitAll();
        });
    http.csrf(
        csrf -> {
          csrf.ignoringRequestMatchers("/session/**");
          if (plainCsrf) {
            csrf.csrfTokenRequestHandler(new CsrfTokenRequestAttributeHandler());
          }
        });
    http.rememberMe(
        remember -> {
          if (!rememberCookie) {
            remember.rememberMeServices(new SpringSessionRememberMeServices());
          }
        });
    if (oneTimeTokens) {
      http.oneTimeTokenLogin(
          login ->
              login.tokenGenerationSuccessHandler(
                  (request, response, token) -> response.getWriter().write(token.getTokenValue())));
    }
    return http.formLogin(Customizer.withDefaults()).build();
  }

  @Bean
  UserDetailsService accounts() {
    return Logins::account;
  }

  @Bean
  @ConditionalOnProperty("app.id-header")
  HttpSessionIdResolver httpSessionIdResolver(@Value("${app.id-header}") String name) {
    return new HeaderHttpSessionIdResolver(name);
  }

  @Bean
  @ConditionalOnProperty("app.jvm-route")
  CookieSerializer cookieSerializer(@Value("${app.jvm-route}") String route) {
    var cookie = new DefaultCookieSerializer();
    cookie.setJvmRoute(route);
    return cookie;
  }

  @Bean
  @ConditionalOnProperty("app.id-prefix")
  SessionIdGenerator sessionIdGenerator(@Value("${app.id-prefix}") String prefix) {
    var random = KeyGenerators.secureRandom(16);
    return () -> prefix + Base64.getEncoder().encodeToString(random.generateKey());
  }
}
