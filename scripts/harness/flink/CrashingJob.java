import org.apache.flink.configuration.Configuration;

/** "enrich" throws on a record that contains "bad", and the job restarts for ever. */
class CrashingJob implements Job {
    @Override
    public void configure(Configuration settings) {
        settings.setString("restart-strategy.type", "fixed-delay");
        settings.setString("restart-strategy.fixed-delay.delay", "1 s");
        settings.setString(
                "restart-strategy.fixed-delay.attempts", String.valueOf(Integer.MAX_VALUE));
    }

    @Override
    public void define(Pipeline pipeline) {
        pipeline.inThreeVertices(CrashingJob::enrich);
    }

    private static String enrich(String value) {
        if (value.contains("bad")) {
            throw new RuntimeException(
                    "Could not enrich the record",
                    new IllegalStateException("Unknown currency in " + value));
        }
        return value;
    }
}
