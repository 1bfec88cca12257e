import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.runtime.ConnectMetrics;
import org.apache.kafka.connect.runtime.SinkConnectorConfig;
import org.apache.kafka.connect.runtime.errors.DeadLetterQueueReporter;
import org.apache.kafka.connect.runtime.errors.ErrorHandlingMetrics;
import org.apache.kafka.connect.runtime.errors.ProcessingContext;
import org.apache.kafka.connect.runtime.errors.Stage;
import org.apache.kafka.connect.runtime.isolation.Plugins;
import org.apache.kafka.connect.runtime.standalone.StandaloneConfig;
import org.apache.kafka.connect.util.ConnectorTaskId;

/** Has Kafka Connect's own reporter write dead letters. Arguments: broker, queue, bad values. */
public class ConnectDeadLetters {
    public static void main(String[] arguments) throws Exception {
        String json = JsonConverter.class.getName();
        var worker = Map.of(
                "bootstrap.servers", arguments[0], "key.converter", json, "value.converter", json,
                "offset.storage.file.filename", "unused", "plugin.discovery", "service_load");
        var sink = new SinkConnectorConfig(new Plugins(worker), Map.of(
                "name", "warehouse", "connector.class", "Unused", "topics", "orders",
                "errors.deadletterqueue.topic.name", arguments[1],
                "errors.deadletterqueue.context.headers.enable", "true"));
        var task = new ConnectorTaskId("warehouse", 0);
        var metrics = new ConnectMetrics("worker", new StandaloneConfig(worker), Time.SYSTEM, "id");
        Map<String, Object> client = Map.of(
                "bootstrap.servers", arguments[0],
                "key.serializer", ByteArraySerializer.class,
                "value.serializer", ByteArraySerializer.class);
        try (var converter = new JsonConverter();
                var reporter = DeadLetterQueueReporter.createAndSetup(
                        client, task, sink, client, new ErrorHandlingMetrics(task, metrics))) {
            converter.configure(Map.of(), false);
            for (int index = 2; index < arguments.length; index++) {
                byte[] value = arguments[index].getBytes();
                try {
                    converter.toConnectData("orders", value);
                } catch (DataException error) {
                    var context = new ProcessingContext<>(
                            new ConsumerRecord<byte[], byte[]>("orders", 7, 1000 + index, null, value));
                    context.currentContext(Stage.VALUE_CONVERTER, JsonConverter.class);
                    context.error(error);
                    reporter.report(context).get();
                }
            }
        }
    }
}
