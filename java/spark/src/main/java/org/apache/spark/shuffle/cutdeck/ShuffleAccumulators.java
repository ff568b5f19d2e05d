package org.apache.spark.shuffle.cutdeck;

import java.io.Serializable;
import java.util.Arrays;
import java.util.List;
import org.apache.spark.SparkContext;
import org.apache.spark.util.LongAccumulator;

/** What a shuffle's tasks tell the driver. Spark shows the named ones for each stage, in the UI and the event log. */
final class ShuffleAccumulators implements Serializable {
  private static final long serialVersionUID = 1;

  final LongAccumulator storedBytes;
  final LongAccumulator estimatedBytes;
  /** One for the whole application, which also counts in failed tasks. */
  final LongAccumulator loadFailures;

  ShuffleAccumulators(SparkContext context, LongAccumulator loadFailures) {
    this(Arrays.asList(context.longAccumulator("cutdeck: shuffle bytes stored"),
        context.longAccumulator("cutdeck: shuffle bytes that Spark would have stored (estimate)"), loadFailures));
  }

  ShuffleAccumulators(List<LongAccumulator> all) {
    storedBytes = all.get(0);
    estimatedBytes = all.get(1);
    loadFailures = all.get(2);
  }

  List<LongAccumulator> all() {
    return Arrays.asList(storedBytes, estimatedBytes, loadFailures);
  }
}
