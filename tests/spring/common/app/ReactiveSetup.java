package app;

import static org.springframework.security.web.server.util.matcher.ServerWebExchangeMatchers.pathMatchers;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.security.config.Customizer;
import org.springframework.security.config.web.server.ServerHttpSecurity;
import org.springframework.security.core.userdetails.ReactiveUserDetailsService;
import org.springframework.security.web.server.SecurityWebFilterChain;
import org.springframework.security.web.server.csrf.CsrfWebFilter;
import org.springframework.security.web.server.csrf.ServerCsrfTokenRequestAttributeHandler;
import org.springframework.security.web.server.util.matcher.AndServerWebExchangeMatcher;
import org.springframework.security.web.server.util.matcher.NegatedServerWebExchangeMatcher;
import org.springframework.web.server.session.HeaderWebSessionIdResolver;
import org.springframework.web.server.session.WebSessionIdResolver;
import reactor.core.publisher.Mono;

/** Form login with CSRF protection on WebFlux, which has no remember-me. */
@Configuration(proxyBeanMethods = false)
@ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.REACTIVE)
class ReactiveSetup {
  @Bean
  SecurityWebFilterChain security(
      ServerHttpSecurity http,
      @Value("${app.all-private:false}") boolean allPrivate,
      @Value("${app.plain-csrf:false}") boolean plainCsrf) {
    http.authorizeExchange(
        paths -> {
          paths.pathMatchers(allPrivate ? "/**" : "/private").authenticated();
          paths.pathMatchers("/admin").hasRole("ADMIN");
          paths.anyExchange().permitAll();
        });
    http.csrf(
        csrf -> {
          csrf.requireCsrfProtectionMatcher(
              new AndServerWebExchangeMatcher(
                  CsrfWebFilter.DEFAULT_CSRF_MATCHER,
                  new NegatedServerWebExchangeMatcher(pathMatchers("/session/**"))));
          if (plainCsrf) {
            csrf.csrfTokenRequestHandler(new ServerCsrfTokenRequestAttributeHandler());
          }
        });
    return http.formLogin(Customizer.withDefaults()).build();
  }

  @Bean
  ReactiveUserDetailsService accounts() {
    return name -> Mono.just(Logins.account(name));
  }

  @Bean
  @ConditionalOnProperty("app.id-header")
  WebSessionIdResolver webSessionIdResolver(@Value("${app.id-header}") String name) {
    var resolver = new HeaderWebSessionIdResolver();
    resolver.setHeaderName(name);
    return resolver;
  }
}
