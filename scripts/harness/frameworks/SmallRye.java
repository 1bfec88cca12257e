package shop;

import io.smallrye.config.PropertiesConfigSource;
import io.smallrye.config.SmallRyeConfigBuilder;
import io.smallrye.reactive.messaging.kafka.KafkaRecord;
import jakarta.enterprise.context.ApplicationScoped;
import jakarta.inject.Inject;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.common.serialization.Deserializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.eclipse.microprofile.config.inject.ConfigProperty;
import org.eclipse.microprofile.config.spi.ConfigProviderResolver;
import org.eclipse.microprofile.reactive.messaging.Incoming;
import org.jboss.weld.environment.se.Weld;

/**
 * SmallRye Reactive Messaging, as Quarkus has it. The variant is the failure strategy:
 * "dead-letter-queue", or "delayed-retry-topic", which first goes through TOPIC_retry_100 and
 * TOPIC_retry_200.
 */
public class SmallRye {
    /** The container makes the listener and the deserializer, so they look theirs up. */
    private static final Map<String, Orders> ORDERS = new ConcurrentHashMap<>();

    private static final String CHANNEL = "mp.messaging.incoming.orders.";

    /** A setting with the key into ORDERS. The retry topics are read by another group, so group.id will not do. */
    private static final String APPLICATION = "application";

    static synchronized AutoCloseable start(Settings settings, Orders orders) {
        ORDERS.put(settings.group(), orders);
        var source = new PropertiesConfigSource(channel(settings), "test", 100);
        var config = new SmallRyeConfigBuilder().withSources(source).build();
        // A class loader has one configuration, so each application needs its own loader.
        var thread = Thread.currentThread();
        var shared = thread.getContextClassLoader();
        var own = new ClassLoader(shared) {};
        ConfigProviderResolver.instance().registerConfig(config, own);
        thread.setContextClassLoader(own);
        try {
            return new Weld(settings.group()).addBeanClass(Listener.class).initialize();
        } finally {
            thread.setContextClassLoader(shared);
        }
    }

    private static Map<String, String> channel(Settings settings) {
        var channel = new HashMap<String, String>();
        channel.put("connector", "smallrye-kafka");
        channel.put("bootstrap.servers", settings.broker());
        channel.put("group.id", settings.group());
        channel.put("client.id", settings.group());
        channel.put(APPLICATION, settings.group());
        channel.put("topic", settings.input());
        channel.put("auto.offset.reset", "earliest");
        channel.put("poll-timeout", "100");
        channel.put("graceful-shutdown", "false");
        channel.put("key.deserializer", StringDeserializer.class.getName());
        channel.put("value.deserializer", OrderDeserializer.class.getName());
        channel.put("fail-on-deserialization-failure", "false");
        channel.put("failure-strategy", settings.variant());
        // The default is named after the channel, which all of these applications share.
        channel.put("dead-letter-queue.topic", settings.deadLetters());
        channel.put("dead-letter-queue.value.serializer", StringSerializer.class.getName());
        channel.put("delayed-retry-topic.topics", "%1$s_retry_100,%1$s_retry_200".formatted(settings.input()));
        var properties = new HashMap<String, String>();
        channel.forEach((name, value) -> properties.put(CHANNEL + name, value));
        return properties;
    }

    @ApplicationScoped
    public static class Listener {
        @Inject
        @ConfigProperty(name = CHANNEL + APPLICATION)
        String application;

        @Incoming("orders")
        public CompletionStage<Void> listen(KafkaRecord<String, String> record) {
            try {
                var orders = ORDERS.get(application);
                orders.process(record.getTopic(), record.getKey(), record.getPayload(), record.getHeaders());
                return record.ack();
            } catch (RuntimeException error) {
                // Of an exception that is thrown, the headers would have only SmallRye's two wrappers.
                return record.nack(error);
            }
        }
    }

    public static class OrderDeserializer implements Deserializer<String> {
        private Orders orders;

        @Override
        public void configure(Map<String, ?> config, boolean isKey) {
            orders = ORDERS.get(config.get(APPLICATION));
        }

        @Override
        public String deserialize(String topic, byte[] bytes) {
            return orders.deserializer().deserialize(topic, bytes);
        }
    }
}
