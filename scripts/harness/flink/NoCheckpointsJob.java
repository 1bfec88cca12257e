import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;

/** Keeps up with its topics, but takes no checkpoints and so commits no offsets. */
final class NoCheckpointsJob extends HealthyJob {
    @Override
    public void configure(Configuration settings) {
        settings.removeConfig(CheckpointingOptions.CHECKPOINTING_INTERVAL);
    }
}
