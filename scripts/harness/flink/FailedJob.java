import org.apache.flink.configuration.Configuration;

/** Ends as FAILED at the first record that contains "bad". */
final class FailedJob extends CrashingJob {
    @Override
    public void configure(Configuration settings) {
        settings.setString("restart-strategy.type", "none");
    }
}
