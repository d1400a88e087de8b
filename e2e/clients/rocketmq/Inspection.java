import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.RequestCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByRandom;
import org.apache.rocketmq.client.trace.TraceDataEncoder;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Checks what finds a message or its sender again: replies, traces and look-ups. */
@SuppressWarnings("deprecation") // 4.9 deprecates its producer's look-ups
final class Inspection {
  static final Map<String, Scene.Play> CHECKS = Map.of(
      "request-reply", Inspection::requestReply,
      "trace", Inspection::trace,
      "look-up", Inspection::lookUp);

  private Inspection() {}

  /** Replies go to each of the replier's queues in turn, and so through a node that the requester does not use. */
  private static void requestReply(Scene s) throws Exception {
    s.createTopic(2);
    DefaultMQProducer replier = s.start(new DefaultMQProducer(s.group + "-replier"), s.far);
    replier.setRetryTimesWhenSendFailed(0);
    new Inbox(request -> {
      try {
        replier.send(MessageUtil.createReplyMessage(request.message(), ("re: " + request.body()).getBytes(UTF_8)));
        return true;
      } catch (Exception failure) {
        throw new IllegalStateException(failure);
      }
    }).listen(s.member(s.far), s.topic);
    DefaultMQProducer requester = s.start(new DefaultMQProducer(s.group + "-requester"), s.near);
    for (String body : Scene.numbered("question", 20)) {
      Checks.same("reply", new String(request(requester, s.message(body)).getBody(), UTF_8), "re: " + body);
    }
  }

  /** In 5.3.3 the simpler calls stop waiting once the request is acknowledged, whatever the broker. */
  private static Message request(DefaultMQProducer requester, Message request) throws Exception {
    CompletableFuture<Message> reply = new CompletableFuture<>();
    requester.request(request, new SelectMessageQueueByRandom(), null, new RequestCallback() {
      @Override
      public void onSuccess(Message message) {
        reply.complete(message);
      }

      @Override
      public void onException(Throwable failure) {
        reply.completeExceptionally(failure);
      }
    }, 2 * Scene.TIMEOUT_MILLIS);
    return reply.get();
  }

  private static void trace(Scene s) throws Exception {
    s.createTopic(1);
    DefaultMQProducer producer = s.start(new DefaultMQProducer(s.group + "-sender", true, null), s.near);
    new Inbox().listen(s.adopt(new DefaultMQPushConsumer(s.group, true, null), s.near), s.topic);
    String id = producer.send(s.message("traced")).getMsgId();
    Inbox traces = s.read("RMQ_SYS_TRACE_TOPIC");
    Checks.await(() -> Checks.same("trace records", traces.bodies().stream()
        .filter(body -> body.contains(id))
        .flatMap(body -> TraceDataEncoder.decoderFromTraceDataString(body).stream())
        .filter(record -> record.getTraceBeans().get(0).getMsgId().equals(id))
        .map(record -> record.getTraceType() + " " + record.getGroupName())
        .collect(Collectors.toSet()),
        Set.of("Pub " + s.group + "-sender", "SubBefore " + s.group, "SubAfter " + s.group)));
    Checks.await(() -> s.admin.queryMessage("RMQ_SYS_TRACE_TOPIC", id, 8, 0, Long.MAX_VALUE));
  }

  private static void lookUp(Scene s) throws Exception {
    s.createTopic(3);
    long start = System.currentTimeMillis();
    List<SendResult> results = new ArrayList<>();
    for (int i = 0; i < 12; i++) {
      Message message = s.message("m" + i);
      message.setKeys(List.of("key" + i, "third" + i % 3));
      results.add(s.send(message));
    }
    // RocketMQ itself builds its index in the background.
    Checks.await(() -> Checks.same("by the last key", query(s, "key11", 32, 0), List.of("m11")));
    Checks.same("by a key that begins another", query(s, "key1", 32, 0), List.of("m1"));
    Checks.same("by a shared key", query(s, "third1", 32, start - 2000), List.of("m1", "m10", "m4", "m7"));
    Checks.same("with a limit", query(s, "third1", 2, 0).size(), 2);
    Checks.refusal("a look-up of an absent key", () -> query(s, "key", 32, 0));
    Checks.refusal("a look-up in the future", () -> query(s, "key1", 32, System.currentTimeMillis() + 60_000));
    for (int i = 0; i < results.size(); i++) {
      SendResult sent = results.get(i);
      for (String id : List.of(sent.getOffsetMsgId(), sent.getMsgId())) {
        MessageExt found = s.admin.viewMessage(s.topic, id);
        Checks.same("body of " + id, new String(found.getBody(), UTF_8), "m" + i);
        Checks.same("offset of " + id, found.getQueueOffset(), sent.getQueueOffset());
      }
    }
  }

  private static List<String> query(Scene s, String key, int limit, long from) throws Exception {
    return s.producer.queryMessage(s.topic, key, limit, from, Long.MAX_VALUE).getMessageList().stream()
        .map(message -> new String(message.getBody(), UTF_8)).sorted().toList();
  }
}
