//! Names, sources, and starting and stopping.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cutdeck::metrics::{Reading, Registry, Snapshot, Value};
use cutdeck::{ErrorKind, MetricsSystem};

use crate::{SPARK, constant, names, options, system};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn names_fall_back_as_in_spark() {
    let (app, id) = (("spark.app.id", "app-1"), ("spark.executor.id", "7"));
    let namespace = |value| ("spark.metrics.namespace", value);
    for (instance, pairs, prefix) in [
        ("executor", vec![app, id], "app-1.7."),
        ("executor", vec![app, id, namespace("ns")], "ns.7."),
        ("executor", vec![app, id, namespace("")], "7."),
        (
            "executor",
            vec![id, ("spark.app.name", "etl"), namespace("${spark.app.name}-${x}")],
            "etl-${x}.7.",
        ),
        ("executor", vec![app], ""),
        ("executor", vec![id], ""),
        ("driver", vec![app], "app-1.driver."),
        ("master", vec![app, id], ""),
    ] {
        let system = MetricsSystem::new(instance, &options(&pairs)).unwrap();
        assert!(names(&system).contains(&format!("{prefix}process.cpuTime")), "{pairs:?}");
    }
}

#[test]
fn a_duplicate_is_ignored_and_a_source_can_go() {
    let (system, registry) = system(&[]);
    registry.counter("n").unwrap().add(2);
    registry.counter("n").unwrap().add(3);
    constant(&registry, "n", Value::Integer(9));
    assert_eq!(registry.timer("n").err().unwrap().kind(), ErrorKind::InvalidArgument);
    assert_eq!(registry.meter(&"n".repeat(5000)).err().unwrap().kind(), ErrorKind::LimitExceeded);
    assert!(!system.register_source("app", &Registry::new()).unwrap());
    assert_eq!(system.snapshot().readings(), [("app.n".to_owned(), Reading::Counter(5))]);

    assert!(system.remove_source("app") && !system.remove_source("app"));
    assert!(names(&system).is_empty());
}

#[test]
fn a_gauge_may_panic_or_use_its_own_registry() {
    let (system, registry) = system(&[]);
    let inner = registry.clone();
    registry.gauge("broken", || panic!("on purpose")).unwrap();
    registry.gauge("once", move || Some(Value::Boolean(inner.remove("once")))).unwrap();
    assert_eq!(names(&system), ["app.once"]);
    assert!(names(&system).is_empty());
}

#[test]
fn the_process_source_follows_the_process() {
    let system = MetricsSystem::new("worker", &options(&[])).unwrap();
    let read = |name: &str| match system.snapshot().get(&format!("process.{name}")) {
        Some(Reading::Gauge(Value::Integer(value))) => *value,
        other => panic!("{name}: {other:?}"),
    };
    let cpu_time = read("cpuTime");
    let _memory = std::hint::black_box(vec![1u8; 64 << 20]);
    let _files: Vec<_> = (0..100).map(|_| tempfile::tempfile().unwrap()).collect();
    assert!((64 << 20..=read("memory.virtual")).contains(&read("memory.resident")));
    assert!(read("memory.peakResident") >= 64 << 20 && read("threads") >= 1);
    assert!((100..read("descriptors.max")).contains(&read("descriptors.open")));
    assert!(read("cpuTime") > cpu_time);
}

#[test]
fn a_missing_file_gives_the_path_tried() {
    let options = options(&[("spark.metrics.conf", "absent.properties")]);
    let error = MetricsSystem::new("driver", &options).err().unwrap().to_string();
    let tried = std::env::current_dir().unwrap().join("absent.properties");
    assert!(error.contains(tried.to_str().unwrap()), "{error}");
}

#[test]
fn a_sink_that_has_no_class_here_is_named() {
    let csv = format!("{SPARK}.CsvSink");
    let (system, _) = system(&[("driver.sink.csv.class", &csv), ("*.sink.csv.period", "5")]);
    let warnings = system.start().unwrap();
    assert!(warnings.len() == 1 && warnings[0].contains("\"csv\" has no class"), "{warnings:?}");
}

#[test]
fn settings_that_would_do_nothing_are_named() {
    let slf4j = format!("{SPARK}.Slf4jSink");
    let (system, _) = system(&[("*.sink.log.class", &slf4j)]);
    let [silent]: [String; 1] = system.start().unwrap().try_into().unwrap();
    assert!(silent.contains("*.sink.log.class"), "{silent}");
    let typo = cutdeck::Options::new().set("spark.metrics.namspace", "x").unwrap_err().to_string();
    assert!(typo.contains("the nearest is spark.metrics.namespace"), "{typo}");
}

#[test]
fn a_source_that_calls_back_during_the_start_is_skipped() {
    let system = Arc::new(system(&[("*.source.own.class", "acme.Source")]).0);
    let inner = Arc::downgrade(&system);
    let stop = move |_: &_| inner.upgrade().unwrap().stop().map(|()| Registry::new());
    system.define_source("acme.Source", stop).unwrap();
    assert!(system.start().unwrap()[0].contains("cannot start, stop"));
    system.stop().unwrap();
}

#[test]
fn the_configuration_picks_a_hosts_classes_and_a_short_run_reports_at_the_stop() {
    let (system, _) = system(&[
        ("*.sink.own.class", "acme.Sink"),
        ("*.sink.own.tag", "blue"),
        ("*.sink.own.unit", "Days"),
        ("*.source.cache.class", "acme.Source"),
        ("*.source.cache.size", "big"),
    ]);
    let error = system.start().unwrap_err().to_string();
    assert!(error.contains("spark.metrics.conf.*.sink.own.class"), "{error}");

    let (sent, reports) = channel();
    let define = system.define_sink("acme.Sink", move |section| {
        let (sent, tag) = (sent.clone(), section.get("tag").unwrap().to_owned());
        Ok(Box::new(move |snapshot: &Snapshot| {
            sent.send((tag.clone(), snapshot.readings().to_vec())).unwrap();
            Ok(())
        }))
    });
    define.unwrap();
    let define = system.define_source("acme.Source", |section| {
        let registry = Registry::new();
        constant(&registry, "size", Value::Text(section.get("size").unwrap().into()));
        Ok(registry)
    });
    define.unwrap();
    assert!(system.start().unwrap().is_empty());
    assert_eq!(system.start().unwrap_err().kind(), ErrorKind::InvalidState);
    system.stop().unwrap();
    system.stop().unwrap();

    let reading = ("cache.size".to_owned(), Reading::Gauge(Value::Text("big".into())));
    assert_eq!(reports.iter().collect::<Vec<_>>(), [("blue".to_owned(), vec![reading])]);
    assert_eq!(system.report().unwrap_err().kind(), ErrorKind::InvalidState);
}

#[test]
fn a_stuck_sink_holds_up_neither_updates_nor_other_sinks() {
    let (system, registry) = system(&[]);
    system.start().unwrap();
    let (release, released) = channel::<()>();
    let (stuck, is_stuck) = channel();
    let second = Duration::from_secs(1);
    let wait = move |_: &Snapshot| {
        let _ = (stuck.send(()), released.recv());
        Ok(())
    };
    let added = Instant::now();
    system.add_sink("stuck", second, Box::new(wait)).unwrap();
    let (sent, counts) = channel();
    let pass_on = move |snapshot: &Snapshot| {
        let _ = sent.send(snapshot.get("app.n").cloned());
        Ok(())
    };
    system.add_sink("live", second, Box::new(pass_on)).unwrap();

    is_stuck.recv().unwrap();
    assert!(added.elapsed() >= second, "the first report comes after one period");
    registry.counter("n").unwrap().add(4);
    assert!(counts.iter().take(10).any(|count| count == Some(Reading::Counter(4))));
    drop(release);
}

#[test]
fn a_sink_that_panics_or_calls_back_gets_an_error() {
    let system = Arc::new(MetricsSystem::new("worker", &options(&[])).unwrap());
    system.start().unwrap();
    let (inner, kinds) = (Arc::downgrade(&system), Arc::new(Mutex::new(Vec::new())));
    let seen = kinds.clone();
    let call_back = move |_: &Snapshot| {
        let system = inner.upgrade().unwrap();
        seen.lock()
            .unwrap()
            .extend([system.report(), system.stop()].map(|r| r.unwrap_err().kind()));
        panic!("on purpose")
    };
    system.add_sink("odd", HOUR, Box::new(call_back)).unwrap();
    assert_eq!(system.report().unwrap_err().kind(), ErrorKind::Panic);
    system.stop().unwrap();
    assert_eq!(*kinds.lock().unwrap(), [ErrorKind::InvalidState; 4]);
    assert_eq!(system.snapshot().get("sinks.odd.failedReports"), Some(&Reading::Counter(2)));
}

#[cfg(not(feature = "net"))]
#[test]
fn a_build_without_servlets_refuses_their_settings() {
    let address = options(&[("spark.cutdeck.metrics.address", "0")]);
    assert_eq!(
        MetricsSystem::new("driver", &address).err().unwrap().kind(),
        ErrorKind::Unsupported
    );
    let (system, _) = system(&[("*.sink.p.class", &format!("{SPARK}.PrometheusServlet"))]);
    assert_eq!(system.start().unwrap_err().kind(), ErrorKind::Unsupported);
}
