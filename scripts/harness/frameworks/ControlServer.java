package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;

/**
 * Runs applications for the tests. Its argument is the port.
 *
 * <pre>
 * PUT /NAME      starts one; the body is its {@link Settings}
 * POST /NAME     deploys another {@link Orders.Release}, which the body names
 * GET /NAME      lists its {@link Orders.Attempt}s
 * DELETE /NAME   stops it
 * </pre>
 */
public class ControlServer {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Map<String, Running> RUNNING = new ConcurrentHashMap<>();

    private record Running(Orders orders, AutoCloseable application) {}

    public static void main(String[] arguments) throws IOException {
        var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(arguments[0]));
        var server = HttpServer.create(address, 0);
        server.createContext("/", ControlServer::serve);
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
    }

    private static void serve(HttpExchange exchange) throws IOException {
        try {
            reply(exchange, 200, answer(exchange));
        } catch (Exception | LinkageError error) {
            error.printStackTrace();
            reply(exchange, 500, error.toString());
        }
    }

    private static Object answer(HttpExchange exchange) throws Exception {
        String name = exchange.getRequestURI().getPath().substring(1);
        var body = exchange.getRequestBody();
        switch (exchange.getRequestMethod()) {
            case "PUT" -> {
                var orders = new Orders();
                RUNNING.put(name, new Running(orders, start(JSON.readValue(body, Settings.class), orders)));
            }
            case "POST" -> RUNNING.get(name).orders().deploy(JSON.readValue(body, Orders.Release.class));
            case "DELETE" -> RUNNING.remove(name).application().close();
            default -> {
                return RUNNING.get(name).orders().attempts();
            }
        }
        return null;
    }

    private static AutoCloseable start(Settings settings, Orders orders) throws Exception {
        return switch (settings.framework()) {
            case "spring-kafka" -> SpringKafka.start(settings, orders);
            case "spring-retry-topics" -> SpringRetryTopics.start(settings, orders);
            case "spring-cloud-stream" -> SpringCloudStream.start(settings, orders);
            case "spring-amqp" -> SpringAmqp.start(settings, orders);
            case "smallrye" -> SmallRye.start(settings, orders);
            case "kafka-streams" -> Streams.start(settings, orders);
            case "share-group" -> ShareGroup.start(settings, orders);
            default -> throw new IllegalArgumentException("no framework is named " + settings.framework());
        };
    }

    private static void reply(HttpExchange exchange, int status, Object body) throws IOException {
        byte[] bytes = JSON.writeValueAsBytes(body);
        try (exchange) {
            exchange.sendResponseHeaders(status, bytes.length);
            exchange.getResponseBody().write(bytes);
        }
    }
}
