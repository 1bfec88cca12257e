package shop;

import java.util.Map;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.support.serializer.DelegatingByTypeSerializer;
import org.springframework.kafka.support.serializer.ErrorHandlingDeserializer;

/** What the Spring applications share. */
class Spring {
    /** Annotations can refer to the bean "settings". */
    static AutoCloseable start(Settings settings, Orders orders, Class<?>... components) {
        var context = new AnnotationConfigApplicationContext();
        context.getBeanFactory().registerSingleton("settings", settings);
        context.getBeanFactory().registerSingleton("orders", orders);
        context.register(components);
        context.refresh();
        return context;
    }

    static class KafkaClients {
        @Bean
        DefaultKafkaProducerFactory<Object, Object> producers(Settings settings) {
            // What could not be deserialized is published as bytes, and the rest as text.
            var serializer = new DelegatingByTypeSerializer(
                    Map.of(byte[].class, new ByteArraySerializer(), String.class, new StringSerializer()));
            return new DefaultKafkaProducerFactory<>(settings.kafkaClient(), serializer, serializer);
        }

        @Bean
        KafkaTemplate<Object, Object> kafkaTemplate(DefaultKafkaProducerFactory<Object, Object> producers) {
            return new KafkaTemplate<>(producers);
        }
    }

    static ConcurrentKafkaListenerContainerFactory<String, String> kafkaListeners(Settings settings, Orders orders) {
        var config = settings.kafkaClient();
        config.putAll(Map.of("group.id", settings.group(), "auto.offset.reset", "earliest"));
        config.put("fetch.max.wait.ms", 100);
        var listeners = new ConcurrentKafkaListenerContainerFactory<String, String>();
        listeners.setConsumerFactory(new DefaultKafkaConsumerFactory<String, String>(
                config,
                () -> new ErrorHandlingDeserializer<>(orders.deserializer()).keyDeserializer(true),
                () -> new ErrorHandlingDeserializer<>(orders.deserializer())));
        // A paused retry topic is resumed only between polls.
        listeners.getContainerProperties().setPollTimeout(100);
        return listeners;
    }
}
