import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.operators.StreamMap;
import org.apache.kafka.clients.consumer.OffsetResetStrategy;

/**
 * The operators of every job: a Kafka source, "enrich" and "store". Their uids are fixed, so one
 * kind of job can restore the state of another.
 */
record Pipeline(StreamExecutionEnvironment environment, String brokers, Query query) {
    void inThreeVertices(MapFunction<String, String> function) {
        inThreeVertices(new StreamMap<>(function));
    }

    void inThreeVertices(StreamMap<String, String> operator) {
        store(enrich(source().keyBy(value -> value, Types.STRING), operator).rebalance());
    }

    void inOneVertex(MapFunction<String, String> function) {
        store(enrich(source(), new StreamMap<>(function)));
    }

    private DataStream<String> source() {
        KafkaSource<String> source = KafkaSource.<String>builder()
                .setBootstrapServers(brokers)
                .setTopics(query.required("topic").split(","))
                .setGroupId(query.required("group"))
                .setStartingOffsets(
                        OffsetsInitializer.committedOffsets(OffsetResetStrategy.EARLIEST))
                .setValueOnlyDeserializer(new SimpleStringSchema())
                .build();
        // Without idleness, a partition that gets no records holds the watermark back.
        WatermarkStrategy<String> watermarks = WatermarkStrategy.forMonotonousTimestamps();
        String name = query.optional("source_name").orElse("orders");
        return environment.fromSource(source, watermarks, name).uid("source");
    }

    private static DataStream<String> enrich(
            DataStream<String> records, StreamMap<String, String> operator) {
        return records.transform("enrich", Types.STRING, operator).uid("enrich");
    }

    private void store(DataStream<String> records) {
        Sink<String> sink =
                query.optional("sink_topic").map(this::kafkaSink).orElseGet(DiscardingSink::new);
        records.sinkTo(sink).name("store").uid("store");
    }

    private Sink<String> kafkaSink(String topic) {
        return KafkaSink.<String>builder()
                .setBootstrapServers(brokers)
                .setRecordSerializer(KafkaRecordSerializationSchema.<String>builder()
                        .setTopic(topic)
                        .setValueSerializationSchema(new SimpleStringSchema())
                        .build())
                .build();
    }
}
