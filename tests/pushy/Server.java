import com.eatthepath.pushy.apns.auth.ApnsVerificationKey;
import com.eatthepath.pushy.apns.server.MockApnsServer;
import com.eatthepath.pushy.apns.server.MockApnsServerBuilder;
import com.eatthepath.pushy.apns.server.MockApnsServerListener;
import com.eatthepath.pushy.apns.server.RejectionReason;
import com.eatthepath.pushy.apns.server.ValidatingPushNotificationHandlerFactory;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.handler.codec.http2.Http2Headers;
import java.io.File;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.time.Instant;
import java.util.Map;
import java.util.Set;

/**
 * Runs pushy's validating APNs server on the files in the working folder. Prints its port, and then
 * a line for each push.
 *
 * <p>Arguments: the topic, the team's id, the key's id, a live device token and a dead one.
 */
public final class Server implements MockApnsServerListener {
  public static void main(String[] args) throws Exception {
    String topic = args[0], teamId = args[1], keyId = args[2], live = args[3], dead = args[4];
    var key = ApnsVerificationKey.loadFromPkcs8File(new File("public.pem"), teamId, keyId);
    var rules =
        new ValidatingPushNotificationHandlerFactory(
            Map.of(topic, Set.of(live, dead)),
            Map.of(dead, Instant.now()),
            Map.of(keyId, key),
            Map.of(key, Set.of(topic)));
    var server =
        new MockApnsServerBuilder()
            .setServerCredentials(new File("server.pem"), new File("server.key"), null)
            .setTrustedClientCertificateChain(new File("client.pem"))
            .setUseAlpn(true)
            .setHandlerFactory(rules)
            .setListener(new Server())
            .build();
    System.out.println("port " + listenOnLoopback(server));
  }

  /** The server's own start() would listen on every interface. */
  private static int listenOnLoopback(MockApnsServer server) throws Exception {
    Field field = MockApnsServer.class.getSuperclass().getDeclaredField("bootstrap");
    field.setAccessible(true);
    var bound = ((ServerBootstrap) field.get(server)).bind(InetAddress.getLoopbackAddress(), 0);
    return ((InetSocketAddress) bound.sync().channel().localAddress()).getPort();
  }

  @Override
  public void handlePushNotificationAccepted(Http2Headers headers, ByteBuf payload) {
    System.out.println("accepted " + payload.writerIndex());
  }

  @Override
  public void handlePushNotificationRejected(
      Http2Headers headers, ByteBuf payload, RejectionReason reason, Instant deadSince) {
    System.out.println("rejected " + reason);
  }
}
