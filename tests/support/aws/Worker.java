import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.List;
import software.amazon.awssdk.http.Protocol;
import software.amazon.awssdk.http.nio.netty.NettyNioAsyncHttpClient;
import software.amazon.awssdk.services.cloudwatch.CloudWatchAsyncClient;
import software.amazon.awssdk.services.dynamodb.DynamoDbAsyncClient;
import software.amazon.awssdk.services.kinesis.KinesisAsyncClient;
import software.amazon.kinesis.common.*;
import software.amazon.kinesis.coordinator.Scheduler;
import software.amazon.kinesis.exceptions.KinesisClientLibException;
import software.amazon.kinesis.leases.LeaseManagementConfig;
import software.amazon.kinesis.lifecycle.events.*;
import software.amazon.kinesis.metrics.NullMetricsFactory;
import software.amazon.kinesis.processor.*;
import software.amazon.kinesis.retrieval.polling.PollingConfig;

/** A KCL 2 or 3 worker that prints each record and checkpoints each batch. */
public class Worker implements ShardRecordProcessor {
    /** The application, the stream, the worker's name, and "single" or "multi". */
    public static void main(String[] arguments) throws Exception {
        String stream = arguments[1];
        boolean isMulti = arguments[3].equals("multi");
        var endpoint = URI.create(System.getenv("AWS_ENDPOINT_URL"));
        var http = NettyNioAsyncHttpClient.builder().protocol(Protocol.HTTP1_1);
        var kinesis = KinesisAsyncClient.builder().endpointOverride(endpoint).httpClientBuilder(http).build();
        var tables = DynamoDbAsyncClient.builder().endpointOverride(endpoint).build();
        var metrics = CloudWatchAsyncClient.builder().endpointOverride(endpoint).build();
        var start = InitialPositionInStreamExtended.newInitialPosition(InitialPositionInStream.TRIM_HORIZON);
        StreamTracker tracker = new SingleStreamTracker(stream, start);
        if (isMulti) {
            String id = System.getenv("AWS_ACCESS_KEY_ID") + ":" + stream + ":1";
            tracker = new MultiStreamTracker() {
                public List<StreamConfig> streamConfigList() {
                    return List.of(new StreamConfig(StreamIdentifier.multiStreamInstance(id), start));
                }

                public FormerStreamsLeasesDeletionStrategy formerStreamsLeasesDeletionStrategy() {
                    return new FormerStreamsLeasesDeletionStrategy.NoLeaseDeletionStrategy();
                }
            };
        }
        var configs = new ConfigsBuilder(tracker, arguments[0], kinesis, tables, metrics, arguments[2], Worker::new);
        var leases = configs.leaseManagementConfig().failoverTimeMillis(3000).shardSyncIntervalMillis(1000);
        keepOffTheMetadataAddress(leases);
        var polling = isMulti ? new PollingConfig(kinesis) : new PollingConfig(stream, kinesis);
        new Scheduler(
                configs.checkpointConfig(),
                configs.coordinatorConfig().parentShardPollIntervalMillis(500).schedulerInitializationBackoffTimeMillis(200),
                leases,
                configs.lifecycleConfig(),
                configs.metricsConfig().metricsFactory(new NullMetricsFactory()),
                configs.processorConfig(),
                configs.retrievalConfig().retrievalSpecificConfig(polling))
            .run();
    }

    /** KCL 3 asks that address which CPU metric to use, unless it is to use none. KCL 2 has no such setting. */
    static void keepOffTheMetadataAddress(LeaseManagementConfig leases) throws Exception {
        if (System.getenv("KCL_MAJOR").equals("2")) {
            return;
        }
        Object assignment = leases.getClass().getMethod("workerUtilizationAwareAssignmentConfig").invoke(leases);
        assignment.getClass().getMethod("disableWorkerMetrics", boolean.class).invoke(assignment, true);
        leases.getClass().getMethod("leaseAssignmentIntervalMillis", Long.class).invoke(leases, 1000L);
    }

    public void processRecords(ProcessRecordsInput input) {
        input.records().forEach(record -> System.out.println(StandardCharsets.UTF_8.decode(record.data())));
        checkpoint(input.checkpointer());
    }

    public void shardEnded(ShardEndedInput input) {
        checkpoint(input.checkpointer());
    }

    public void initialize(InitializationInput input) {}

    public void leaseLost(LeaseLostInput input) {}

    public void shutdownRequested(ShutdownRequestedInput input) {}

    static void checkpoint(RecordProcessorCheckpointer checkpointer) {
        try {
            checkpointer.checkpoint();
        } catch (KinesisClientLibException error) {
            error.printStackTrace();
        }
    }
}
