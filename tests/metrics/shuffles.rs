//! The `executor` and `shuffle` sources, against what a real shuffle did.

use std::path::Path;

use cutdeck::metrics::{Reading, Value};
use cutdeck::*;

use crate::{names, options};

fn number(system: &MetricsSystem, name: &str) -> i64 {
    match system.snapshot().get(name) {
        Some(Reading::Counter(number) | Reading::Gauge(Value::Integer(number))) => *number,
        Some(Reading::Histogram(values)) => values.max,
        other => panic!("{name}: {other:?}"),
    }
}

fn data_bytes(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| data_bytes(&entry.unwrap().path())).sum(),
        Err(_) if path.extension().is_some_and(|end| end == "data") => {
            path.metadata().unwrap().len()
        }
        Err(_) => 0,
    }
}

#[test]
fn the_sources_give_what_a_shuffle_did() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let options = options(&[
        ("spark.local.dir", dir.path().to_str().unwrap()),
        ("spark.cutdeck.memory.budget", "64m"),
    ]);
    let (manager, system) = (Manager::new(&options)?, MetricsSystem::new("driver", &options)?);
    assert!(!names(&system).iter().any(|name| name.starts_with("executor.")));
    manager.report_to(&system)?;
    assert_eq!(manager.report_to(&system).unwrap_err().kind(), ErrorKind::InvalidState);
    let number = |name| number(&system, name);

    // Every record goes to one of four partitions.
    let layout = Layout::Bytes { key: Width::Fixed(0), value: Width::Variable };
    let handle = manager.register_shuffle(0, 1, Dependency::new(4, layout))?;
    let data: Vec<u8> = (0..8000u32).map(|n| n.pow(2) as u8).collect();
    let offsets: Vec<_> = (0..=1000).map(|n| n * 8).collect();
    let values = Column::Variable { data: &data, offsets: &offsets };
    let batch = Batch { count: 1000, keys: Column::ABSENT, values };
    let mut writer = manager.get_writer(&handle, 0, 0, &TaskOptions::default())?;
    writer.write(batch, Some(&[2; 1000]))?;
    assert_eq!(number("shuffle.write.recordsTaken"), 1000, "a running task shows");
    assert_eq!(number("shuffle.memory.reserved"), writer.memory_reserved() as i64);
    writer.spill()?;
    writer.write(batch, Some(&[2; 1000]))?;
    manager.commit_map_status(writer.commit()?)?;
    let written = writer.figures();
    drop(writer);
    assert_eq!(number("shuffle.memory.taskPeak"), written[Figure::PeakMemory] as i64);
    let mut reader = manager.open_reader(&handle, 0..ALL_MAPS, 2..3, &TaskOptions::default())?;
    while let Next::Records(_) = reader.next_batch()? {}
    drop((reader, manager));

    let stored = data_bytes(dir.path()) as i64;
    for (name, expected) in [
        ("executor.shuffleBytesWritten", stored),
        ("executor.shuffleTotalBytesRead", stored),
        ("executor.shuffleLocalBytesRead", stored),
        ("executor.shuffleLocalBlocksFetched", 1),
        ("executor.shuffleRecordsWritten", 2000),
        ("executor.shuffleRecordsRead", 2000),
        ("executor.shuffleWriteTime", written[Figure::WriteNanos] as i64),
        ("executor.diskBytesSpilled", written[Figure::DiskBytesSpilled] as i64),
        ("shuffle.write.bytesBeforeEncoding", 16_000),
        ("shuffle.write.bytesAfterEncoding", stored),
        ("shuffle.write.largestPartitionBytes", stored),
        ("shuffle.write.skewPercent", 400),
        ("shuffle.read.bytesAfterDecoding", 16_000),
        ("shuffle.spill.spills", 1),
        ("shuffle.memory.budget", 64 << 20),
        ("shuffle.memory.reserved", 0),
    ] {
        assert_eq!(number(name), expected, "{name}");
    }
    for name in [
        "shuffle.write.commitTime",
        "shuffle.spill.time",
        "shuffle.read.time",
        "executor.memoryBytesSpilled",
    ] {
        assert!(number(name) > 0, "{name}");
    }
    Ok(())
}

#[test]
fn a_hosts_reports_arrive_in_sparks_units() -> Result<()> {
    let options = options(&[("spark.executor.metrics.fileSystemSchemes", "S3A, file")]);
    let system = MetricsSystem::new("executor", &options)?;
    let executor = system.executor();
    let task = TaskReport {
        run_nanos: 400_000,
        cpu_nanos: 300_000,
        input_records: 2,
        ..TaskReport::default()
    };
    (0..12).for_each(|_| executor.task_started());
    (0..10).for_each(|_| executor.task_ended(&task));
    executor.task_ended(&TaskReport { failed: true, ..task });
    executor.set_pool_size(2, 8);
    for scheme in ["s3a", "S3A", "hdfs"] {
        executor.file_system_used(
            scheme,
            &FileSystemReport { read_bytes: 50, ..FileSystemReport::default() },
        );
    }
    for (name, expected) in [
        ("runTime", 4),
        ("cpuTime", 3_000_000),
        ("recordsRead", 20),
        ("succeededTasks", 10),
        ("threadpool.startedTasks", 12),
        ("threadpool.completeTasks", 11),
        ("threadpool.activeTasks", 1),
        ("threadpool.currentPool_size", 2),
        ("threadpool.maxPool_size", 8),
        ("filesystem.s3a.read_bytes", 100),
        ("filesystem.file.read_bytes", 0),
    ] {
        assert_eq!(number(&system, &format!("executor.{name}")), expected, "{name}");
    }
    assert!(!names(&system).iter().any(|name| name.contains("hdfs")));
    Ok(())
}

#[test]
fn a_manager_takes_no_work_until_a_system_honours_its_metrics_options() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let local = ("spark.local.dir", dir.path().to_str().unwrap());
    let dependency = Dependency::new(1, Layout::Rows { fields: 1 });
    let handle = Manager::new(&options(&[local]))?.register_shuffle(0, 1, dependency.clone())?;
    for key in [
        "spark.metrics.namespace",
        "spark.metrics.conf.*.sink.csv.period",
        "spark.executor.metrics.fileSystemSchemes",
        #[cfg(feature = "net")]
        "spark.cutdeck.metrics.address",
    ] {
        let shared = options(&[local, (key, "5")]);
        let (manager, task) = (Manager::new(&shared)?, TaskOptions::default());
        manager.report_to(&MetricsSystem::new("driver", &options(&[(key, "6")]))?)?;
        let files = OutputFiles::new(dir.path().join("data"), dir.path().join("spill"));
        for refusal in [
            manager.register_shuffle(1, 1, dependency.clone()).err(),
            manager.get_writer(&handle, 0, 0, &task).err(),
            manager.open_output_writer(&dependency, files, &task).err(),
            manager.open_decoder(&dependency).err(),
        ] {
            let error = refusal.unwrap();
            assert!(
                error.kind() == ErrorKind::InvalidOption && error.to_string().contains(key),
                "{error}"
            );
        }
        manager.report_to(&MetricsSystem::new("driver", &shared)?)?;
        manager.register_shuffle(1, 1, dependency.clone())?;
    }
    Ok(())
}
