import org.apache.flink.configuration.Configuration;

/** One kind of job that the control server can submit. */
interface Job {
    /** Changes the settings that all kinds share. */
    default void configure(Configuration settings) {}

    void define(Pipeline pipeline);
}
