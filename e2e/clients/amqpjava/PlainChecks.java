import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.Recoverable;
import com.rabbitmq.client.RecoveryListener;
import com.rabbitmq.client.Return;
import com.rabbitmq.client.RpcClient;
import com.rabbitmq.client.RpcClientParams;
import com.rabbitmq.client.ShutdownSignalException;
import java.io.IOException;
import java.math.BigDecimal;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Checks RabbitMQ's Java client. The interface is in ../amqppython/checks.py. */
final class PlainChecks {
  private static final int PATIENCE_MILLIS = 80_000;

  private final String farUrl;
  private final Channel near;
  private final Channel far;
  private final String queue = "java-" + UUID.randomUUID();

  private interface Check {
    void run(PlainChecks scene) throws Exception;
  }

  private PlainChecks(String nearUrl, String farUrl) throws Exception {
    this.farUrl = farUrl;
    near = factory(nearUrl).newConnection().createChannel();
    near.confirmSelect();
    far = factory(farUrl).newConnection().createChannel();
  }

  public static void main(String[] args) throws Exception {
    Checks.exitIfThisThreadFails();
    Map<String, Checks.Check> checks = new TreeMap<>();
    Map.<String, Check>of(
        "confirms", PlainChecks::confirms, "nacks-and-returns", PlainChecks::nacksAndReturns,
        "headers", PlainChecks::headers, "transactions", PlainChecks::transactions,
        "delivery-limit", PlainChecks::deliveryLimit, "rpc-client", PlainChecks::rpcClient,
        "cancel-while-flowing", PlainChecks::cancelWhileFlowing, "last-declared-queue", PlainChecks::lastDeclaredQueue,
        "automatic-recovery", PlainChecks::automaticRecovery, "errors", PlainChecks::errors)
        .forEach((name, check) -> checks.put(name, () -> check.run(new PlainChecks(args[0], args[1]))));
    Checks.run(checks, Arrays.copyOfRange(args, 2, args.length));
    Runtime.getRuntime().halt(0);
  }

  private static ConnectionFactory factory(String url) throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    factory.setUri(url);
    factory.setHandshakeTimeout(PATIENCE_MILLIS);
    factory.setChannelRpcTimeout(PATIENCE_MILLIS);
    return factory;
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  private static String text(byte[] bytes) {
    return new String(bytes, StandardCharsets.UTF_8);
  }

  private static <T> T next(BlockingQueue<T> events) throws InterruptedException {
    T event = events.poll(PATIENCE_MILLIS, TimeUnit.MILLISECONDS);
    Checks.require(event != null, "gave up waiting");
    return event;
  }

  private static BlockingQueue<Delivery> consume(Channel channel, String from) throws IOException {
    BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();
    channel.basicConsume(from, false, (tag, delivery) -> deliveries.add(delivery), tag -> {});
    return deliveries;
  }

  private void declare(Map<String, Object> arguments) throws IOException {
    near.queueDeclare(queue, true, false, false, arguments);
  }

  private void sendNumbers(int count) throws Exception {
    for (int i = 0; i < count; i++) {
      near.basicPublish("", queue, null, bytes("" + i));
    }
    near.waitForConfirmsOrDie(PATIENCE_MILLIS);
  }

  private void confirms() throws Exception {
    declare(Map.of("x-queue-type", "quorum"));
    sendNumbers(1000);
    Checks.same("the count", far.messageCount(queue), 1000L);
    far.basicQos(50);
    BlockingQueue<Delivery> deliveries = consume(far, queue);
    for (int i = 0; i < 1000; i++) {
      Delivery delivery = next(deliveries);
      Checks.same("the body", text(delivery.getBody()), "" + i);
      if (i % 25 == 24) {
        far.basicAck(delivery.getEnvelope().getDeliveryTag(), true);
      }
    }
    far.close();
    Checks.same("what is left", near.basicGet(queue, true), null);
  }

  private void nacksAndReturns() throws Exception {
    declare(Map.of("x-max-length", 1, "x-overflow", "reject-publish"));
    sendNumbers(1);
    near.basicPublish("", queue, null, bytes("too many"));
    Checks.same("the ack beyond the limit", near.waitForConfirms(PATIENCE_MILLIS), false);
    BlockingQueue<Return> returns = new LinkedBlockingQueue<>();
    near.addReturnListener(returns::add);
    near.basicPublish("amq.direct", queue, true, null, bytes("lost"));
    near.waitForConfirmsOrDie(PATIENCE_MILLIS);
    Checks.same("the return", returns.remove().getReplyCode(), AMQP.NO_ROUTE);
  }

  private void headers() throws Exception {
    Map<String, Object> sent = Map.of("byte", (byte) -1, "short", (short) -2, "int", -3, "long", -4L << 40,
        "float", 1.5f, "double", 2.25, "decimal", new BigDecimal("3.14"), "date", new Date(1_700_000_000_000L),
        "list", List.of(1, true), "table", Map.of("a", 1L));
    declare(null);
    near.basicPublish("", queue, new AMQP.BasicProperties.Builder().headers(sent).build(), null);
    Checks.same("the headers", next(consume(far, queue)).getProperties().getHeaders(), sent);
  }

  /** Each message moves from one queue to another in a transaction, and the first try is rolled back. */
  private void transactions() throws Exception {
    declare(null);
    sendNumbers(1);
    String output = near.queueDeclare().getQueue();
    far.txSelect();
    long tag = far.basicGet(queue, false).getEnvelope().getDeliveryTag();
    far.basicPublish("", output, null, bytes("first try"));
    far.basicAck(tag, false);
    far.txRollback();
    far.basicPublish("", output, null, bytes("second try"));
    far.basicAck(tag, false);
    far.txCommit();
    far.close();
    Checks.same("the output", text(near.basicGet(output, true).getBody()), "second try");
    Checks.same("the input", near.basicGet(queue, true), null);
  }

  private void deliveryLimit() throws Exception {
    String dead = near.queueDeclare().getQueue();
    declare(Map.of("x-queue-type", "quorum", "x-delivery-limit", 2,
        "x-dead-letter-exchange", "", "x-dead-letter-routing-key", dead));
    sendNumbers(1);
    BlockingQueue<Delivery> deliveries = consume(far, queue);
    for (int i = 0; i < 3; i++) {
      Delivery delivery = next(deliveries);
      Checks.same("redelivered", delivery.getEnvelope().isRedeliver(), i > 0);
      far.basicReject(delivery.getEnvelope().getDeliveryTag(), true);
    }
    Object reason = next(consume(near, dead)).getProperties().getHeaders().get("x-first-death-reason");
    Checks.same("the reason", String.valueOf(reason), "delivery_limit");
  }

  /** RpcClient uses direct reply-to. */
  private void rpcClient() throws Exception {
    declare(null);
    far.basicConsume(queue, true, (tag, request) -> far.basicPublish("", request.getProperties().getReplyTo(),
        new AMQP.BasicProperties.Builder().correlationId(request.getProperties().getCorrelationId()).build(),
        bytes("re: " + text(request.getBody()))), tag -> {});
    try (RpcClient client = new RpcClient(
        new RpcClientParams().channel(near).exchange("").routingKey(queue).timeout(PATIENCE_MILLIS))) {
      for (int i = 0; i < 20; i++) {
        Checks.same("the reply", text(client.primitiveCall(bytes("" + i))), "re: " + i);
      }
    }
  }

  /** This client fails on a delivery that comes before consume-ok or after cancel-ok. */
  private void cancelWhileFlowing() throws Exception {
    declare(null);
    sendNumbers(2000);
    far.basicQos(50);
    for (int i = 0; i < 20; i++) {
      BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();
      String tag = far.basicConsume(queue, false, (ignored, delivery) -> deliveries.add(delivery), ignored -> {});
      if (i % 2 == 0) {
        next(deliveries);
      }
      far.basicCancel(tag);
    }
    far.close();
    Checks.await(() -> Checks.same("the count", near.messageCount(queue), 2000L));
  }

  private void lastDeclaredQueue() throws Exception {
    String generated = far.queueDeclare().getQueue();
    far.queueBind("", "amq.direct", "");
    Checks.await(() -> { // RabbitMQ's other nodes learn of a binding later
      near.basicPublish("amq.direct", generated, null, bytes("found"));
      Checks.same("the body", text(far.basicGet("", true).getBody()), "found");
    });
  }

  /** After its socket breaks, the client declares its exclusive queue, binding and consumer again. */
  private void automaticRecovery() throws Exception {
    BlockingQueue<Socket> sockets = new LinkedBlockingQueue<>();
    ConnectionFactory factory = factory(farUrl);
    factory.setSocketConfigurator(sockets::add);
    factory.setNetworkRecoveryInterval(200);
    Connection connection = factory.newConnection();
    BlockingQueue<Recoverable> recoveries = new LinkedBlockingQueue<>();
    ((Recoverable) connection).addRecoveryListener(new RecoveryListener() {
      @Override
      public void handleRecoveryStarted(Recoverable ignored) {}

      @Override
      public void handleRecovery(Recoverable recovered) {
        recoveries.add(recovered);
      }
    });
    Channel channel = connection.createChannel();
    String generated = channel.queueDeclare().getQueue();
    channel.queueBind(generated, "amq.direct", queue);
    BlockingQueue<Delivery> deliveries = consume(channel, generated);
    next(sockets).close();
    next(recoveries);
    near.basicPublish("amq.direct", queue, null, bytes("after"));
    Checks.same("the body", text(next(deliveries).getBody()), "after");
  }

  private void errors() throws Exception {
    Exception refusal = Checks.refusal("a passive declare of a missing queue", () -> far.queueDeclarePassive(queue));
    AMQP.Channel.Close close = (AMQP.Channel.Close) ((ShutdownSignalException) refusal.getCause()).getReason();
    Checks.same("the code, class and method", List.of(close.getReplyCode(), close.getClassId(), close.getMethodId()),
        List.of(AMQP.NOT_FOUND, 50, 10));
    Channel reused = far.getConnection().createChannel(far.getChannelNumber());
    Checks.same("the consumers", reused.queueDeclare().getConsumerCount(), 0);
  }
}
