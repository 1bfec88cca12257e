import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * {@code POST /jobs?kind=K&name=N&topic=T[,T2]&group=G} submits a job and answers its id.
 *
 * <p>Optional for every kind: {@code parallelism}, {@code checkpoint_ms}, {@code savepoint} (a
 * savepoint or checkpoint to restore), {@code savepoint_dir}, {@code source_name} and {@code
 * sink_topic}. Flink's REST API takes its default savepoint directory from the cluster, which has
 * none, and ignores the job's {@code savepoint_dir}.
 */
record ControlServer(MiniCluster cluster, String brokers, Path checkpoints) {
    void listen(int port) throws IOException {
        var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), port);
        HttpServer server = HttpServer.create(address, 128);
        server.createContext("/jobs", this::handle);
        server.start();
    }

    private void handle(HttpExchange exchange) throws IOException {
        if (!exchange.getRequestMethod().equals("POST")) {
            answer(exchange, 405, "Use POST.");
            return;
        }
        try {
            answer(exchange, 200, submit(Query.parse(exchange.getRequestURI().getRawQuery())));
        } catch (IllegalArgumentException error) {
            answer(exchange, 400, error.toString());
        } catch (Exception error) {
            error.printStackTrace();
            answer(exchange, 500, error.toString());
        }
    }

    private static void answer(HttpExchange exchange, int status, String text) throws IOException {
        byte[] body = text.getBytes(UTF_8);
        try (exchange) {
            exchange.sendResponseHeaders(status, body.length);
            exchange.getResponseBody().write(body);
        }
    }

    private String submit(Query query) throws Exception {
        Job job = job(query);
        Configuration settings = settings(query);
        job.configure(settings);
        var environment = new StreamExecutionEnvironment(settings);
        job.define(new Pipeline(environment, brokers, query));
        JobGraph graph = environment.getStreamGraph().getJobGraph();
        query.optional("savepoint")
                .map(SavepointRestoreSettings::forPath)
                .ifPresent(graph::setSavepointRestoreSettings);
        return cluster.submitJob(graph).get().getJobID().toString();
    }

    private static Job job(Query query) {
        String kind = query.required("kind");
        return switch (kind) {
            case "healthy" -> new HealthyJob();
            case "slow" -> new SlowJob(query.number("sleep_ms", 20));
            case "chained-slow" -> new ChainedSlowJob(query.number("sleep_ms", 20));
            case "crashing" -> new CrashingJob();
            case "failed" -> new FailedJob();
            case "checkpoints-failing" -> new CheckpointsFailingJob(query.number("after", 0));
            case "no-checkpoints" -> new NoCheckpointsJob();
            default -> throw new IllegalArgumentException("There is no kind of job named " + kind);
        };
    }

    private Configuration settings(Query query) {
        Configuration settings = new Configuration();
        settings.setString("pipeline.name", query.required("name"));
        settings.setString("parallelism.default", String.valueOf(query.number("parallelism", 1)));
        settings.setString(
                "execution.checkpointing.interval", query.number("checkpoint_ms", 500) + " ms");
        settings.setString("execution.checkpointing.dir", checkpoints.toUri().toString());
        settings.setString(
                "execution.checkpointing.externalized-checkpoint-retention",
                "RETAIN_ON_CANCELLATION");
        query.optional("savepoint_dir")
                .map(path -> path.contains(":") ? path : "file://" + path)
                .ifPresent(uri -> settings.setString("execution.checkpointing.savepoint-dir", uri));
        return settings;
    }
}
