import java.io.IOException;
import java.util.concurrent.FutureTask;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.state.CheckpointStreamFactory;
import org.apache.flink.streaming.api.operators.OperatorSnapshotFutures;
import org.apache.flink.streaming.api.operators.StreamMap;

/** Keeps up with its topics, but every checkpoint after the first few fails. */
record CheckpointsFailingJob(int successes) implements Job {
    @Override
    public void configure(Configuration settings) {
        settings.setString(
                "execution.checkpointing.tolerable-failed-checkpoints",
                String.valueOf(Integer.MAX_VALUE));
    }

    @Override
    public void define(Pipeline pipeline) {
        pipeline.inThreeVertices(new FailingSnapshots(successes));
    }

    /** Fails in the asynchronous part of a snapshot: a failure before that restarts the job. */
    private static final class FailingSnapshots extends StreamMap<String, String> {
        private int successesLeft;

        FailingSnapshots(int successes) {
            super(value -> value);
            successesLeft = successes;
        }

        @Override
        public OperatorSnapshotFutures snapshotState(
                long id, long timestamp, CheckpointOptions options, CheckpointStreamFactory streams)
                throws Exception {
            OperatorSnapshotFutures snapshot = super.snapshotState(id, timestamp, options, streams);
            if (successesLeft > 0) {
                successesLeft--;
            } else {
                snapshot.setOperatorStateRawFuture(new FutureTask<>(() -> {
                    throw new IOException("The state store refused the upload");
                }));
            }
            return snapshot;
        }
    }
}
