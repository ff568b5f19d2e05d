//! `cutdeck metrics-config`.

use std::process::Command;

const CLEAN: &str = r"# Every instance writes CSV files; see C:\users for the Windows copy.
*.sink.csv.class=org.apache.spark.metrics.sink.CsvSink
*.sink.csv.period=10
*.sink.csv.directory=/var/données
driver.sink.csv.period=1
master.sink.console.class=org.apache.spark.metrics.sink.ConsoleSink
";
const RESOLVED: &str = "sink.csv.class=org.apache.spark.metrics.sink.CsvSink
sink.csv.directory=/var/données
sink.csv.period=1
sink.servlet.class=org.apache.spark.metrics.sink.MetricsServlet
sink.servlet.path=/metrics/json
";

/// The exit status, standard output and standard error.
fn run(file: impl AsRef<[u8]>, instance: &str, more: &[&str]) -> (i32, String, String) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("m.properties"), file).unwrap();
    let mut command = Command::new(crate::CUTDECK);
    command.current_dir(&dir).args(["metrics-config", "m.properties", "--instance", instance]);
    let output = command.args(more).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn files_as_people_save_them_read_as_the_clean_one() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        CLEAN.to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\n \t"),
        CLEAN.replace('\n', "  \n\n"),
        CLEAN.replace('=', ": "),
        CLEAN.replace('=', " = "),
        CLEAN.replace('=', " "),
        CLEAN.replace("metrics.sink", "metrics.\\\n    sink"),
        CLEAN.replace('=', "=\\  \r\n  "),
        CLEAN.replace('é', r"\u00e9"),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace("driver.sink.csv.period=1\n", "") + "driver.sink.csv.period=1\\",
    ];
    let latin1_comment = [b"# caf\xe9\n", CLEAN.as_bytes()].concat();
    for file in texts.map(String::into_bytes).into_iter().chain([utf16, latin1_comment]) {
        let shown = String::from_utf8_lossy(&file).into_owned();
        assert_eq!(run(file, "driver", &[]), (0, RESOLVED.into(), String::new()), "{shown:?}");
    }
}

#[test]
fn an_instances_own_keys_win_over_any_layer_for_all() {
    let over = ["--conf", "spark.metrics.conf.*.sink.csv.period=7"];
    assert_eq!(run(CLEAN, "driver", &over).1, RESOLVED);
    assert_eq!(run(CLEAN, "my-engine", &over).1, RESOLVED.replace("period=1", "period=7"));
    let master = run("*.sink.servlet.path=/all", "master", &[]).1;
    assert!(master.ends_with("sink.servlet.path=/metrics/master/json\n"), "{master}");
}

#[test]
fn each_error_names_its_key_file_and_line() {
    let graphite = "*.sink.g.class=org.apache.spark.metrics.sink.GraphiteSink\n*.sink.g.host=127.0.0.1\n*.sink.g.port=9\n";
    for (line, cause) in [
        ("driver.sink.g.class=org.example.Nothing", "unknown sink class"),
        ("driver.sink.g.unit=fortnights", "is not one of seconds"),
        ("driver.sink.g.unit=MILLISECONDS", "less than one second"),
        ("driver.sink.g.period=10s", "whole number"),
        ("driver.sink.g.period=-1", "whole number"),
        ("driver.sink.g.period=0", "less than one second"),
        ("driver.sink.g.port=65536", "not a port"),
        ("driver.sink.g.host=", "needs a value"),
        ("driver.sink.g.host=localhost:2003", "not a host name"),
        ("driver.sink.g.protocol=smoke", "tcp, udp"),
        ("driver.sink.g.regex=(", "unclosed group"),
        ("driver.sink.servlet.sample=yes", "false, true"),
        ("driver.sink.servlet.path=metrics", "not a path"),
        (
            "driver.sink.two.class=org.apache.spark.metrics.sink.MetricsServlet",
            "both have the path",
        ),
        ("driver.sink.s.class=org.apache.spark.metrics.sink.GraphiteSink", "sink.s.host"),
    ] {
        let (status, _, errors) = run(format!("{graphite}{line}"), "driver", &[]);
        let place = format!("error: {} (m.properties, line 4): ", line.split('=').next().unwrap());
        assert!(status == 1 && errors.starts_with(&place) && errors.contains(cause), "{errors}");
    }
}

#[test]
fn what_is_skipped_is_a_warning() {
    for (line, cause) in [
        ("*.sink.jmx.class=org.apache.spark.metrics.sink.JmxSink", "needs a JVM"),
        ("*.source.jvm.class=org.apache.spark.metrics.source.JvmSource", "needs a JVM"),
        ("*.source.own.class=org.example.Nothing", "unknown source class"),
        ("*.sink.console.period=5", "the sink \"console\" has no class"),
        ("*.sink.csv.perod=5", "period, unit, directory"),
        ("*.sink.csv.period=20", "replaces the value on line 3"),
        ("*.sinks.csv.period=5", "INSTANCE.sink.NAME.OPTION"),
        ("Driver.sink.csv.period=5", "spelled \"driver\""),
    ] {
        let (status, _, warnings) = run(format!("{CLEAN}{line}"), "driver", &[]);
        let place =
            format!("warning: {} (m.properties, line 7): ", line.split('=').next().unwrap());
        assert!(
            status == 0 && warnings.starts_with(&place) && warnings.contains(cause),
            "{warnings}"
        );
    }
}

#[test]
fn a_hosts_class_passes_once_it_is_declared() {
    let file = "*.sink.own.class=acme.Sink\n*.sink.own.banner=two\\nlines";
    let (status, lines, errors) = run(file, "driver", &["--host-class", "acme.Sink"]);
    assert_eq!((status, errors.as_str()), (0, ""));
    assert!(
        lines.starts_with("sink.own.banner=two\\nlines\nsink.own.class=acme.Sink\n"),
        "{lines}"
    );
}

#[test]
fn a_file_that_cannot_be_read_as_written_is_refused() {
    for (file, cause) in [
        (b"\n*.sink.csv.directory=/caf\xe9".to_vec(), "m.properties, line 2: this is not UTF-8"),
        (br"*.sink.csv.directory=C:\users".to_vec(), r"m.properties, line 1: a \u escape"),
        (vec![b'\n'; 2 << 20], "larger than 1 MiB"),
    ] {
        let (status, lines, errors) = run(file, "driver", &[]);
        assert!(status == 1 && lines.is_empty() && errors.contains(cause), "{errors}");
    }
}
