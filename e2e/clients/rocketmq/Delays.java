import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;

/** Checks what is delivered later: delay levels, timers, retries and dead letters. */
final class Delays {
  static final Map<String, Scene.Play> CHECKS = Map.of(
      "delay-levels", Delays::levels,
      "timers", Delays::timers,
      "distant-timer", Delays::distantTimer,
      "retries", Delays::retries,
      "orderly-dead-letter", Delays::orderlyDeadLetter);

  private static final long MOST_LATENESS_MILLIS = 8000;

  private Delays() {}

  /** Returns a reader that is known to be pulling, so that the times of arrival mean something. */
  private static Inbox awake(Scene s) throws Exception {
    s.createTopic(1);
    Inbox inbox = s.read();
    s.send(s.message("awake"));
    inbox.await("awake");
    return inbox;
  }

  private static void requireOnTime(Inbox.Delivery delivery, long due) {
    long lateness = delivery.at() - due;
    Checks.require(lateness >= 0 && lateness < MOST_LATENESS_MILLIS, delivery.body() + " was " + lateness + " ms late");
  }

  private static void levels(Scene s) throws Exception {
    Inbox inbox = awake(s);
    Map<String, Long> due = new HashMap<>();
    for (int level = 3; level >= 1; level--) {
      Message message = s.message("level-" + level);
      message.setDelayTimeLevel(level);
      message.setTags("later");
      due.put("level-" + level, System.currentTimeMillis() + s.delayOfLevel(level));
      s.send(message);
    }
    inbox.expect(List.of("awake", "level-1", "level-2", "level-3"));
    due.forEach((body, at) -> requireOnTime(inbox.of(body).get(0), at));
    Checks.same("tag", inbox.await("level-1").message().getTags(), "later");
  }

  /** 5.x has setters for these properties. 4.9 has none, and sends them all the same. */
  private static Message timer(Scene s, String body, String property, long value) {
    Message message = s.message(body);
    MessageAccessor.putProperty(message, property, Long.toString(value));
    return message;
  }

  private static void timers(Scene s) throws Exception {
    Inbox inbox = awake(s);
    long start = System.currentTimeMillis();
    s.send(timer(s, "past", "TIMER_DELIVER_MS", start - 60_000));
    SendResult absolute = s.send(timer(s, "absolute", "TIMER_DELIVER_MS", start + 4321));
    long millis = System.currentTimeMillis() + 2500;
    s.send(timer(s, "millis", "TIMER_DELAY_MS", 2500));
    long seconds = System.currentTimeMillis() + 3000;
    s.send(timer(s, "seconds", "TIMER_DELAY_SEC", 3));
    inbox.expect(List.of("awake", "past", "absolute", "millis", "seconds"));
    Checks.same("id", inbox.await("absolute").message().getMsgId(), absolute.getMsgId());
    Map.of("past", start, "absolute", start + 4321, "millis", millis, "seconds", seconds)
        .forEach((body, due) -> requireOnTime(inbox.of(body).get(0), due));
  }

  private static void distantTimer(Scene s) throws Exception {
    Inbox inbox = awake(s);
    long month = Duration.ofDays(30).toMillis();
    s.send(timer(s, "absolute", "TIMER_DELIVER_MS", System.currentTimeMillis() + month));
    s.send(timer(s, "relative", "TIMER_DELAY_MS", month));
    s.send(timer(s, "soon", "TIMER_DELAY_MS", 2000));
    inbox.expect(List.of("awake", "soon"));
  }

  private static void retries(Scene s) throws Exception {
    s.createTopic(1);
    DefaultMQPushConsumer member = s.member(s.far);
    member.setMaxReconsumeTimes(2);
    member.setPollNameServerInterval(1000); // RocketMQ itself has no route for the retry topic at first
    Inbox inbox = new Inbox(d -> d.body().equals("good") || d.body().equals("flaky") && d.retries() == 1);
    inbox.listen(member, s.topic);
    Message poison = s.message("poison");
    poison.setTags("bad");
    poison.setKeys("order-1");
    String id = s.send(poison).getMsgId();
    s.send(s.message("flaky"));
    s.send(s.message("good"));
    inbox.expect(List.of("good", "flaky", "flaky", "poison", "poison", "poison"));

    List<Inbox.Delivery> attempts = inbox.of("poison");
    for (int retry = 1; retry <= 2; retry++) {
      Inbox.Delivery attempt = attempts.get(retry);
      long pause = attempt.at() - attempts.get(retry - 1).at();
      Checks.require(pause >= s.delayOfLevel(2 + retry), "retry " + retry + " came after only " + pause + " ms");
      Checks.same("retries", attempt.retries(), retry);
      Checks.same("topic", attempt.message().getTopic(), s.topic);
      Checks.same("id", attempt.message().getMsgId(), id);
    }
    MessageExt dead = deadLetter(s);
    Checks.same("id, tag and keys", List.of(dead.getMsgId(), dead.getTags(), dead.getKeys()), List.of(id, "bad", "order-1"));
    Checks.same("attempts", inbox.of("poison").size(), 3);
  }

  private static void orderlyDeadLetter(Scene s) throws Exception {
    s.createTopic(1);
    for (String body : List.of("before", "poison", "after")) {
      s.send(s.message(body));
    }
    DefaultMQPushConsumer member = s.member(s.far);
    member.setMaxReconsumeTimes(2);
    Inbox inbox = new Inbox(d -> !d.body().equals("poison")).listenInOrder(member, s.topic);
    inbox.await("after");
    deadLetter(s);
    Checks.same("attempts", inbox.bodies(), List.of("before", "poison", "poison", "poison", "after"));
  }

  private static MessageExt deadLetter(Scene s) throws Exception {
    String topic = "%DLQ%" + s.group;
    Checks.await(() -> s.admin.examineTopicRouteInfo(topic));
    Inbox dead = s.read(topic);
    dead.expect(List.of("poison"));
    MessageExt letter = dead.await("poison").message();
    Checks.same("original topic", letter.getProperty("RETRY_TOPIC"), s.topic);
    return letter;
  }
}
