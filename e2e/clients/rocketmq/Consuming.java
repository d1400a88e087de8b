import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.PullStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageQueue;

/** Checks each way to consume. It uses the deprecated calls that show what the others hide. */
@SuppressWarnings("deprecation")
final class Consuming {
  static final Map<String, Scene.Play> CHECKS = Map.of(
      "lite-pull", Consuming::litePull,
      "long-poll", Consuming::longPoll,
      "rebalance", Consuming::rebalance,
      "broadcast", Consuming::broadcast,
      "restart", Consuming::restart,
      "orderly", Consuming::orderly,
      "tag-filter", Consuming::tagFilter,
      "sql-filter", Consuming::sqlFilter,
      "bad-filter", Consuming::badFilter);

  /** Members rebalance by themselves 20 s after they last did. Anything well within that is the broker's doing. */
  private static final long NOTIFIED_WITHIN_MILLIS = 12_000;

  private Consuming() {}

  private static void litePull(Scene s) throws Exception {
    List<MessageQueue> queues = s.createTopic(2);
    List<String> bodies = s.spread("lite", 40, queues);
    DefaultLitePullConsumer member = liteConsumer(s);
    member.subscribe(s.topic, "*");
    member.start();
    Inbox inbox = poll(member, 40);
    inbox.expect(bodies);
    requireOrder(inbox);
    member.commitSync();
    member.shutdown();
    awaitCommitted(s, 40);

    DefaultLitePullConsumer seeker = liteConsumer(s);
    seeker.start();
    Checks.same("queues", Set.copyOf(seeker.fetchMessageQueues(s.topic)), Set.copyOf(queues));
    MessageQueue queue = queues.get(1);
    seeker.assign(List.of(queue));
    Checks.same("committed", seeker.committed(queue), 20L);
    Checks.same("offset at time 0", seeker.offsetForTimestamp(queue, 0L), 0L);
    Checks.await(() -> {
      seeker.seek(queue, 18); // a pull in flight can undo a seek
      Inbox sought = new Inbox();
      seeker.poll(3000).forEach(sought::take);
      Checks.same("bodies after a seek", sought.bodies(), List.of("lite-037", "lite-039"));
    });
  }

  private static DefaultLitePullConsumer liteConsumer(Scene s) {
    DefaultLitePullConsumer consumer = Scene.configure(new DefaultLitePullConsumer(s.group), s.far);
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.setAutoCommit(false);
    s.atEnd(consumer::shutdown);
    return consumer;
  }

  private static Inbox poll(DefaultLitePullConsumer consumer, int count) throws Exception {
    Inbox inbox = new Inbox();
    Checks.await(() -> {
      consumer.poll(200).forEach(inbox::take);
      Checks.require(inbox.all().size() >= count, "polled only " + inbox.bodies());
    });
    return inbox;
  }

  /** Waits until the group's offsets in the topic add up to that many. */
  static void awaitCommitted(Scene s, long total) throws Exception {
    Checks.await(() -> Checks.same("committed", s.admin.examineConsumeStats(s.group, s.topic).getOffsetTable()
        .values().stream().mapToLong(offsets -> offsets.getConsumerOffset()).sum(), total));
  }

  private static void longPoll(Scene s) throws Exception {
    MessageQueue queue = s.createTopic(1).get(0);
    DefaultMQPullConsumer puller = Scene.configure(new DefaultMQPullConsumer(s.group), s.far);
    puller.start();
    s.atEnd(puller::shutdown);
    puller.setBrokerSuspendMaxTimeMillis(2000);
    long start = System.currentTimeMillis();
    Checks.same("idle pull", puller.pullBlockIfNotFound(queue, "*", 0, 8).getPullStatus(), PullStatus.NO_NEW_MSG);
    Checks.require(System.currentTimeMillis() - start >= 2000, "an idle pull was not held");

    puller.setBrokerSuspendMaxTimeMillis(25_000);
    Thread sender = new Thread(() -> {
      try {
        Checks.settle();
        s.send(s.message("wake"));
      } catch (Exception failure) {
        throw new IllegalStateException(failure);
      }
    });
    sender.start();
    PullResult woken = puller.pullBlockIfNotFound(queue, "*", 0, 8);
    Checks.same("held pull", woken.getPullStatus(), PullStatus.FOUND);
    long lag = System.currentTimeMillis() - woken.getMsgFoundList().get(0).getStoreTimestamp();
    Checks.require(lag < 4000, "a held pull was answered " + lag + " ms after the message came");
    Checks.same("next offset", woken.getNextBeginOffset(), 1L);
    Checks.same("pull beyond the end", puller.pull(queue, "*", 99, 8).getPullStatus(), PullStatus.OFFSET_ILLEGAL);
  }

  private static void rebalance(Scene s) throws Exception {
    List<MessageQueue> queues = s.createTopic(4);
    DefaultMQPushConsumer first = s.member(s.near);
    DefaultMQPushConsumer second = s.member(s.far);
    Inbox firsts = new Inbox().listen(first, s.topic);
    awaitShare(s, first, 4);
    long joined = System.currentTimeMillis();
    Inbox seconds = new Inbox().listen(second, s.topic);
    awaitShare(s, first, 2);
    awaitShare(s, second, 2);
    requireNotified(joined);

    List<String> bodies = s.spread("shared", 40, queues);
    firsts.await(20);
    seconds.await(20);
    Checks.same("bodies", Stream.concat(firsts.bodies().stream(), seconds.bodies().stream()).sorted().toList(), bodies);

    second.shutdown();
    long left = System.currentTimeMillis();
    awaitShare(s, first, 4);
    requireNotified(left);
    List<String> expected = new ArrayList<>(firsts.bodies());
    expected.addAll(s.spread("alone", 20, queues));
    firsts.expect(expected);
  }

  private static void requireNotified(long since) {
    long took = System.currentTimeMillis() - since;
    Checks.require(took < NOTIFIED_WITHIN_MILLIS, "the rebalance took " + took + " ms");
  }

  private static void awaitShare(Scene s, DefaultMQPushConsumer member, long share) throws Exception {
    var held = member.getDefaultMQPushConsumerImpl().getRebalanceImpl().getProcessQueueTable().keySet();
    Checks.await(() -> Checks.same("queues held", held.stream().filter(q -> q.getTopic().equals(s.topic)).count(), share));
  }

  private static void broadcast(Scene s) throws Exception {
    List<MessageQueue> queues = s.createTopic(3);
    List<Inbox> inboxes = new ArrayList<>();
    for (String nameServers : List.of(s.near, s.far)) {
      DefaultMQPushConsumer member = s.member(nameServers);
      // The enum is in a different package in each version.
      member.setMessageModel(Enum.valueOf(member.getMessageModel().getDeclaringClass(), "BROADCASTING"));
      inboxes.add(new Inbox().listen(member, s.topic));
    }
    List<String> bodies = s.spread("all", 30, queues);
    for (Inbox inbox : inboxes) {
      inbox.expect(bodies);
    }
  }

  private static void restart(Scene s) throws Exception {
    List<MessageQueue> queues = s.createTopic(3);
    DefaultMQPushConsumer before = s.member(s.near);
    new Inbox().listen(before, s.topic).expect(s.spread("before", 30, queues));
    before.shutdown();
    List<String> missed = s.spread("after", 30, queues);
    s.read().expect(missed);
  }

  /** A second member takes over half the queues midway, and every tenth message fails once. */
  private static void orderly(Scene s) throws Exception {
    List<MessageQueue> queues = s.createTopic(4);
    Inbox done = new Inbox();
    Inbox attempts = new Inbox(d -> (d.message().getQueueOffset() % 10 != 5 || d.retries() > 0) && done.take(d.message()));
    DefaultMQPushConsumer first = s.member(s.near);
    attempts.listenInOrder(first, s.topic);
    List<String> bodies = new ArrayList<>(s.spread("a", 80, queues));
    done.await(80);
    DefaultMQPushConsumer second = s.member(s.far);
    attempts.listenInOrder(second, s.topic);
    bodies.addAll(s.spread("b", 80, queues));
    awaitShare(s, first, 2);
    awaitShare(s, second, 2);
    bodies.addAll(s.spread("c", 80, queues));
    Checks.await(() -> Checks.same("bodies", List.copyOf(new TreeSet<>(done.bodies())), bodies));
    requireOrder(done);
  }

  /** Within a queue, a message may come again after a rebalance, but never before the one ahead of it. */
  private static void requireOrder(Inbox inbox) {
    long[] next = new long[8];
    for (Inbox.Delivery delivery : inbox.all()) {
      int queue = delivery.message().getQueueId();
      long offset = delivery.message().getQueueOffset();
      Checks.require(offset <= next[queue], "queue " + queue + " gave " + offset + " before " + next[queue]);
      next[queue] = offset + 1;
    }
  }

  /** Sends 60 messages, of which number i has tag "T" + i % 3 and property n = i, and the even ones a region. */
  private static List<String> sendAssorted(Scene s, IntPredicate wanted) throws Exception {
    for (int i = 0; i < 60; i++) {
      Message message = s.message("m" + i);
      message.setTags("T" + i % 3);
      message.putUserProperty("n", Integer.toString(i));
      if (i % 2 == 0) {
        message.putUserProperty("region", i % 4 == 0 ? "eu" : "us");
      }
      s.send(message);
    }
    return IntStream.range(0, 60).filter(wanted).mapToObj(i -> "m" + i).toList();
  }

  private static void tagFilter(Scene s) throws Exception {
    s.createTopic(2);
    DefaultMQPushConsumer member = s.member(s.far);
    member.subscribe(s.topic, "T0 || T1");
    new Inbox().listen(member).expect(sendAssorted(s, i -> i % 3 != 2));
    awaitCommitted(s, 60);
  }

  private static void sqlFilter(Scene s) throws Exception {
    s.createTopic(2);
    DefaultMQPushConsumer member = s.member(s.far);
    member.subscribe(s.topic, MessageSelector.bySql(
        "(n BETWEEN 10 AND 40 AND TAGS IN ('T0', 'T2') AND NOT (region = 'us')) OR (region IS NULL AND n > 54)"));
    new Inbox().listen(member).expect(
        sendAssorted(s, i -> i >= 10 && i <= 40 && i % 3 != 1 && i % 4 == 0 || i % 2 == 1 && i > 54));
  }

  private static void badFilter(Scene s) throws Exception {
    s.createTopic(1);
    DefaultMQPushConsumer member = s.member(s.far);
    member.subscribe(s.topic, MessageSelector.bySql("n >> 3 AND"));
    String refusal = Checks.refusal("a bad filter", () -> new Inbox().listen(member)).toString();
    Checks.require(refusal.contains("CODE: 23"), refusal);
  }
}
