//! Times Ballista's sort shuffle on the runner's requests, on one thread.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use ballista_core::execution_plans::sort_shuffle::{
    SortShuffleConfig, SortShuffleWriterExec, get_index_path, stream_sort_shuffle_partition,
};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::ipc::{reader::StreamReader, writer::StreamWriter};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, Partitioning, expressions::Column};
use futures::TryStreamExt;

// As in Ballista's own executor.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const BATCH_ROWS: usize = 8192;

async fn shuffle(
    input: &[RecordBatch],
    settings: &HashMap<String, String>,
    mut keep: impl FnMut(&RecordBatch) -> Result<()>,
) -> Result<String> {
    let (key, partitions): (usize, usize) = (settings["key"].parse()?, settings["partitions"].parse()?);
    let (schema, directory) = (input[0].schema(), &settings["directory"]);
    let hash = Partitioning::Hash(vec![Arc::new(Column::new(schema.field(key).name(), key))], partitions);
    let source = DataSourceExec::from_data_source(MemorySourceConfig::try_new(&[input.to_vec()], schema, None)?);
    // With no limit it never spills, which is its fastest.
    let config = SortShuffleConfig::new(true, BATCH_ROWS).with_memory_limit_per_task_bytes(0);
    let context = Arc::new(TaskContext::default());

    let start = Instant::now();
    let writer = SortShuffleWriterExec::try_new("job".into(), 0, source, directory.clone(), hash, config)?;
    // The answer for one partition comes when all are written.
    writer.execute(0, context)?.try_collect::<Vec<_>>().await?;
    let write = start.elapsed().as_secs_f64();
    let job = Path::new(directory).join("job");
    let data = job.join("0/0/data.arrow");
    let (mut counts, mut sum) = (vec![0; partitions], 0u64);
    for (partition, count) in counts.iter_mut().enumerate() {
        let mut batches = stream_sort_shuffle_partition(&data, &get_index_path(&data), partition)?;
        while let Some(batch) = batches.try_next().await? {
            let keys = batch.column(key).as_primitive::<Int64Type>().values();
            sum = keys.iter().fold(sum, |sum, key| sum.wrapping_add(*key as u64));
            *count += batch.num_rows();
            keep(&batch)?;
        }
    }
    let (seconds, bytes) = (start.elapsed().as_secs_f64(), data.metadata()?.len());
    std::fs::remove_dir_all(job)?;
    let counts = counts.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
    Ok(format!("seconds={seconds}\twrite={write}\tbytes={bytes}\tsum={sum}\tcounts={counts}"))
}

fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (mut input, mut settings) = (Vec::new(), HashMap::new());
    for line in std::io::stdin().lines() {
        let line = line?;
        let pairs = line.split('\t').filter_map(|word| word.split_once('='));
        settings.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let reply = match line.split('\t').next() {
            Some("load") => {
                let file = File::open(&settings["table"])?;
                let reply = format!("input={}", file.metadata()?.len());
                input = StreamReader::try_new(BufReader::new(file), None)?.collect::<std::result::Result<_, _>>()?;
                reply
            }
            Some("check") => {
                let file = BufWriter::new(File::create(&settings["output"])?);
                let mut output = StreamWriter::try_new(file, input[0].schema_ref())?;
                let reply = runtime.block_on(shuffle(&input, &settings, |batch| Ok(output.write(batch)?)))?;
                output.finish()?;
                output.flush()?;
                reply
            }
            _ => runtime.block_on(shuffle(&input, &settings, |_| Ok(())))?,
        };
        println!("{reply}");
    }
    Ok(())
}
