package cutdeck.bench;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.codahale.metrics.Counter;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;

/** Times increments of one shared Dropwizard counter, as bench/c/counter.c does for cutdeck. */
public final class CounterHarness {
    private CounterHarness() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = requests.readLine()) != null; ) {
            Request request = Request.parse(line);
            Counter counter = new Counter();
            Thread[] workers = new Thread[request.number("threads")];
            long start = System.nanoTime();
            for (int i = 0; i < workers.length; i++) {
                workers[i] = new Thread(() -> increment(counter, request.number("increments")));
                workers[i].start();
            }
            for (Thread worker : workers) {
                worker.join();
            }
            System.out.println("seconds=" + (System.nanoTime() - start) / 1e9 + "\tcount=" + counter.getCount());
        }
    }

    private static void increment(Counter counter, int times) {
        for (int i = 0; i < times; i++) {
            counter.inc();
        }
    }
}
