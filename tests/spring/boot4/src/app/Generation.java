package app;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.reactor.netty.NettyReactiveWebServerFactory;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.data.redis.serializer.GenericJacksonJsonRedisSerializer;
import org.springframework.data.redis.serializer.JacksonJsonRedisSerializer;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.security.authentication.ott.OneTimeTokenAuthentication;
import org.springframework.security.config.annotation.authorization.EnableMultiFactorAuthentication;
import org.springframework.security.core.AuthenticatedPrincipal;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.GrantedAuthority;
import org.springframework.security.jackson.SecurityJacksonModules;
import org.springframework.security.saml2.provider.service.authentication.Saml2AssertionAuthentication;
import org.springframework.security.saml2.provider.service.authentication.Saml2ResponseAssertion;
import org.springframework.security.web.webauthn.jackson.WebauthnJacksonModule;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.jsontype.BasicPolymorphicTypeValidator;

/** What is particular to Boot 4 and Jackson 3. */
@Configuration(proxyBeanMethods = false)
class Generation {
  static RedisSerializer<Object> json() {
    return GenericJacksonJsonRedisSerializer.builder().build();
  }

  static RedisSerializer<Object> typedJson() {
    return GenericJacksonJsonRedisSerializer.builder().enableUnsafeDefaultTyping().build();
  }

  static RedisSerializer<Object> securityJson(boolean allowLong) {
    var allowed = BasicPolymorphicTypeValidator.builder().allowIfSubType(Member.class);
    if (allowLong) {
      allowed.allowIfSubType(Long.class);
    }
    // Spring Security leaves this module for the application to add.
    var passkeys = new WebauthnJacksonModule();
    passkeys.configurePolymorphicTypeValidator(allowed);
    var modules = SecurityJacksonModules.getModules(Generation.class.getClassLoader(), allowed);
    var mapper = JsonMapper.builder().addModules(modules).addModule(passkeys).build();
    return new JacksonJsonRedisSerializer<>(mapper, Object.class);
  }

  static Authentication saml(AuthenticatedPrincipal user, List<GrantedAuthority> authorities) {
    var assertion =
        Saml2ResponseAssertion.withResponseValue("s3cret-response")
            .nameId(user.getName())
            .sessionIndexes(new ArrayList<>())
            .attributes(new LinkedHashMap<>())
            .build();
    return new Saml2AssertionAuthentication(user, assertion, authorities, "provider");
  }

  static Authentication oneTimeLogin(Object user, List<GrantedAuthority> authorities) {
    return new OneTimeTokenAuthentication(user, authorities);
  }

  /** Demands a password and a one-time token wherever a login is needed. */
  @Configuration(proxyBeanMethods = false)
  @ConditionalOnProperty("app.two-factors")
  @EnableMultiFactorAuthentication(authorities = {"FACTOR_PASSWORD", "FACTOR_OTT"})
  static class TwoFactors {}

  /** With both stacks on the class path, Boot would run WebFlux on Tomcat. */
  @Bean
  @ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.REACTIVE)
  NettyReactiveWebServerFactory netty() {
    return new NettyReactiveWebServerFactory();
  }
}
