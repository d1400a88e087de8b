import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;
import org.apache.rocketmq.tools.command.CommandUtil;

/** One check's own topic, group and clients. */
final class Scene {
  static final String CLUSTER = "DefaultCluster";
  /** Every check starts at once in a cold JVM, so the clients' usual 3 s would measure the machine. */
  static final int TIMEOUT_MILLIS = 20_000;

  private static final AtomicInteger INSTANCES = new AtomicInteger();

  interface Play {
    void run(Scene scene) throws Exception;
  }

  /** The cluster under test. Its name servers {@code far} give routes to other nodes than {@code near} do. */
  record Target(String near, String far, List<Long> levels, DefaultMQAdminExt admin, DefaultMQProducer producer) {
    static Target connect(String near, String far, List<Long> levels) throws Exception {
      DefaultMQAdminExt admin = configure(new DefaultMQAdminExt(TIMEOUT_MILLIS), near);
      admin.start();
      DefaultMQProducer producer = configure(new DefaultMQProducer("checks"), near);
      producer.start();
      // In a cold JVM, a first connection that many threads wait for can outlast the client's fixed 3 s.
      Checks.await(admin::examineBrokerClusterInfo);
      Checks.await(() -> producer.fetchPublishMessageQueues(CLUSTER));
      return new Target(near, far, levels, admin, producer);
    }
  }

  final String topic;
  final String group;
  final String near;
  final String far;
  final DefaultMQProducer producer;
  final DefaultMQAdminExt admin;
  private final List<Long> levels;
  private final Deque<Runnable> cleanUps = new ArrayDeque<>();

  private Scene(Target target, String name) {
    topic = name + "-" + ProcessHandle.current().pid();
    group = "group-" + topic;
    near = target.near();
    far = target.far();
    producer = target.producer();
    admin = target.admin();
    levels = target.levels();
  }

  static void play(Target target, String name, Play play) throws Exception {
    Scene scene = new Scene(target, name);
    try {
      play.run(scene);
    } finally {
      scene.cleanUps.forEach(Runnable::run);
    }
  }

  /** Gives a client its own connections, as if it were a process of its own. */
  static <C extends ClientConfig> C configure(C client, String nameServers) {
    client.setNamesrvAddr(nameServers);
    client.setInstanceName(ProcessHandle.current().pid() + "-" + INSTANCES.incrementAndGet());
    client.setMqClientApiTimeout(TIMEOUT_MILLIS);
    if (client instanceof DefaultMQProducer sender) {
      sender.setSendMsgTimeout(TIMEOUT_MILLIS);
    }
    return client;
  }

  void atEnd(Runnable cleanUp) {
    cleanUps.push(cleanUp);
  }

  long delayOfLevel(int level) {
    return levels.get(level - 1);
  }

  /** Makes the topic, and returns its queues as consumers see them. */
  List<MessageQueue> createTopic(int queues) throws Exception {
    for (String broker : CommandUtil.fetchMasterAddrByClusterName(admin, CLUSTER)) {
      admin.createAndUpdateTopicConfig(broker, new TopicConfig(topic, queues, queues, 6));
    }
    Checks.await(() -> producer.fetchPublishMessageQueues(topic));
    return producer.fetchPublishMessageQueues(topic).subList(0, queues);
  }

  <P extends DefaultMQProducer> P start(P sender, String nameServers) throws MQClientException {
    configure(sender, nameServers).start();
    atEnd(sender::shutdown);
    return sender;
  }

  /** Returns a member of the group that is yet to subscribe and start. */
  DefaultMQPushConsumer member(String nameServers) {
    return adopt(new DefaultMQPushConsumer(group), nameServers);
  }

  DefaultMQPushConsumer adopt(DefaultMQPushConsumer consumer, String nameServers) {
    configure(consumer, nameServers);
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.setConsumeThreadMin(4);
    consumer.setAwaitTerminationMillisWhenShutdown(TIMEOUT_MILLIS);
    atEnd(consumer::shutdown);
    return consumer;
  }

  /** Starts a member that takes every message of the topic. */
  Inbox read() throws MQClientException {
    return new Inbox().listen(member(far), topic);
  }

  /** Starts a group of its own on another topic. */
  Inbox read(String other) throws MQClientException {
    return new Inbox().listen(adopt(new DefaultMQPushConsumer(group + "-reader"), far), other);
  }

  Message message(String body) {
    return new Message(topic, body.getBytes(UTF_8));
  }

  SendResult send(Message message) throws Exception {
    SendResult result = producer.send(message);
    Checks.same("send status", result.getSendStatus(), SendStatus.SEND_OK);
    return result;
  }

  /** Sends numbered bodies to the queues in turn, and returns them. */
  List<String> spread(String prefix, int count, List<MessageQueue> queues) throws Exception {
    List<String> bodies = numbered(prefix, count);
    for (int i = 0; i < count; i++) {
      producer.send(message(bodies.get(i)), queues.get(i % queues.size()));
    }
    return bodies;
  }

  static List<String> numbered(String prefix, int count) {
    return IntStream.range(0, count).mapToObj(i -> String.format("%s-%03d", prefix, i)).toList();
  }
}
