import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.springframework.amqp.AmqpRejectAndDontRequeueException;
import org.springframework.amqp.core.AnonymousQueue;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageListener;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.annotation.EnableRabbit;
import org.springframework.amqp.rabbit.annotation.Exchange;
import org.springframework.amqp.rabbit.annotation.QueueBinding;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.config.SimpleRabbitListenerContainerFactory;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.DirectMessageListenerContainer;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Configuration;
import org.springframework.messaging.handler.annotation.Header;

/**
 * Checks Spring AMQP, with its template on one node and its listeners on another. The interface is in
 * ../amqppython/checks.py.
 */
final class SpringChecks {
  private static final int PATIENCE_MILLIS = 80_000;
  private static final String RUN = "spring-" + UUID.randomUUID();

  private final CachingConnectionFactory far;
  private final RabbitTemplate template;
  private final RabbitAdmin admin;
  private final Listeners listeners;

  private SpringChecks(String nearUrl, String farUrl) {
    CachingConnectionFactory near = new CachingConnectionFactory(URI.create(nearUrl));
    near.setPublisherConfirmType(CachingConnectionFactory.ConfirmType.CORRELATED);
    near.setPublisherReturns(true);
    template = new RabbitTemplate(near);
    template.setReplyTimeout(PATIENCE_MILLIS);
    template.setMandatory(true);
    far = new CachingConnectionFactory(URI.create(farUrl));
    admin = new RabbitAdmin(far);

    SimpleRabbitListenerContainerFactory containers = new SimpleRabbitListenerContainerFactory();
    containers.setConnectionFactory(far);
    System.setProperty("run", RUN);
    AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
    context.registerBean(RabbitAdmin.class, () -> admin);
    context.registerBean("rabbitListenerContainerFactory", SimpleRabbitListenerContainerFactory.class, () -> containers);
    context.register(Listeners.class);
    context.refresh();
    listeners = context.getBean(Listeners.class);
  }

  public static void main(String[] args) throws Exception {
    Checks.exitIfThisThreadFails();
    SpringChecks checks = new SpringChecks(args[0], args[1]);
    Checks.run(Map.of(
        "listener", checks::listener, "send-and-receive", checks::sendAndReceive,
        "confirms-and-returns", checks::confirmsAndReturns, "retry-and-dead-letter", checks::retryAndDeadLetter,
        "transacted-listener", checks::transactedListener, "exclusive-standby", checks::exclusiveStandby,
        "admin", checks::administer), Arrays.copyOfRange(args, 2, args.length));
    Runtime.getRuntime().halt(0);
  }

  @Configuration(proxyBeanMethods = false)
  @EnableRabbit
  static class Listeners {
    final List<String> orders = new CopyOnWriteArrayList<>();

    @RabbitListener(bindings = @QueueBinding(
        value = @org.springframework.amqp.rabbit.annotation.Queue("${run}-orders"),
        exchange = @Exchange(name = "${run}", type = "topic"), key = "order.*"))
    void order(String item, @Header("amqp_receivedRoutingKey") String key) {
      orders.add(key + " " + item);
    }

    @RabbitListener(queuesToDeclare = @org.springframework.amqp.rabbit.annotation.Queue("${run}-questions"))
    String answer(String question, @Header("amqp_replyTo") String replyTo) {
      return question + (replyTo.startsWith("amq.rabbitmq.reply-to.") ? " directly" : " by queue");
    }
  }

  private String declare(Queue queue) {
    return admin.declareQueue(queue);
  }

  private static String text(Message message) {
    return new String(message.getBody(), StandardCharsets.UTF_8);
  }

  private static void listen(AbstractMessageListenerContainer container, String queue, MessageListener listener) {
    container.setQueueNames(queue);
    container.setMessageListener(listener);
    container.afterPropertiesSet();
    container.start();
  }

  private void listener() throws Exception {
    template.invoke(oneChannel -> {
      oneChannel.convertAndSend(RUN, "refund.paid", "stones");
      IntStream.range(0, 300).forEach(i -> oneChannel.convertAndSend(RUN, "order.paid", "" + i));
      return null;
    });
    Checks.await(() -> Checks.same("the count", listeners.orders.size(), 300));
    Checks.same("the orders", listeners.orders, IntStream.range(0, 300).mapToObj(i -> "order.paid " + i).toList());
  }

  /** The template uses direct reply-to only if it finds that the broker has it. */
  private void sendAndReceive() {
    RabbitTemplate temporary = new RabbitTemplate(template.getConnectionFactory());
    temporary.setUseTemporaryReplyQueues(true);
    temporary.setReplyTimeout(PATIENCE_MILLIS);
    for (int i = 0; i < 5; i++) {
      Checks.same("the reply", template.convertSendAndReceive(RUN + "-questions", "" + i), i + " directly");
      Checks.same("the reply", temporary.convertSendAndReceive(RUN + "-questions", "" + i), i + " by queue");
    }
  }

  private void confirmsAndReturns() throws Exception {
    String queue = declare(QueueBuilder.durable(RUN + "-short").maxLength(1)
        .overflow(QueueBuilder.Overflow.rejectPublish).build());
    Checks.same("the first", outcome("", queue), "ack");
    Checks.same("one too many", outcome("", queue), "nack");
    Checks.same("one without a route", outcome("", RUN + "-missing"), "ack NO_ROUTE");
    Checks.same("one without an exchange", outcome(RUN + "-missing", queue), "nack");
  }

  private String outcome(String exchange, String key) throws Exception {
    CorrelationData correlation = new CorrelationData();
    template.convertAndSend(exchange, key, "body", correlation);
    String answer = correlation.getFuture().get(PATIENCE_MILLIS, TimeUnit.MILLISECONDS).ack() ? "ack" : "nack";
    return correlation.getReturned() == null ? answer : answer + " " + correlation.getReturned().getReplyText();
  }

  private void retryAndDeadLetter() {
    String dead = declare(new Queue(RUN + "-dead"));
    String queue = declare(QueueBuilder.durable(RUN + "-work").quorum()
        .deadLetterExchange("").deadLetterRoutingKey(dead).build());
    listen(new DirectMessageListenerContainer(far), queue, message -> {
      throw Boolean.TRUE.equals(message.getMessageProperties().getRedelivered())
          ? new AmqpRejectAndDontRequeueException("the second try") : new IllegalStateException("the first try");
    });
    template.convertAndSend(queue, "poison");
    Map<String, ?> death = template.receive(dead, PATIENCE_MILLIS).getMessageProperties().getXDeathHeader().get(0);
    Checks.same("x-death", List.of(death.get("queue"), death.get("reason"), death.get("count")),
        List.of(queue, "rejected", 1L));
  }

  /** What a failing listener has sent is rolled back with its ack. */
  private void transactedListener() {
    String input = declare(new Queue(RUN + "-input"));
    String output = declare(new Queue(RUN + "-output"));
    RabbitTemplate transacted = new RabbitTemplate(far);
    transacted.setChannelTransacted(true);
    SimpleMessageListenerContainer container = new SimpleMessageListenerContainer(far);
    container.setChannelTransacted(true);
    listen(container, input, message -> {
      boolean again = Boolean.TRUE.equals(message.getMessageProperties().getRedelivered());
      transacted.convertAndSend(output, again ? "second try" : "first try");
      if (!again) {
        throw new IllegalStateException("the first try");
      }
    });
    template.convertAndSend(input, "job");
    Checks.same("the output", template.receiveAndConvert(output, PATIENCE_MILLIS), "second try");
  }

  /** A container that is refused keeps trying, if it understands the refusal. */
  private void exclusiveStandby() throws Exception {
    String queue = declare(new Queue(RUN + "-exclusive"));
    List<String> received = new CopyOnWriteArrayList<>();
    SimpleMessageListenerContainer active = new SimpleMessageListenerContainer(far);
    SimpleMessageListenerContainer standby = new SimpleMessageListenerContainer(template.getConnectionFactory());
    List<String> refusals = new CopyOnWriteArrayList<>();
    standby.setExclusiveConsumerExceptionLogger((logger, message, cause) -> refusals.add(message));
    standby.setRecoveryInterval(200);
    active.setExclusive(true);
    standby.setExclusive(true);
    listen(active, queue, message -> received.add("active " + text(message)));
    listen(standby, queue, message -> received.add("standby " + text(message)));
    Checks.await(() -> Checks.require(!refusals.isEmpty(), "the standby has not been refused"));
    template.convertAndSend(queue, "a");
    Checks.await(() -> Checks.same("received", received, List.of("active a")));
    active.stop();
    template.convertAndSend(queue, "b");
    Checks.await(() -> Checks.same("received", received, List.of("active a", "standby b")));
  }

  private void administer() throws Exception {
    String queue = declare(new AnonymousQueue());
    Checks.same("the send", outcome("", queue), "ack");
    Checks.await(() -> Checks.same("the count", admin.getQueueInfo(queue).getMessageCount(), 1L));
    Checks.same("purged", admin.purgeQueue(queue), 1);
    admin.deleteQueue(queue);
    Checks.same("a deleted queue", admin.getQueueInfo(queue), null);
  }
}
