/** Keeps up with its topics and completes its checkpoints. */
class HealthyJob implements Job {
    @Override
    public void define(Pipeline pipeline) {
        pipeline.inThreeVertices(value -> value);
    }
}
