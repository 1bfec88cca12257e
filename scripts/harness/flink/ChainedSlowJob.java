/** The slow operator shares the source's vertex, so there is no backpressure to see. */
record ChainedSlowJob(int sleepMillis) implements Job {
    @Override
    public void define(Pipeline pipeline) {
        pipeline.inOneVertex(SlowJob.sleeping(sleepMillis));
    }
}
