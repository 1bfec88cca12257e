import java.time.Duration;
import java.util.*;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.Consumed;

/**
 * A member of a share group or a Streams group, which says "ready" once it has read COUNT records,
 * reads no more, and leaves its group when its input ends.
 *
 * <p>Arguments: share|streams ADDRESS GROUP TOPIC COUNT [GROUP-SETTING=VALUE]...
 */
public class Application {
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", arguments[1]));
        String group = arguments[2], topic = arguments[3];
        int count = Integer.parseInt(arguments[4]);
        List<String> settings = List.of(arguments).subList(5, arguments.length);
        try (AutoCloseable member = arguments[0].equals("share")
                ? share(config, group, topic, count, settings)
                : streams(config, group, topic, count)) {
            System.out.println("ready");
            System.in.readAllBytes();
        }
    }

    /** It rejects the records "bad", and leaves those that are "slow" unfinished. */
    static AutoCloseable share(
            Map<String, Object> config, String group, String topic, int count, List<String> settings)
            throws Exception {
        try (Admin admin = Admin.create(config)) {
            List<AlterConfigOp> changes = new ArrayList<>(List.of(set("share.auto.offset.reset=earliest")));
            settings.forEach(setting -> changes.add(set(setting)));
            admin.incrementalAlterConfigs(Map.of(new ConfigResource(ConfigResource.Type.GROUP, group), changes))
                    .all().get();
        }
        config.putAll(Map.of("group.id", group, "client.id", "worker", "share.acknowledgement.mode", "explicit"));
        var consumer = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
        for (int read = 0; read < count; consumer.commitSync()) {
            for (var record : consumer.poll(Duration.ofMillis(200))) {
                read++;
                consumer.acknowledge(record, switch (record.value()) {
                    case "bad" -> AcknowledgeType.REJECT;
                    case "slow" -> AcknowledgeType.RENEW;
                    default -> AcknowledgeType.ACCEPT;
                });
            }
        }
        return consumer;
    }

    static AlterConfigOp set(String setting) {
        String[] parts = setting.split("=", 2);
        return new AlterConfigOp(new ConfigEntry(parts[0], parts[1]), AlterConfigOp.OpType.SET);
    }

    static AutoCloseable streams(Map<String, Object> config, String group, String topic, int count)
            throws Exception {
        config.putAll(Map.of("application.id", group, "client.id", "worker", "group.protocol", "streams"));
        config.putAll(Map.of("commit.interval.ms", 100, "state.dir", "."));
        var builder = new StreamsBuilder();
        var done = new CompletableFuture<Void>();
        int[] read = {0};
        builder.stream(topic, Consumed.with(Serdes.String(), Serdes.String())).foreach((key, value) -> {
            if (++read[0] == count) {
                done.complete(null);
            }
        });
        var streams = new KafkaStreams(builder.build(), new StreamsConfig(config));
        streams.start();
        done.get();
        streams.pause();
        return () -> streams.close(
                org.apache.kafka.streams.CloseOptions.groupMembershipOperation(
                        org.apache.kafka.streams.CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
    }
}
