package app;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.List;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.boot.web.embedded.netty.NettyReactiveWebServerFactory;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.data.redis.serializer.GenericJackson2JsonRedisSerializer;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.security.authentication.ott.OneTimeTokenAuthenticationToken;
import org.springframework.security.core.AuthenticatedPrincipal;
import org.springframework.security.core.Authentication;
import org.springframework.security.core.GrantedAuthority;
import org.springframework.security.jackson2.SecurityJackson2Modules;
import org.springframework.security.saml2.provider.service.authentication.Saml2Authentication;

/** What is particular to Boot 3 and Jackson 2. */
@Configuration(proxyBeanMethods = false)
class Generation {
  /** Spring Security allows any class that has a mix-in. */
  private interface Allowed {}

  static RedisSerializer<Object> json() {
    return new GenericJackson2JsonRedisSerializer(new ObjectMapper().findAndRegisterModules());
  }

  static RedisSerializer<Object> typedJson() {
    return new GenericJackson2JsonRedisSerializer().configure(ObjectMapper::findAndRegisterModules);
  }

  static RedisSerializer<Object> securityJson(boolean allowLong) {
    var modules = SecurityJackson2Modules.getModules(Generation.class.getClassLoader());
    var mapper = new ObjectMapper().registerModules(modules);
    if (allowLong) {
      mapper.addMixIn(Long.class, Allowed.class);
    }
    return new GenericJackson2JsonRedisSerializer(mapper);
  }

  static Authentication saml(AuthenticatedPrincipal user, List<GrantedAuthority> authorities) {
    return new Saml2Authentication(user, "s3cret-response", authorities);
  }

  static Authentication oneTimeLogin(Object user, List<GrantedAuthority> authorities) {
    return OneTimeTokenAuthenticationToken.authenticated(user, authorities);
  }

  /** With both stacks on the class path, Boot would run WebFlux on Tomcat. */
  @Bean
  @ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.REACTIVE)
  NettyReactiveWebServerFactory netty() {
    return new NettyReactiveWebServerFactory();
  }
}
