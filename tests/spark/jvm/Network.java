package cutdeck.test;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.apache.spark.network.TransportContext;
import org.apache.spark.network.client.TransportClientFactory;
import org.apache.spark.network.server.NoOpRpcHandler;
import org.apache.spark.network.server.TransportServer;
import org.apache.spark.network.shuffle.ExternalBlockHandler;
import org.apache.spark.network.shuffle.RemoteBlockPushResolver;
import org.apache.spark.network.shuffle.protocol.OpenBlocks;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;

/** Spark's own shuffle service and block client, on loopback. */
public final class Network {
  private static final String LOOPBACK = "127.0.0.1";
  private static final TransportConf CONF = new TransportConf("shuffle", new MapConfigProvider(Map.of()));

  private Network() {}

  /** The external shuffle service with push-merge, as YARN sets it up. */
  public static TransportServer startService() throws IOException {
    ExternalBlockHandler handler = new ExternalBlockHandler(CONF, null, new RemoteBlockPushResolver(CONF, null));
    return new TransportContext(CONF, handler).createServer(LOOPBACK, 0, List.of());
  }

  /** Asks an executor for a block, as a client that has no secret. */
  public static void openBlock(int port, String application, String executor, String block) throws Exception {
    try (TransportContext context = new TransportContext(CONF, new NoOpRpcHandler(), true);
        TransportClientFactory clients = context.createClientFactory()) {
      OpenBlocks request = new OpenBlocks(application, executor, new String[] {block});
      clients.createClient(LOOPBACK, port).sendRpcSync(request.toByteBuffer(), 120_000);
    }
  }
}
