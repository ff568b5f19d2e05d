package cutdeck.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.network.TransportContext;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.ExecutorDiskUtils;
import org.apache.spark.network.shuffle.ExternalBlockHandler;
import org.apache.spark.network.shuffle.ExternalBlockStoreClient;
import org.apache.spark.network.shuffle.protocol.ExecutorShuffleInfo;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;

/** Spark's shuffle service in one JVM (the verb serve), and its client in another (load, check and run). */
public final class NettyHarness {
    private static final String HOST = "127.0.0.1";
    private static final int SUBDIRECTORIES = 64;
    /** The default of spark.reducer.maxSizeInFlight. Spark's reader makes requests of a fifth of it. */
    private static final int BYTES_IN_FLIGHT = 48 << 20;

    private final TransportConf conf = new TransportConf("shuffle", MapConfigProvider.EMPTY);
    private final ExternalBlockStoreClient client = new ExternalBlockStoreClient(conf, null, false, 60_000);
    private Request load;

    private String serve() throws IOException {
        TransportContext context = new TransportContext(conf, new ExternalBlockHandler(conf, null));
        return "port=" + context.createServer(HOST, 0, List.of()).getPort();
    }

    /** Links the map outputs in the directory to where Spark looks for them. */
    private String load(Request request) throws IOException, InterruptedException {
        load = request;
        String[] roots = {load.text("directory")};
        try (Stream<Path> found = Files.walk(Path.of(roots[0]))) {
            for (Path file : found.filter(Files::isRegularFile).toList()) {
                Path link = Path.of(ExecutorDiskUtils.getFilePath(roots, SUBDIRECTORIES, file.getFileName().toString()));
                Files.createDirectories(link.getParent());
                Files.createLink(link, file);
            }
        }
        client.init("bench");
        client.registerWithShuffleServer(HOST, load.number("port"), "0",
                new ExecutorShuffleInfo(roots, SUBDIRECTORIES, "org.apache.spark.shuffle.sort.SortShuffleManager"));
        return "";
    }

    private String run() throws InterruptedException {
        long start = System.nanoTime();
        int maps = load.number("maps");
        int partitions = load.number("partitions");
        int blockBytes = (int) (Long.parseLong(load.text("bytes")) / maps / partitions);
        int perRequest = BYTES_IN_FLIGHT / 5 / blockBytes + 1;
        Semaphore room = new Semaphore(BYTES_IN_FLIGHT / blockBytes);
        AtomicLong bytes = new AtomicLong();
        for (int partition = 0; partition < partitions; partition++) {
            CountDownLatch due = new CountDownLatch(maps);
            BlockFetchingListener listener = new BlockFetchingListener() {
                @Override
                public void onBlockFetchSuccess(String id, ManagedBuffer block) {
                    bytes.addAndGet(block.size());
                    room.release();
                    due.countDown();
                }

                @Override
                public void onBlockFetchFailure(String id, Throwable cause) {
                    fail(cause);
                }
            };
            String suffix = "_" + partition;
            for (int first = 0; first < maps; first += perRequest) {
                String[] ids = IntStream.range(first, Math.min(maps, first + perRequest))
                        .mapToObj(map -> "shuffle_0_" + map + suffix).toArray(String[]::new);
                room.acquire(ids.length);
                client.fetchBlocks(HOST, load.number("port"), "0", ids, listener, null);
            }
            due.await();
        }
        return "seconds=" + (System.nanoTime() - start) / 1e9 + "\tbytes=" + bytes;
    }

    private static void fail(Throwable cause) {
        cause.printStackTrace();
        System.exit(1);
    }

    public static void main(String[] arguments) {
        try (BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
            NettyHarness harness = new NettyHarness();
            for (String line; (line = requests.readLine()) != null; ) {
                Request request = Request.parse(line);
                System.out.println(
                        switch (request.verb()) {
                            case "serve" -> harness.serve();
                            case "load" -> harness.load(request);
                            default -> harness.run();
                        });
            }
        } catch (IOException | InterruptedException | RuntimeException cause) {
            fail(cause);
        }
        System.exit(0);
    }
}
