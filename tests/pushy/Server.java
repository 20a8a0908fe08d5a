import com.eatthepath.pushy.apns.auth.ApnsVerificationKey;
import com.eatthepath.pushy.apns.server.MockApnsServer;
import com.eatthepath.pushy.apns.server.MockApnsServerBuilder;
import com.eatthepath.pushy.apns.server.MockApnsServerListener;
import com.eatthepath.pushy.apns.server.PushNotificationHandler;
import com.eatthepath.pushy.apns.server.RejectionReason;
import com.eatthepath.pushy.apns.server.ValidatingPushNotificationHandlerFactory;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.handler.codec.http2.Http2Headers;
import java.io.File;
import java.lang.reflect.Field;
import java.math.BigInteger;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.Base64;
import java.util.Map;
import java.util.Set;

/**
 * Runs pushy's validating APNs server on the files in the working folder. Prints its port, and then
 * a line for each push.
 *
 * <p>Arguments: the topic, the team's id, the key's id, a live device token, a dead one, and a
 * topic that the live device has too but no credential may use.
 */
public final class Server implements MockApnsServerListener {
  private static final byte DER_INTEGER = 0x02;
  private static final byte DER_SEQUENCE = 0x30;

  public static void main(String[] args) throws Exception {
    String topic = args[0], teamId = args[1], keyId = args[2], live = args[3], dead = args[4];
    String foreignTopic = args[5];
    var key = ApnsVerificationKey.loadFromPkcs8File(new File("public.pem"), teamId, keyId);
    var rules =
        new ValidatingPushNotificationHandlerFactory(
            Map.of(topic, Set.of(live, dead), foreignTopic, Set.of(live)),
            Map.of(dead, Instant.now()),
            Map.of(keyId, key),
            Map.of(key, Set.of(topic)));
    var server =
        new MockApnsServerBuilder()
            .setServerCredentials(new File("server.pem"), new File("server.key"), null)
            .setTrustedClientCertificateChain(new File("client.pem"))
            .setUseAlpn(true)
            .setHandlerFactory(session -> withSignatureInDer(rules.buildHandler(session)))
            .setListener(new Server())
            .build();
    System.out.println("port " + listenOnLoopback(server));
  }

  /**
   * ES256 has a signature's two numbers side by side, and pushy reads them only as DER. It is still
   * pushy that verifies them.
   */
  private static PushNotificationHandler withSignatureInDer(PushNotificationHandler handler) {
    return (headers, payload) -> {
      if (headers.contains("authorization")) {
        String token = headers.get("authorization").toString();
        int start = token.lastIndexOf('.') + 1;
        byte[] der = toDer(Base64.getUrlDecoder().decode(token.substring(start)));
        String signature = Base64.getUrlEncoder().withoutPadding().encodeToString(der);
        headers.set("authorization", token.substring(0, start) + signature);
      }
      handler.handlePushNotification(headers, payload);
    };
  }

  private static byte[] toDer(byte[] signature) {
    if (signature.length != 64) {
      throw new IllegalArgumentException("not an ES256 signature");
    }
    byte[] r = new BigInteger(1, signature, 0, 32).toByteArray();
    byte[] s = new BigInteger(1, signature, 32, 32).toByteArray();
    var der = ByteBuffer.allocate(6 + r.length + s.length);
    der.put(DER_SEQUENCE).put((byte) (der.capacity() - 2));
    der.put(DER_INTEGER).put((byte) r.length).put(r);
    return der.put(DER_INTEGER).put((byte) s.length).put(s).array();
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
