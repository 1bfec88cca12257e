package shop;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.annotation.EnableRabbit;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.config.RetryInterceptorBuilder;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.retry.MessageRecoverer;
import org.springframework.amqp.rabbit.retry.RejectAndDontRequeueRecoverer;
import org.springframework.amqp.rabbit.retry.RepublishMessageRecoverer;
import org.springframework.context.annotation.Bean;

/**
 * A RabbitMQ listener that tries a message twice. Then the variant "republish" sends it to the
 * queue error.ROUTING-KEY, and "reject" leaves it to the queue's dead-letter exchange.
 * "republish-with-trace" adds the stack trace, which is left out by default.
 */
@EnableRabbit
class SpringAmqp {
    static AutoCloseable start(Settings settings, Orders orders) {
        return Spring.start(settings, orders, SpringAmqp.class, Listener.class);
    }

    @Bean
    CachingConnectionFactory connections(Settings settings) {
        return new CachingConnectionFactory(URI.create(settings.broker()));
    }

    @Bean
    SimpleRabbitListenerContainerFactory rabbitListenerContainerFactory(
            Settings settings, CachingConnectionFactory connections) {
        MessageRecoverer recoverer = switch (settings.variant()) {
            case "republish" -> new RepublishMessageRecoverer(new RabbitTemplate(connections));
            case "republish-with-trace" ->
                new RepublishMessageRecoverer(new RabbitTemplate(connections)).includeStackTrace(true);
            case "reject" -> new RejectAndDontRequeueRecoverer();
            default -> throw settings.unknownVariant();
        };
        var retries = RetryInterceptorBuilder.stateless().maxRetries(1).backOffOptions(1, 1, 1);
        var listeners = new SimpleRabbitListenerContainerFactory();
        listeners.setConnectionFactory(connections);
        listeners.setAdviceChain(retries.recoverer(recoverer).build());
        listeners.setReceiveTimeout(100L);
        return listeners;
    }

    record Listener(Orders orders) {
        @RabbitListener(queues = "#{settings.input()}")
        public void listen(Message message) {
            var properties = message.getMessageProperties();
            var headers = properties.getHeaders().entrySet().stream();
            orders.process(
                    properties.getConsumerQueue(),
                    properties.getReceivedRoutingKey(),
                    new String(message.getBody(), UTF_8),
                    headers.map(it -> Orders.pair(it.getKey(), it.getValue())).toList());
        }
    }
}
