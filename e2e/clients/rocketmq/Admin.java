import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.tools.command.MQAdminStartup;

/** Checks mqadmin's commands by what they print. */
final class Admin {
  static final Map<String, Scene.Play> CHECKS = Map.of(
      "mqadmin-cluster", Admin::cluster,
      "mqadmin-topics", Admin::topics,
      "mqadmin-messages", Admin::messages,
      "mqadmin-groups", Admin::groups,
      "mqadmin-delete-offsets", Admin::deleteOffsets,
      "mqadmin-reset", Admin::reset,
      "mqadmin-reset-online", Admin::resetOnline);

  private Admin() {}

  /** What a command printed, with each run of blanks made one. */
  private record Output(String command, String text) {
    /** Requires a match for each pattern, from the start of a line. */
    Output has(String... patterns) {
      for (String pattern : patterns) {
        find(pattern);
      }
      return this;
    }

    Matcher find(String pattern) {
      Matcher matcher = Pattern.compile("^ ?" + pattern, Pattern.MULTILINE).matcher(text);
      Checks.require(matcher.find(), command + " printed no line like /" + pattern + "/:\n" + text);
      return matcher;
    }

    void lacks(String word) {
      Checks.require(!text.contains(word), command + " printed " + word + ":\n" + text);
    }
  }

  /** Commands take turns, since they share standard output. */
  private static synchronized Output run(Scene s, String format, Object... values) throws Exception {
    if (System.getProperty(MixAll.ROCKETMQ_HOME_PROPERTY) == null) {
      Path conf = Files.createDirectories(Path.of(System.getProperty("user.home"), "conf"));
      Files.writeString(conf.resolve("logback_tools.xml"), "<configuration/>"); // 4.9 insists on one
      System.setProperty(MixAll.ROCKETMQ_HOME_PROPERTY, conf.getParent().toString());
    }
    String command = String.format(format, values);
    Main.PRINTED.reset();
    MQAdminStartup.main((command + " -n " + s.near).split(" "));
    return new Output(command, Main.PRINTED.toString().replaceAll("[ \t]+", " "));
  }

  private static void cluster(Scene s) throws Exception {
    String address = run(s, "clusterList").find("DefaultCluster \\S+ 0 (\\S+) V\\d\\S+ [\\d.]+\\(").group(1);
    run(s, "brokerStatus -b %s", address).has("brokerVersionDesc ?: V\\d", "putTps ?: [\\d.]+", "bootTimestamp ?: \\d{13}");
    run(s, "brokerStatus -c DefaultCluster").has(address + " brokerVersionDesc");
  }

  private static void topics(Scene s) throws Exception {
    run(s, "updateTopic -c DefaultCluster -t %s -r 2 -w 2", s.topic).has("create topic to \\S+ success");
    Checks.await(() -> run(s, "topicList").has(s.topic + "$"));
    run(s, "topicRoute -t %s", s.topic).has("\"perm\":6", "\"readQueueNums\":2", "\"writeQueueNums\":2");
    s.spread("m", 5, s.producer.fetchPublishMessageQueues(s.topic).subList(0, 2));
    Checks.await(() -> run(s, "topicStatus -t %s", s.topic).has("\\S+ 0 0 3 20\\d\\d-", "\\S+ 1 0 2 20\\d\\d-"));

    run(s, "updateTopic -c DefaultCluster -t %s -r 3 -w 3", s.topic).has("create topic to \\S+ success");
    Checks.await(() -> run(s, "topicRoute -t %s", s.topic).has("\"readQueueNums\":3"));
    run(s, "topicStatus -t %s", s.topic).has("\\S+ 0 0 3 ", "\\S+ 2 0 0");

    run(s, "updateTopic -c DefaultCluster -t %s-kept -r 1 -w 1", s.topic);
    run(s, "deleteTopic -c DefaultCluster -t %s", s.topic)
        .has("delete topic .* from cluster .* success", "delete topic .* from NameServer success");
    Checks.await(() -> run(s, "topicList").has(s.topic + "-kept$").lacks(s.topic + "\n"));
  }

  private static void messages(Scene s) throws Exception {
    MessageQueue queue = s.createTopic(2).get(1);
    String id = run(s, "sendMessage -t %s -p by-hand -k k1 -c t1 -b %s -i 1", s.topic, queue.getBrokerName())
        .find(queue.getBrokerName() + " 1 SEND_OK (\\w+)").group(1);
    Message second = s.message("second");
    second.setKeys("k2");
    SendResult sent = s.producer.send(second, queue);

    Checks.await(() -> run(s, "queryMsgByKey -t %s -k k1", s.topic).has(id + " 1 0$").lacks(sent.getMsgId()));
    requireBody("by-hand", run(s, "queryMsgByUniqueKey -t %s -i %s", s.topic, id)
        .has("Topic: " + s.topic, "Tags: \\[t1]", "Keys: \\[k1]", "Queue ID: 1$", "Queue Offset: 0$"));
    requireBody("second", run(s, "queryMsgByOffset -t %s -b %s -i 1 -o 1", s.topic, queue.getBrokerName())
        .has("Keys: \\[k2]", "Queue Offset: 1$"));

    s.read().await(2);
    Consuming.awaitCommitted(s, 2);
    String topicOption = isVersion5() ? " -t " + s.topic : "";
    requireBody("second", run(s, "queryMsgById -i %s%s", sent.getOffsetMsgId(), topicOption)
        .has("Topic: " + s.topic, "Queue Offset: 1$", ".*consumerGroup=" + s.group + ", trackType=CONSUMED,"));
  }

  private static boolean isVersion5() {
    return MQVersion.getVersionDesc(MQVersion.CURRENT_VERSION).startsWith("V5");
  }

  /** mqadmin leaves the body in a file, in a directory that cannot be set. */
  private static void requireBody(String body, Output output) throws Exception {
    Path file = Path.of(output.find("Message Body Path: (\\S+)").group(1));
    String saved = Files.readString(file);
    Files.delete(file);
    Checks.same("body", saved, body);
  }

  private static void groups(Scene s) throws Exception {
    List<MessageQueue> queues = s.createTopic(2);
    run(s, "updateSubGroup -c DefaultCluster -g %s -r 5", s.group).has("create subscription group to \\S+ success");
    String broker = s.admin.examineTopicRouteInfo(s.topic).getBrokerDatas().get(0).selectBrokerAddr();
    var known = s.admin.getAllSubscriptionGroup(broker, Scene.TIMEOUT_MILLIS).getSubscriptionGroupTable();
    Checks.same("retries of the group", known.get(s.group).getRetryMaxTimes(), 5);

    DefaultMQPushConsumer member = s.member(s.far);
    member.subscribe(s.topic, "*");
    new Inbox().listen(member).expect(s.spread("read", 6, queues));
    run(s, "consumerConnection -g %s", s.group).has(Pattern.quote(member.buildMQClientId()) + " \\S+:\\d+ JAVA V\\d",
        s.topic + " \\*", "ConsumeType: CONSUME_PASSIVELY", "MessageModel: CLUSTERING");
    Consuming.awaitCommitted(s, 6);
    run(s, "consumerProgress -g %s -s true", s.group).has(s.topic + " \\S+ 0 3 3 [\\d.]+ 0 ");
    member.shutdown();
    s.spread("unread", 3, queues);
    Checks.await(() -> run(s, "consumerProgress -g %s", s.group)
        .has(s.topic + " \\S+ 0 5 3 2 ", s.topic + " \\S+ 1 4 3 1 ", "(Consume )?Diff Total: 3$"));

    run(s, "deleteSubGroup -c DefaultCluster -g %s", s.group).has("delete subscription group .* success");
    known = s.admin.getAllSubscriptionGroup(broker, Scene.TIMEOUT_MILLIS).getSubscriptionGroupTable();
    Checks.require(!known.containsKey(s.group), "the deleted group is still listed");
  }

  private static void deleteOffsets(Scene s) throws Exception {
    List<String> bodies = s.spread("m", 4, s.createTopic(2));
    DefaultMQPushConsumer member = s.member(s.near);
    new Inbox().listen(member, s.topic).await(4);
    Consuming.awaitCommitted(s, 4);
    member.shutdown();
    run(s, "deleteSubGroup -c DefaultCluster -g %s -r true", s.group).has("delete subscription group .* success");
    Checks.require(!s.admin.queryTopicConsumeByWho(s.topic).getGroupList().contains(s.group), "the offsets remain");
    s.read().expect(bodies);
  }

  private record Halves(long between, List<String> late) {}

  private static Halves sendHalves(Scene s) throws Exception {
    List<MessageQueue> queues = s.createTopic(2);
    s.spread("early", 6, queues);
    Thread.sleep(20); // so that no message has the time between them
    long between = System.currentTimeMillis();
    Thread.sleep(20);
    return new Halves(between, s.spread("late", 4, queues));
  }

  private static void reset(Scene s) throws Exception {
    Halves halves = sendHalves(s);
    DefaultMQPushConsumer member = s.member(s.near);
    new Inbox().listen(member, s.topic).await(10);
    Consuming.awaitCommitted(s, 10);
    member.shutdown();
    run(s, "resetOffsetByTime -g %s -t %s -s %d", s.group, s.topic, halves.between()).has("\\S+ 0 3", "\\S+ 1 3");
    s.read().expect(halves.late());
  }

  private static void resetOnline(Scene s) throws Exception {
    Halves halves = sendHalves(s);
    DefaultMQPushConsumer member = s.member(s.far);
    Inbox inbox = new Inbox().listen(member, s.topic);
    inbox.await(10);
    Consuming.awaitCommitted(s, 10);
    run(s, "resetOffsetByTime -g %s -t %s -s %d", s.group, s.topic, halves.between()).has("\\S+ 0 3", "\\S+ 1 3");
    List<String> expected = new ArrayList<>(inbox.bodies().subList(0, 10));
    expected.addAll(halves.late());
    Checks.await(() -> {
      member.resume(); // a rebalance, for which 4.9 would wait up to 20 s after it has dropped the queues
      Checks.same("deliveries", inbox.all().size(), expected.size());
    });
    inbox.expect(expected);
  }
}
