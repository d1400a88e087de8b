import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.spring.annotation.ConsumeMode;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.apache.rocketmq.spring.core.RocketMQReplyListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.ApplicationContext;
import org.springframework.context.annotation.Configuration;
import org.springframework.context.annotation.Import;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/**
 * Checks a Spring Boot application that is given only the name servers' address and a producer group.
 * The line protocol is in ../rocketmqgo/main.go.
 */
@Configuration(proxyBeanMethods = false)
@EnableAutoConfiguration
@Import({
  Application.Orders.class, Application.Steps.class, Application.Payments.class, Application.Answers.class,
  Application.Ledger.class
})
class Application {
  private static final int TIMEOUT_MILLIS = 40_000;
  private static final String RUN = "spring-" + ProcessHandle.current().pid();

  public static void main(String[] args) throws Exception {
    Checks.exitIfThisThreadFails();
    System.setOut(System.err); // Spring logs there
    createTopics(args[1]);
    ApplicationContext context = SpringApplication.run(Application.class, "--run=" + RUN, "--logging.level.root=warn",
        "--rocketmq.name-server=" + args[1], "--rocketmq.producer.group=" + RUN,
        "--rocketmq.producer.send-message-timeout=" + TIMEOUT_MILLIS);
    RocketMQTemplate template = context.getBean(RocketMQTemplate.class);
    Checks.run(Map.of(
        "template-and-listener", () -> orders(template, context.getBean(Orders.class)),
        "orderly", () -> steps(template, context.getBean(Steps.class)),
        "transactions", () -> payments(template, context.getBean(Payments.class)),
        "send-and-receive", () -> questions(template)), Arrays.copyOfRange(args, 4, args.length));
    Runtime.getRuntime().halt(0);
  }

  /** A listener that starts before its topic exists looks again only after 30 s. */
  @SuppressWarnings("deprecation") // its successor is in mqadmin, which the starter lacks
  private static void createTopics(String nameServers) throws Exception {
    DefaultMQProducer producer = new DefaultMQProducer(RUN + "-setup");
    producer.setNamesrvAddr(nameServers);
    producer.setMqClientApiTimeout(TIMEOUT_MILLIS);
    producer.start();
    for (String topic : List.of("-orders", "-steps", "-payments", "-questions")) {
      Checks.await(() -> producer.createTopic("DefaultCluster", RUN + topic, 2, null));
      Checks.await(() -> producer.fetchPublishMessageQueues(RUN + topic));
    }
    producer.shutdown();
  }

  private static Order order(int count, String item) {
    Order order = new Order();
    order.count = count;
    order.item = item;
    return order;
  }

  private static void orders(RocketMQTemplate template, Orders orders) throws Exception {
    String paid = RUN + "-orders:paid";
    template.convertAndSend(paid, order(1, "apple"));
    template.syncSend(RUN + "-orders:unpaid", order(9, "stones"));
    template.sendOneWay(paid, order(2, "pears"));
    template.syncSend(paid, List.of(
        MessageBuilder.withPayload(order(3, "figs")).build(), MessageBuilder.withPayload(order(4, "plums")).build()));
    orders.await(4);
    long due = System.currentTimeMillis() + 3000;
    template.syncSendDeliverTimeMills(paid, order(5, "dates"), due);
    Checks.await(() -> Checks.require(orders.received.contains("5 dates"), "the timer has not arrived"));
    Checks.require(orders.lastAt >= due, "the timer was " + (due - orders.lastAt) + " ms early");
    Checks.same("orders", orders.await(5).stream().sorted().toList(),
        List.of("1 apple", "2 pears", "3 figs", "4 plums", "5 dates"));
  }

  private static void steps(RocketMQTemplate template, Steps steps) throws Exception {
    List<String> sent = IntStream.range(0, 30).mapToObj(i -> "step " + i).toList();
    sent.forEach(step -> template.syncSendOrderly(RUN + "-steps", step, "one key"));
    Checks.same("steps", steps.await(sent.size()), sent);
  }

  private static void payments(RocketMQTemplate template, Payments payments) throws Exception {
    for (String fate : List.of("ROLLBACK", "UNKNOWN ROLLBACK", "UNKNOWN COMMIT", "COMMIT")) {
      String[] atOnceAndWhenAsked = fate.split(" ");
      String whenAsked = atOnceAndWhenAsked.length > 1 ? atOnceAndWhenAsked[1] : "UNKNOWN";
      template.sendMessageInTransaction(RUN + "-payments",
          MessageBuilder.withPayload(fate).setHeader("whenAsked", whenAsked).build(),
          RocketMQLocalTransactionState.valueOf(atOnceAndWhenAsked[0]));
    }
    Checks.same("payments", payments.await(2).stream().sorted().toList(), List.of("COMMIT", "UNKNOWN COMMIT"));
  }

  private static void questions(RocketMQTemplate template) {
    for (int i = 0; i < 5; i++) {
      String reply = template.sendAndReceive(RUN + "-questions", "question " + i, String.class, TIMEOUT_MILLIS);
      Checks.same("reply", reply, "re: question " + i);
    }
  }

  /** A payload that travels as JSON. */
  public static final class Order {
    public String item;
    public int count;
  }

  abstract static class Collector {
    final List<String> received = new CopyOnWriteArrayList<>();

    List<String> await(int count) throws Exception {
      Checks.await(() -> Checks.require(received.size() >= count, "received only " + received));
      Checks.settle();
      return received;
    }
  }

  @RocketMQMessageListener(topic = "${run}-orders", consumerGroup = "${run}-orders", selectorExpression = "paid")
  static class Orders extends Collector implements RocketMQListener<Order> {
    volatile long lastAt;

    @Override
    public void onMessage(Order order) {
      lastAt = System.currentTimeMillis();
      received.add(order.count + " " + order.item);
    }
  }

  @RocketMQMessageListener(topic = "${run}-steps", consumerGroup = "${run}-steps", consumeMode = ConsumeMode.ORDERLY)
  static class Steps extends Collector implements RocketMQListener<String> {
    @Override
    public void onMessage(String step) {
      received.add(step);
    }
  }

  @RocketMQMessageListener(topic = "${run}-payments", consumerGroup = "${run}-payments")
  static class Payments extends Collector implements RocketMQListener<String> {
    @Override
    public void onMessage(String payment) {
      received.add(payment);
    }
  }

  @RocketMQMessageListener(topic = "${run}-questions", consumerGroup = "${run}-questions")
  static class Answers implements RocketMQReplyListener<String, String> {
    @Override
    public String onMessage(String question) {
      return "re: " + question;
    }
  }

  @RocketMQTransactionListener
  @SuppressWarnings("rawtypes") // the interface has them
  static class Ledger implements RocketMQLocalTransactionListener {
    @Override
    public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object outcome) {
      return (RocketMQLocalTransactionState) outcome;
    }

    @Override
    public RocketMQLocalTransactionState checkLocalTransaction(Message message) {
      return RocketMQLocalTransactionState.valueOf((String) message.getHeaders().get("whenAsked"));
    }
  }
}
