package cutdeck.test;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.spark.FetchFailed;
import org.apache.spark.executor.ShuffleReadMetrics;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.SparkListenerTaskStart;

/** How tasks ended, from the events that Spark's UI is built on. */
public final class TaskLog extends SparkListener {
  private final List<Map<String, Object>> ended = new ArrayList<>();
  private final Set<Long> running = new HashSet<>();

  public synchronized int running() {
    return running.size();
  }

  /** The tasks that ended since the last call, as JSON. */
  public synchronized String drain() throws JsonProcessingException {
    String json = new ObjectMapper().writeValueAsString(ended);
    ended.clear();
    return json;
  }

  @Override
  public synchronized void onTaskStart(SparkListenerTaskStart start) {
    running.add(start.taskInfo().taskId());
  }

  @Override
  public synchronized void onTaskEnd(SparkListenerTaskEnd end) {
    running.remove(end.taskInfo().taskId());
    Map<String, Object> task = new HashMap<>();
    task.put("end", end.reason().getClass().getSimpleName().replace("$", ""));
    task.put("detail", end.reason().toString());
    task.put("isMap", end.taskType().equals("ShuffleMapTask"));
    task.put("executor", end.taskInfo().executorId());
    task.put("speculative", end.taskInfo().speculative());
    if (end.reason() instanceof FetchFailed) {
      FetchFailed failure = (FetchFailed) end.reason();
      task.put("block", List.of(failure.shuffleId(), failure.mapId(), failure.mapIndex(), failure.reduceId()));
      task.put("server", failure.bmAddress() == null ? null : failure.bmAddress().executorId());
    }
    if (end.taskMetrics() != null) {
      addFigures(task, end.taskMetrics());
    }
    ended.add(task);
  }

  private static void addFigures(Map<String, Object> task, TaskMetrics metrics) {
    ShuffleReadMetrics read = metrics.shuffleReadMetrics();
    task.put("recordsWritten", metrics.shuffleWriteMetrics().recordsWritten());
    task.put("bytesWritten", metrics.shuffleWriteMetrics().bytesWritten());
    task.put("writeTime", metrics.shuffleWriteMetrics().writeTime());
    task.put("memorySpilled", metrics.memoryBytesSpilled());
    task.put("diskSpilled", metrics.diskBytesSpilled());
    task.put("peakMemory", metrics.peakExecutionMemory());
    task.put("recordsRead", read.recordsRead());
    task.put("bytesRead", read.totalBytesRead());
    task.put("blocks", read.totalBlocksFetched());
    task.put("remoteBlocks", read.remoteBlocksFetched());
    task.put("localChunks", read.localMergedChunksFetched());
    task.put("remoteChunks", read.remoteMergedChunksFetched());
    task.put("mergeFallbacks", read.mergedFetchFallbackCount());
  }
}
