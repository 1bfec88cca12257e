package shop;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.KafkaListenerContainerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.util.backoff.FixedBackOff;

/** A listener that tries a record twice, and then publishes it to TOPIC-dlt. */
@EnableKafka
class SpringKafka {
    static AutoCloseable start(Settings settings, Orders orders) {
        return Spring.start(settings, orders, Spring.KafkaClients.class, SpringKafka.class, Listener.class);
    }

    @Bean
    KafkaListenerContainerFactory<?> kafkaListenerContainerFactory(
            Settings settings, Orders orders, KafkaTemplate<Object, Object> template) {
        var listeners = Spring.kafkaListeners(settings, orders);
        var recoverer = new DeadLetterPublishingRecoverer(template);
        listeners.setCommonErrorHandler(new DefaultErrorHandler(recoverer, new FixedBackOff(0, 1)));
        return listeners;
    }

    record Listener(Orders orders) {
        @KafkaListener(topics = "#{settings.input()}")
        public void listen(ConsumerRecord<String, String> record) {
            orders.process(record);
        }
    }
}
