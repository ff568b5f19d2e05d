//! Where the pushing sinks go beyond Spark's: odd names and values, deltas, and dead servers.

use std::collections::BTreeMap;
use std::net::{TcpListener, UdpSocket};

use cutdeck::metrics::{Reading, Registry, Value};
use cutdeck::{ErrorKind, MetricsSystem};

use crate::{SPARK, constant, options, system};

/// The options of a sink `s` that reports only when asked.
fn sink(class: &str, settings: &[(&str, &str)]) -> Vec<(String, String)> {
    let class = format!("{SPARK}.{class}");
    let all =
        [("class", class.as_str()), ("unit", "days")].into_iter().chain(settings.iter().copied());
    all.map(|(option, value)| (format!("*.sink.s.{option}"), value.to_owned())).collect()
}

fn borrowed(pairs: &[(String, String)]) -> Vec<(&str, &str)> {
    pairs.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

fn started(class: &str, settings: &[(&str, &str)]) -> (MetricsSystem, Registry) {
    let (system, registry) = system(&borrowed(&sink(class, settings)));
    assert!(system.start().unwrap().is_empty());
    (system, registry)
}

fn udp_server() -> (UdpSocket, String) {
    let server = UdpSocket::bind("127.0.0.1:0").unwrap();
    server.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    (server, port)
}

fn receive<const N: usize>(server: &UdpSocket) -> [String; N] {
    std::array::from_fn(|_| {
        let mut buffer = [0; 1024];
        let length = server.recv(&mut buffer).unwrap();
        String::from_utf8(buffer[..length].to_vec()).unwrap()
    })
}

#[test]
fn no_name_or_value_escapes_the_csv_directory_or_its_cell() {
    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join("made/on/start");
    let (system, registry) = started("CsvSink", &[("directory", directory.to_str().unwrap())]);
    system.register_source("/../..", &registry).unwrap();
    system.remove_source("app");
    let long = "é".repeat(200);
    let names =
        ["a.b", "a/b", "/../../up", "nul\0\nline", &format!("{long}1"), &format!("{long}2")];
    for (count, name) in names.into_iter().enumerate() {
        registry.counter(name).unwrap().add(count as i64);
    }
    constant(&registry, "text", Value::Text("=1,\"2\"\n3".into()));
    system.report().unwrap();
    system.stop().unwrap();

    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(&directory).unwrap().map(Result::unwrap) {
        let text = std::fs::read_to_string(entry.path()).unwrap();
        let cells: Vec<_> = text.lines().map(|line| line.split_once(',').unwrap().1).collect();
        files.insert(cells.join(" "), entry.file_name().into_string().unwrap());
    }
    assert_eq!(files.len(), 7, "{files:?}");
    assert!((0..6).all(|count| files.contains_key(&format!("count {count} {count}"))), "{files:?}");
    assert_eq!(files["count 0 0"], "......a.b.csv");
    let cell = r#""'=1,""2""\n3""#;
    assert_eq!(files[&format!("value {cell} {cell}")], "......text.csv");
}

#[test]
fn a_removed_metric_is_forgotten_and_the_others_keep_their_csv_files() {
    let directory = tempfile::tempdir().unwrap();
    let (system, registry) =
        started("CsvSink", &[("directory", directory.path().to_str().unwrap())]);
    let report_with = |name, count| {
        registry.counter(name).unwrap().add(count);
        system.report().unwrap();
    };
    report_with("a.b.c", 1);
    report_with("a/b.c", 2);
    registry.remove("a.b.c");
    report_with("a/b/c", 3);
    system.stop().unwrap();

    let text = std::fs::read_to_string(directory.path().join("app.a.b.c.csv")).unwrap();
    let counts: Vec<_> = text.lines().map(|line| line.split_once(',').unwrap().1).collect();
    assert_eq!(counts, ["count", "1", "1", "3", "3"]);
}

#[test]
fn a_link_in_the_csv_directory_is_not_followed() {
    let directory = tempfile::tempdir().unwrap();
    let (system, registry) =
        started("CsvSink", &[("directory", directory.path().to_str().unwrap())]);
    std::os::unix::fs::symlink("target", directory.path().join("app.a.csv")).unwrap();
    registry.counter("a").unwrap();
    registry.counter("b").unwrap();
    assert!(system.report().unwrap_err().to_string().contains("app.a.csv"));
    assert!(
        !directory.path().join("target").exists() && directory.path().join("app.b.csv").exists()
    );
}

#[test]
fn statsd_gets_what_adds_up_to_the_right_figures() {
    let (server, port) = udp_server();
    let (system, registry) =
        started("StatsdSink", &[("port", &port), ("prefix", "p"), ("regex", "^app.[^x]")]);
    let counter = registry.counter("n:1|c\n\tm").unwrap();
    registry.counter("x").unwrap();
    constant(&registry, "cold", Value::Float(-2.5));
    constant(&registry, "nan", Value::Float(f64::NAN));
    constant(&registry, "up", Value::Boolean(true));
    for change in [5, 0, -2] {
        counter.add(change);
        system.report().unwrap();
        let count = format!("p.app.n-1-c-m:{change}|c");
        assert_eq!(
            receive(&server),
            ["p.app.cold:0|g\np.app.cold:-2.50|g", "p.app.up:1|g", &count]
        );
    }
}

#[test]
fn graphite_lines_stay_whole_over_udp() {
    let (server, port) = udp_server();
    let (system, registry) =
        started("GraphiteSink", &[("host", "localhost"), ("port", &port), ("protocol", "UDP")]);
    registry.counter("a 9 9\r\nb;tag=1").unwrap().add(3);
    system.report().unwrap();
    let [line] = receive(&server);
    let time =
        line.strip_prefix("app.a-9-9-b-tag=1.count 3 ").and_then(|rest| rest.strip_suffix('\n'));
    assert!(time.is_some_and(|time| time.parse::<u64>().is_ok()), "{line:?}");
}

#[test]
fn reports_to_a_dead_server_are_counted_as_failed() {
    // Both sockets keep their port for the test, yet turn the sink away: one is connected to
    // itself, and the other is the client's end of a connection.
    let (udp, udp_port) = udp_server();
    udp.connect(udp.local_addr().unwrap()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let tcp = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let tcp_port = tcp.local_addr().unwrap().port().to_string();

    for (class, port) in [("StatsdSink", &udp_port), ("GraphiteSink", &tcp_port)] {
        let pairs = sink(class, &[("host", "127.0.0.1"), ("port", port)]);
        let system = MetricsSystem::new("worker", &options(&borrowed(&pairs))).unwrap();
        system.start().unwrap();
        let error = system.report().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Io && error.to_string().contains(port.as_str()),
            "{error}"
        );
        system.stop().unwrap();
        assert_eq!(system.snapshot().get("sinks.s.failedReports"), Some(&Reading::Counter(2)));
    }
}

#[test]
fn a_server_that_never_reads_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let (system, registry) = started("GraphiteSink", &[("host", "127.0.0.1"), ("port", &port)]);
    // More than the socket's buffers hold.
    for number in 0..600 {
        registry.timer(&format!("{number:4000}").replace(' ', "x")).unwrap();
    }
    assert!(system.report().unwrap_err().to_string().contains("timed out"));
    system.remove_source("app");
}
