package shop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.ConnectException;
import java.net.SocketTimeoutException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.errors.SerializationException;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.serialization.Deserializer;

/**
 * The business logic of every application. An order is a word and a number, as in "rate 7", and
 * the word says how it fails until the fix is deployed.
 */
public class Orders {
    enum Release {
        BROKEN,
        /** Every order fails, with an error that no other release has. */
        WORSE,
        FIXED
    }

    /** One call of the business logic. Each header is a name and a value. */
    public record Attempt(String source, String key, String value, List<String[]> headers, boolean succeeded) {}

    static class PricingException extends RuntimeException {
        PricingException(Exception cause) {
            super("could not price the order", cause);
        }
    }

    private final List<Attempt> attempts = new CopyOnWriteArrayList<>();
    private volatile Release release = Release.BROKEN;

    void deploy(Release next) {
        release = next;
    }

    boolean isFixed() {
        return release == Release.FIXED;
    }

    List<Attempt> attempts() {
        return attempts;
    }

    /** Until the fix, it cannot read text that starts with "garbled". */
    Deserializer<String> deserializer() {
        return (topic, bytes) -> {
            String text = bytes == null ? null : new String(bytes, UTF_8);
            if (text != null && text.startsWith("garbled") && !isFixed()) {
                throw new SerializationException("unknown format of " + text);
            }
            return text;
        };
    }

    void process(ConsumerRecord<String, String> record) {
        process(record.topic(), record.key(), record.value(), record.headers());
    }

    void process(String topic, String key, String value, Headers headers) {
        List<String[]> pairs = new ArrayList<>();
        headers.forEach(header -> pairs.add(pair(header.key(), header.value())));
        process(topic, key, value, pairs);
    }

    void process(String source, String key, String value, List<String[]> headers) {
        RuntimeException failure = failureOf(String.valueOf(value));
        attempts.add(new Attempt(source, key, value, headers, failure == null));
        if (failure != null) {
            throw failure;
        }
    }

    static String[] pair(String name, Object value) {
        return new String[] {name, value instanceof byte[] bytes ? new String(bytes, UTF_8) : String.valueOf(value)};
    }

    private RuntimeException failureOf(String order) {
        return switch (release) {
            case FIXED -> null;
            case WORSE -> new UnsupportedOperationException("the ledger is closed");
            case BROKEN -> switch (order.split(" ")[0]) {
                case "rate" -> new IllegalStateException("no exchange " + order);
                case "silent" -> new NullPointerException();
                case "tax" -> new PricingException(new SocketTimeoutException("no answer about " + order));
                case "stock" -> new PricingException(new ConnectException("no connection for " + order));
                default -> null;
            };
        };
    }
}
