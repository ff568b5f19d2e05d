package org.cutdeck;

import static org.cutdeck.MetricsSystemTest.update;
import static org.cutdeck.MetricsSystemTest.worker;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertTrue;

import com.codahale.metrics.Gauge;
import com.codahale.metrics.MetricRegistry;
import com.codahale.metrics.jmx.JmxReporter;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.rmi.server.RMIServerSocketFactory;
import java.time.Duration;
import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;
import javax.management.MBeanAttributeInfo;
import javax.management.MBeanServerConnection;
import javax.management.ObjectName;
import javax.management.remote.JMXConnector;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXConnectorServer;
import javax.management.remote.JMXConnectorServerFactory;
import javax.management.remote.JMXServiceURL;
import javax.management.remote.rmi.RMIConnectorServer;
import org.junit.After;
import org.junit.Before;
import org.junit.Test;

/** A JMX client, over loopback, reads our beans and those of the reporter behind Spark's JmxSink. */
public class JmxSinkTest {
  private static final String[] CONFIGURATION = {"*.sink.jmx.class", "org.apache.spark.metrics.sink.JmxSink"};
  private static final String[] COUNTERS = {"plain name", "a,b=c:d", "any*", "\"two\"\nlines"};

  private JMXConnectorServer server;
  private JMXConnector connector;
  private MBeanServerConnection client;

  @Before
  public void connect() throws Exception {
    System.setProperty("java.rmi.server.hostname", "127.0.0.1");
    RMIServerSocketFactory loopback = port -> new ServerSocket(port, 0, InetAddress.getByName("127.0.0.1"));
    server = JMXConnectorServerFactory.newJMXConnectorServer(
        new JMXServiceURL("rmi", "127.0.0.1", 0),
        Collections.singletonMap(RMIConnectorServer.RMI_SERVER_SOCKET_FACTORY_ATTRIBUTE, loopback),
        ManagementFactory.getPlatformMBeanServer());
    server.start();
    connector = JMXConnectorFactory.connect(server.getAddress());
    client = connector.getMBeanServerConnection();
  }

  @After
  public void disconnect() throws Exception {
    connector.close();
    server.stop();
  }

  @Test
  public void theBeansAreSparks() throws Exception {
    MetricRegistry theirs = new MetricRegistry();
    theirs.register("app.number", (Gauge<Double>) () -> 0.5);
    theirs.register("app.text", (Gauge<String>) () -> "hello");
    theirs.meter("app.meter").mark(3);
    theirs.histogram("app.histogram").update(7);
    theirs.timer("app.timer").update(Duration.ofMillis(4));
    for (String name : COUNTERS) {
      theirs.counter("app." + name).inc(2);
    }
    Map<String, Object> expected;
    try (JmxReporter reporter = JmxReporter.forRegistry(theirs).build()) {
      reporter.start();
      expected = attributes();
    }
    assertEquals(2 * 2 + 6 + 12 + 17 + COUNTERS.length, expected.size());

    try (MetricsSystem system = worker(CONFIGURATION); Registry ours = new Registry()) {
      ours.gauge("number", () -> 0.5);
      ours.gauge("text", () -> "hello");
      update(ours, Metric.Type.METER, "meter", 3);
      update(ours, Metric.Type.HISTOGRAM, "histogram", 7);
      update(ours, Metric.Type.TIMER, "timer", 4_000_000);
      for (String name : COUNTERS) {
        update(ours, Metric.Type.COUNTER, name, 2);
      }
      system.registerSource("app", ours);
      assertTrue(system.start().isEmpty());
      assertEquals(expected, attributes());
    }
    assertEquals(Collections.emptySet(), client.queryNames(new ObjectName("metrics:*"), null));
  }

  @Test
  public void aBeanFollowsItsMetricAndGoesWithItsSource() throws Exception {
    try (MetricsSystem system = worker(CONFIGURATION); Registry registry = new Registry()) {
      system.start();
      update(registry, Metric.Type.COUNTER, "n", 1);
      system.registerSource("app", registry);
      ObjectName bean = new ObjectName("metrics:name=app.n,type=counters");
      assertEquals(1L, client.getAttribute(bean, "Count"));
      update(registry, Metric.Type.COUNTER, "n", 1);
      Thread.sleep(150);
      assertEquals(2L, client.getAttribute(bean, "Count"));
      system.removeSource("app");
      assertEquals(Collections.emptyMap(), attributes());
    }
  }

  /** Every attribute of the source's beans. A rate depends on the clock, so only its class is kept. */
  private Map<String, Object> attributes() throws Exception {
    Map<String, Object> attributes = new TreeMap<>();
    for (ObjectName bean : client.queryNames(new ObjectName("metrics:*"), null)) {
      if (bean.getKeyProperty("name").contains("app.")) {
        for (MBeanAttributeInfo attribute : client.getMBeanInfo(bean).getAttributes()) {
          String name = attribute.getName();
          Object value = client.getAttribute(bean, name);
          attributes.put(bean.getCanonicalName() + " " + name, name.endsWith("Rate") ? value.getClass() : value);
        }
      }
    }
    return attributes;
  }
}
