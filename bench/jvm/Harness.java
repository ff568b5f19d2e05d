package cutdeck.bench;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;

/** Times a shuffle system on the runner's requests, as bench/README.md describes them. */
public abstract class Harness {
    private Request load;
    private ExecutorService threads;

    protected abstract void open(Request load, Table table) throws Exception;

    protected abstract void register() throws Exception;

    /** Writes and commits one map's output, and returns its size. */
    protected abstract long map(int index) throws Exception;

    protected abstract void reduce(int partition, Tally tally) throws Exception;

    protected abstract void unregister() throws Exception;

    /** Lets go of everything from {@link #open}, the table included. */
    protected abstract void close() throws Exception;

    /** Answers requests until standard input ends, then exits the JVM. */
    protected final void serve() {
        try (BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
            for (String line; (line = requests.readLine()) != null; ) {
                Request request = Request.parse(line);
                System.out.println(
                        switch (request.verb()) {
                            case "load" -> load(request);
                            case "check" -> shuffle(true);
                            case "run" -> shuffle(false);
                            case "unload" -> unload();
                            default -> throw new IllegalArgumentException(line);
                        });
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private String load(Request request) throws Exception {
        load = request;
        threads = Executors.newFixedThreadPool(load.number("threads"));
        Table table = new Table(load);
        open(load, table);
        // Moves the table to the old generation now, and not during a timed run.
        System.gc();
        return "input=" + table.bytes();
    }

    private String unload() throws Exception {
        threads.shutdown();
        close();
        return "";
    }

    private String shuffle(boolean checking) throws Exception {
        Tally[] tallies = new Tally[load.number("partitions")];
        int repeat = load.number("repeat");
        long nanos = 0;
        long writing = 0;
        long bytes = 0;
        for (int round = 0; round < repeat; round++) {
            long start = System.nanoTime();
            register();
            bytes = runTasks(load.number("maps"), this::map);
            writing += System.nanoTime() - start;
            runTasks(
                    tallies.length,
                    partition -> {
                        tallies[partition] = new Tally(checking);
                        reduce(partition, tallies[partition]);
                        return 0;
                    });
            nanos += System.nanoTime() - start;
            unregister();
        }
        return String.join(
                "\t",
                "seconds=" + nanos / 1e9 / repeat,
                "write=" + writing / 1e9 / repeat,
                "bytes=" + bytes,
                "sum=" + Long.toUnsignedString(Arrays.stream(tallies).mapToLong(t -> t.sum).sum()),
                "descents=" + Arrays.stream(tallies).mapToLong(t -> t.descents).sum(),
                "counts=" + Arrays.stream(tallies).map(t -> "" + t.records).collect(joining(",")),
                "digests=" + Arrays.stream(tallies).map(t -> "" + t.digest).collect(joining(",")));
    }

    private interface Task {
        long run(int index) throws Exception;
    }

    private long runTasks(int count, Task task) throws Exception {
        // As in the C host, threads take the next task themselves, and nobody is woken for each.
        AtomicInteger next = new AtomicInteger();
        Callable<Long> worker =
                () -> {
                    long sum = 0;
                    for (int index; (index = next.getAndIncrement()) < count; ) {
                        sum += task.run(index);
                    }
                    return sum;
                };
        long total = 0;
        for (Future<Long> result : threads.invokeAll(Collections.nCopies(load.number("threads"), worker))) {
            total += result.get();
        }
        return total;
    }
}
