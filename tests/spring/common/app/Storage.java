package app;

import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.core.RedisTemplate;
import org.springframework.data.redis.serializer.RedisSerializer;
import org.springframework.session.data.redis.RedisSessionExpirationStore;
import org.springframework.session.data.redis.SortedSetRedisSessionExpirationStore;

/** The choices about Redis that take a bean. */
@Configuration(proxyBeanMethods = false)
class Storage {
  enum Serializer {
    JDK,
    /** Jackson without type hints. */
    JSON,
    /** Jackson with Spring Data's default typing, which accepts any class. */
    TYPED,
    /** Jackson with Spring Security's modules and their allow-list. */
    SECURITY,
    /** Writes as {@link #SECURITY} does, and also reads what {@link #JDK} wrote. */
    MOVING
  }

  private record BothForms(RedisSerializer<Object> json) implements RedisSerializer<Object> {
    @Override
    public byte[] serialize(Object value) {
      return json.serialize(value);
    }

    @Override
    public Object deserialize(byte[] bytes) {
      boolean isJava = bytes != null && bytes.length > 0 && bytes[0] == (byte) 0xAC;
      return (isJava ? RedisSerializer.java() : json).deserialize(bytes);
    }
  }

  @Bean
  RedisSerializer<Object> springSessionDefaultRedisSerializer(
      @Value("${app.serializer:JDK}") Serializer serializer,
      @Value("${app.allow-long:false}") boolean allowLong) {
    return switch (serializer) {
      case JDK -> RedisSerializer.java();
      case JSON -> Generation.json();
      case TYPED -> Generation.typedJson();
      case SECURITY -> Generation.securityJson(allowLong);
      case MOVING -> new BothForms(Generation.securityJson(true));
    };
  }

  @Bean
  @ConditionalOnProperty("app.sorted-namespace")
  RedisSessionExpirationStore expirationStore(
      RedisConnectionFactory connections,
      RedisSerializer<Object> serializer,
      @Value("${app.sorted-namespace}") String namespace) {
    var template = new RedisTemplate<String, Object>();
    template.setConnectionFactory(connections);
    template.setKeySerializer(RedisSerializer.string());
    template.setHashKeySerializer(RedisSerializer.string());
    template.setDefaultSerializer(serializer);
    template.afterPropertiesSet();
    return new SortedSetRedisSessionExpirationStore(template, namespace);
  }
}
