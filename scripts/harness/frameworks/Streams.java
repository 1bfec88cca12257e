package shop;

import java.time.Duration;
import java.util.Map;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.errors.DefaultProductionExceptionHandler;
import org.apache.kafka.streams.errors.ErrorHandlerContext;
import org.apache.kafka.streams.errors.LogAndContinueExceptionHandler;
import org.apache.kafka.streams.errors.LogAndContinueProcessingExceptionHandler;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers;

/** A Kafka Streams application. The variant says what comes between its input and the business logic. */
public class Streams {
    static AutoCloseable start(Settings settings, Orders orders) {
        var config = settings.kafkaClient();
        config.putAll(Map.of(
                "application.id", settings.group(),
                "state.dir", "state",
                "commit.interval.ms", 100,
                "dsl.store.suppliers.class", InMemoryDslStoreSuppliers.class,
                "default.key.serde", Serdes.StringSerde.class,
                "default.value.serde", Serdes.StringSerde.class,
                "errors.dead.letter.queue.topic.name", settings.deadLetters(),
                "deserialization.exception.handler", LogAndContinueExceptionHandler.class,
                "processing.exception.handler", LogAndContinueProcessingExceptionHandler.class,
                "production.exception.handler", ContinueAfterProductionError.class));
        config.put("consumer.heartbeat.interval.ms", 200);
        var builder = new StreamsBuilder();
        steps(builder, settings, orders).process(() -> new BusinessLogic(orders));
        var streams = new KafkaStreams(builder.build(), new StreamsConfig(config));
        streams.start();
        return () -> streams.close(
                CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP));
    }

    private static KStream<String, String> steps(StreamsBuilder builder, Settings settings, Orders orders) {
        Serde<String> values = Serdes.serdeFrom(new StringSerializer(), orders.deserializer());
        var input = builder.stream(settings.input(), Consumed.with(Serdes.String(), values));
        return switch (settings.variant()) {
            case "plain" -> input;
            case "repartition" -> input.selectKey((key, value) -> "customer-of-" + key).repartition();
            case "aggregate" -> input.groupByKey().reduce((all, next) -> next + ", " + all).toStream();
            case "join" -> input.join(
                    builder.<String, String>stream(settings.inputs().get(1)),
                    (order, payment) -> order + ", " + payment,
                    JoinWindows.ofTimeDifferenceWithNoGrace(Duration.ofHours(1)));
            // Until the fix, it writes records that are too large for the producer.
            case "oversize" -> input.mapValues(value -> orders.isFixed() ? value : value.repeat(500_000))
                    .repartition();
            default -> throw settings.unknownVariant();
        };
    }

    private static class BusinessLogic extends ContextualProcessor<String, String, Void, Void> {
        private final Orders orders;

        BusinessLogic(Orders orders) {
            this.orders = orders;
        }

        @Override
        public void process(Record<String, String> record) {
            String topic = context().recordMetadata().orElseThrow().topic();
            orders.process(topic, record.key(), record.value(), record.headers());
        }
    }

    /** The default handler writes the same dead letter, and then stops the application. */
    public static class ContinueAfterProductionError extends DefaultProductionExceptionHandler {
        @Override
        public Response handleError(
                ErrorHandlerContext context, ProducerRecord<byte[], byte[]> record, Exception error) {
            return Response.resume(super.handleError(context, record, error).deadLetterQueueRecords());
        }
    }
}
