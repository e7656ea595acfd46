package app;

import io.lettuce.core.resource.ClientResources;
import io.lettuce.core.resource.NettyCustomizer;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import org.springframework.boot.autoconfigure.condition.ConditionalOnWebApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

/**
 * Turns off the back-pressure of Lettuce's reactive commands, which can stall a connection.
 *
 * <p>When a reply such as HGETALL's arrives in two reads, and the subscribing thread has not yet
 * taken the first items, Lettuce stops reading the socket. If that thread was just leaving {@code
 * request()}, nothing starts it again, and the command times out after a minute.
 */
@Configuration(proxyBeanMethods = false)
@ConditionalOnWebApplication(type = ConditionalOnWebApplication.Type.REACTIVE)
class KeepReading {
  @Bean(destroyMethod = "shutdown")
  ClientResources lettuceClientResources() {
    var customizer =
        new NettyCustomizer() {
          @Override
          public void afterChannelInitialized(Channel channel) {
            channel.pipeline().addFirst(new ReadAgain());
          }
        };
    return ClientResources.builder().nettyCustomizer(customizer).build();
  }

  private static final class ReadAgain extends ChannelInboundHandlerAdapter {
    @Override
    public void channelReadComplete(ChannelHandlerContext context) {
      context.fireChannelReadComplete().read();
    }
  }
}
