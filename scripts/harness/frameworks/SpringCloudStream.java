package shop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.function.Consumer;
import org.springframework.boot.Banner;
import org.springframework.boot.WebApplicationType;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.messaging.Message;

/** A function on the Kafka binder, which tries a record three times and then publishes it to error.TOPIC.GROUP. */
@EnableAutoConfiguration
class SpringCloudStream {
    /** The headers that the binder adds to a message, and that the record does not have. */
    private static final String ADDED = "kafka_.*|scst_.*|id|timestamp|contentType|deliveryAttempt";

    static AutoCloseable start(Settings settings, Orders orders) {
        String binding = "spring.cloud.stream.bindings.listen-in-0.";
        return new SpringApplicationBuilder(SpringCloudStream.class)
                .web(WebApplicationType.NONE)
                .bannerMode(Banner.Mode.OFF)
                .initializers(context -> context.getBeanFactory().registerSingleton("orders", orders))
                .properties(
                        "spring.kafka.bootstrap-servers=" + settings.broker(),
                        "spring.cloud.stream.kafka.binder.brokers=" + settings.broker(),
                        "spring.cloud.function.definition=listen",
                        binding + "destination=" + settings.input(),
                        binding + "group=" + settings.group(),
                        binding + "consumer.back-off-initial-interval=1",
                        "spring.cloud.stream.kafka.bindings.listen-in-0.consumer.enable-dlq=true")
                .run();
    }

    @Bean
    Consumer<Message<String>> listen(Orders orders) {
        return message -> {
            var headers = message.getHeaders();
            byte[] key = headers.get(KafkaHeaders.RECEIVED_KEY, byte[].class);
            var own = headers.entrySet().stream().filter(it -> !it.getKey().matches(ADDED));
            orders.process(
                    headers.get(KafkaHeaders.RECEIVED_TOPIC, String.class),
                    key == null ? null : new String(key, UTF_8),
                    message.getPayload(),
                    own.map(it -> Orders.pair(it.getKey(), it.getValue())).toList());
        };
    }
}
