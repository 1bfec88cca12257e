import org.apache.flink.api.common.functions.MapFunction;

/** "enrich" sleeps for each record, which backpressures the source. */
record SlowJob(int sleepMillis) implements Job {
    @Override
    public void define(Pipeline pipeline) {
        pipeline.inThreeVertices(sleeping(sleepMillis));
    }

    static MapFunction<String, String> sleeping(int millis) {
        return value -> {
            Thread.sleep(millis);
            return value;
        };
    }
}
