package shop;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.BackOff;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.config.KafkaListenerContainerFactory;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;

/**
 * A listener with non-blocking retries. A record passes through TOPIC-retry-100 and
 * TOPIC-retry-200 to TOPIC-dlt, which Spring's own handler reads and logs.
 */
@EnableKafka
class SpringRetryTopics {
    static AutoCloseable start(Settings settings, Orders orders) {
        return Spring.start(settings, orders, Spring.KafkaClients.class, SpringRetryTopics.class, Listener.class);
    }

    @Bean
    KafkaListenerContainerFactory<?> kafkaListenerContainerFactory(Settings settings, Orders orders) {
        return Spring.kafkaListeners(settings, orders);
    }

    @Bean
    ThreadPoolTaskScheduler scheduler() {
        return new ThreadPoolTaskScheduler();
    }

    record Listener(Orders orders) {
        @RetryableTopic(backOff = @BackOff(delay = 100, multiplier = 2))
        @KafkaListener(topics = "#{settings.input()}", groupId = "#{settings.group()}")
        public void listen(ConsumerRecord<String, String> record) {
            orders.process(record);
        }
    }
}
