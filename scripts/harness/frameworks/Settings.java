package shop;

import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * What a test says about the application that it starts.
 *
 * @param variant chooses among the set-ups that the application's class describes
 * @param broker Kafka's bootstrap servers, or the URL of a virtual host of RabbitMQ
 * @param inputs the topics or queues to read
 * @param deadLetters the topic for dead letters, where the framework has no default for it
 */
public record Settings(
        String framework, String variant, String broker, String group, List<String> inputs, String deadLetters) {
    public String input() {
        return inputs.get(0);
    }

    Map<String, Object> kafkaClient() {
        return new HashMap<>(Map.of("bootstrap.servers", broker));
    }

    IllegalArgumentException unknownVariant() {
        return new IllegalArgumentException(framework + " has no variant " + variant);
    }
}
