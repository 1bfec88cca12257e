package shop;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * A member of a share group, whose dead letters the broker writes. It releases an order whose
 * pricing failed, until the broker gives up on it, and rejects any other that fails. The variant
 * "copies" has the broker copy the record, and "references" leaves the default of headers only.
 */
class ShareGroup extends Thread {
    private final Settings settings;
    private final Orders orders;
    private volatile boolean isStopping;

    private ShareGroup(Settings settings, Orders orders) {
        this.settings = settings;
        this.orders = orders;
    }

    static AutoCloseable start(Settings settings, Orders orders) throws Exception {
        var changes = List.of(
                set("share.auto.offset.reset", "earliest"),
                set("errors.deadletterqueue.topic.name", settings.deadLetters()),
                set("errors.deadletterqueue.copy.record.enable", settings.variant().equals("copies")));
        try (var admin = Admin.create(settings.kafkaClient())) {
            var group = new ConfigResource(ConfigResource.Type.GROUP, settings.group());
            admin.incrementalAlterConfigs(Map.of(group, changes)).all().get();
        }
        var member = new ShareGroup(settings, orders);
        member.start();
        return () -> {
            member.isStopping = true;
            member.join();
        };
    }

    private static AlterConfigOp set(String name, Object value) {
        return new AlterConfigOp(new ConfigEntry(name, value.toString()), AlterConfigOp.OpType.SET);
    }

    @Override
    public void run() {
        var config = settings.kafkaClient();
        config.putAll(Map.of("group.id", settings.group(), "share.acknowledgement.mode", "explicit"));
        config.put("fetch.max.wait.ms", 100);
        try (var consumer = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(settings.inputs());
            while (!isStopping) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> consumer.acknowledge(record, outcome(record)));
                consumer.commitSync();
            }
        }
    }

    private AcknowledgeType outcome(ConsumerRecord<String, String> record) {
        try {
            orders.process(record);
            return AcknowledgeType.ACCEPT;
        } catch (Orders.PricingException error) {
            return AcknowledgeType.RELEASE;
        } catch (RuntimeException error) {
            return AcknowledgeType.REJECT;
        }
    }
}
