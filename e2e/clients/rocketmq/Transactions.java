import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.rocketmq.client.producer.LocalTransactionState.COMMIT_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.ROLLBACK_MESSAGE;
import static org.apache.rocketmq.client.producer.LocalTransactionState.UNKNOW;

import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.function.Function;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Checks transactional messages. */
final class Transactions implements TransactionListener {
  static final Map<String, Scene.Play> CHECKS = Map.of(
      "transactions", Transactions::decidedAtOnce,
      "check-back", Transactions::checkBack,
      "check-back-to-another-producer", Transactions::orphan,
      "first-decision-stands", Transactions::firstDecisionStands);

  private final Inbox asked = new Inbox();
  private final Function<String, LocalTransactionState> answer;
  private final TransactionMQProducer producer;
  private final Scene scene;

  private Transactions(Scene scene, Function<String, LocalTransactionState> answer) {
    this.scene = scene;
    this.answer = answer;
    producer = new TransactionMQProducer(scene.group);
  }

  private Transactions start(String nameServers) throws Exception {
    producer.setTransactionListener(this);
    producer.setHeartbeatBrokerInterval(1000); // a broker learns of a producer only from these
    scene.start(producer, nameServers);
    return this;
  }

  private SendResult send(String body, Callable<LocalTransactionState> transaction) throws Exception {
    Message message = scene.message(body);
    message.setTags("paid");
    message.putUserProperty("order", body);
    return producer.sendMessageInTransaction(message, transaction);
  }

  @Override
  public LocalTransactionState executeLocalTransaction(Message message, Object transaction) {
    try {
      return (LocalTransactionState) ((Callable<?>) transaction).call();
    } catch (Exception failure) {
      throw new IllegalStateException(failure);
    }
  }

  @Override
  public LocalTransactionState checkLocalTransaction(MessageExt message) {
    asked.take(message);
    return answer.apply(new String(message.getBody(), UTF_8));
  }

  private static void decidedAtOnce(Scene s) throws Exception {
    s.createTopic(2);
    Inbox inbox = s.read();
    Transactions sender = new Transactions(s, body -> UNKNOW).start(s.near);
    sender.send("rolled-back", () -> ROLLBACK_MESSAGE);
    sender.send("undecided", () -> UNKNOW);
    SendResult result = sender.send("committed", () -> COMMIT_MESSAGE);
    inbox.expect(List.of("committed"));
    MessageExt got = inbox.await("committed").message();
    Checks.same("id", got.getMsgId(), result.getMsgId());
    Checks.same("queue", got.getQueueId(), result.getMessageQueue().getQueueId());
    Checks.same("offset", got.getQueueOffset(), 0L);
    Checks.same("tag and property", List.of(got.getTags(), got.getUserProperty("order")), List.of("paid", "committed"));
  }

  private static void checkBack(Scene s) throws Exception {
    s.createTopic(2);
    Inbox inbox = s.read();
    Transactions sender = new Transactions(s, body -> body.equals("yes") ? COMMIT_MESSAGE : ROLLBACK_MESSAGE).start(s.near);
    sender.send("no", () -> UNKNOW);
    SendResult result = sender.send("yes", () -> UNKNOW);
    sender.asked.await("no");
    Inbox.Delivery question = sender.asked.await("yes");
    Checks.same("topic asked about", question.message().getTopic(), s.topic);
    Checks.same("transaction asked about", question.message().getTransactionId(), result.getMsgId());
    Checks.same("property", question.message().getUserProperty("order"), "yes");
    inbox.expect(List.of("yes"));
    Checks.require(inbox.await("yes").at() >= question.at(), "the message arrived before it was committed");
  }

  private static void orphan(Scene s) throws Exception {
    s.createTopic(1);
    Transactions gone = new Transactions(s, body -> UNKNOW).start(s.near);
    gone.send("orphan", () -> UNKNOW);
    gone.producer.shutdown();
    Transactions heir = new Transactions(s, body -> COMMIT_MESSAGE).start(s.far);
    heir.send("own", () -> COMMIT_MESSAGE);
    s.read().expect(List.of("orphan", "own"));
  }

  /** Each local transaction is so slow that a check-back decides first. */
  private static void firstDecisionStands(Scene s) throws Exception {
    s.createTopic(1);
    Inbox inbox = s.read();
    Transactions sender =
        new Transactions(s, body -> body.startsWith("commit") ? COMMIT_MESSAGE : ROLLBACK_MESSAGE).start(s.near);
    sender.send("rollback-then-commit", () -> {
      sender.asked.await("rollback-then-commit");
      Checks.settle();
      return COMMIT_MESSAGE;
    });
    sender.send("commit-twice", () -> {
      inbox.await("commit-twice");
      return COMMIT_MESSAGE;
    });
    sender.send("commit-then-rollback", () -> {
      inbox.await("commit-then-rollback");
      return ROLLBACK_MESSAGE;
    });
    inbox.expect(List.of("commit-twice", "commit-then-rollback"));
  }
}
