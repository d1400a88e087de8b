import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.RemotingCommand;

/** Checks each way to send. */
final class Sending {
  static final Map<String, Scene.Play> CHECKS = Map.of(
      "sync", Sending::sync,
      "async", Sending::async,
      "one-way", Sending::oneWay,
      "batch", Sending::batch,
      "batch-ids", Sending::batchIds,
      "selector", Sending::selector,
      "compressed", Sending::compressed,
      "largest-body", Sending::largestBody,
      "auto-creation", Sending::autoCreation);

  private static final int LARGEST_BODY = 4 << 20;

  private Sending() {}

  private static void sync(Scene s) throws Exception {
    s.createTopic(4);
    long start = System.currentTimeMillis();
    Map<String, SendResult> results = new HashMap<>();
    for (String body : Scene.numbered("héllo", 24)) {
      Message message = s.message(body);
      message.setTags("tag-" + body);
      message.setKeys(List.of("key-" + body, "shared"));
      message.setFlag(7);
      message.putUserProperty("colour", "青 " + body);
      results.put(body, s.send(message));
    }
    long end = System.currentTimeMillis();
    Inbox inbox = s.read();
    inbox.expect(results.keySet());
    for (Inbox.Delivery delivery : inbox.all()) {
      MessageExt got = delivery.message();
      requireAsAcknowledged(got, results.get(delivery.body()));
      Checks.same("topic", got.getTopic(), s.topic);
      Checks.same("tag", got.getTags(), "tag-" + delivery.body());
      Checks.same("keys", got.getKeys(), "key-" + delivery.body() + " shared");
      Checks.same("flag", got.getFlag(), 7);
      Checks.same("property", got.getUserProperty("colour"), "青 " + delivery.body());
      Checks.same("retries", got.getReconsumeTimes(), 0);
      Checks.require(start <= got.getBornTimestamp() && got.getBornTimestamp() <= got.getStoreTimestamp()
          && got.getStoreTimestamp() <= end, "times outside " + start + ".." + end + ": " + got);
    }
    Checks.same("queues used", inbox.all().stream().map(d -> d.message().getQueueId()).distinct().count(), 4L);
  }

  private static void requireAsAcknowledged(MessageExt got, SendResult result) {
    Checks.same("id", got.getMsgId(), result.getMsgId());
    Checks.same("queue", got.getQueueId(), result.getMessageQueue().getQueueId());
    Checks.same("offset", got.getQueueOffset(), result.getQueueOffset());
  }

  private static void async(Scene s) throws Exception {
    s.createTopic(4);
    Map<String, CompletableFuture<SendResult>> results = new HashMap<>();
    for (String body : Scene.numbered("async", 200)) {
      CompletableFuture<SendResult> result = new CompletableFuture<>();
      results.put(body, result);
      s.producer.send(s.message(body), new SendCallback() {
        @Override
        public void onSuccess(SendResult sent) {
          result.complete(sent);
        }

        @Override
        public void onException(Throwable failure) {
          result.completeExceptionally(failure);
        }
      });
    }
    Inbox inbox = s.read();
    inbox.expect(results.keySet());
    for (Inbox.Delivery delivery : inbox.all()) {
      requireAsAcknowledged(delivery.message(), results.get(delivery.body()).get());
    }
  }

  private static void oneWay(Scene s) throws Exception {
    s.createTopic(2);
    List<String> bodies = Scene.numbered("one-way", 50);
    for (String body : bodies) {
      s.producer.sendOneway(s.message(body));
    }
    s.read().expect(bodies);
  }

  private static void batch(Scene s) throws Exception {
    s.spread("before", 4, s.createTopic(2));
    List<String> bodies = Scene.numbered("batch", 30);
    List<Message> batch = bodies.stream().map(body -> new Message(s.topic, "tag-" + body, body.getBytes(UTF_8))).toList();
    SendResult result = s.producer.send(batch);
    Checks.same("first offset", result.getQueueOffset(), 2L);
    Checks.same("distinct ids", Arrays.stream(result.getOffsetMsgId().split(",")).distinct().count(), 30L);
    Inbox inbox = s.read();
    for (int i = 0; i < bodies.size(); i++) {
      MessageExt got = inbox.await(bodies.get(i)).message();
      Checks.same("queue", got.getQueueId(), result.getMessageQueue().getQueueId());
      Checks.same("offset", got.getQueueOffset(), 2L + i);
      Checks.same("tag", got.getTags(), "tag-" + bodies.get(i));
    }
  }

  private static void batchIds(Scene s) throws Exception {
    s.createTopic(1);
    String ids = s.producer.send(List.of(s.message("first"), s.message("second"))).getMsgId();
    Inbox inbox = s.read();
    Checks.same("ids", inbox.await("first").message().getMsgId() + "," + inbox.await("second").message().getMsgId(), ids);
  }

  private static void selector(Scene s) throws Exception {
    s.createTopic(3);
    List<String> bodies = Scene.numbered("order", 36);
    for (int i = 0; i < bodies.size(); i++) {
      s.producer.send(s.message(bodies.get(i)), new SelectMessageQueueByHash(), i);
    }
    Inbox inbox = s.read();
    inbox.expect(bodies);
    for (int i = 0; i < bodies.size(); i++) {
      MessageExt got = inbox.await(bodies.get(i)).message();
      Checks.same("queue", got.getQueueId(), i % 3);
      Checks.same("offset", got.getQueueOffset(), (long) i / 3);
    }
  }

  private static void compressed(Scene s) throws Exception {
    s.createTopic(1);
    Inbox inbox = s.read();
    Map<String, Byte> firstBytes = Map.of("ZLIB", (byte) 0x78, "LZ4", (byte) 0x04, "ZSTD", (byte) 0x28);
    for (String codec : firstBytes.keySet()) {
      Set<Byte> onTheWire = ConcurrentHashMap.newKeySet();
      RPCHook tap = new RPCHook() {
        @Override
        public void doBeforeRequest(String address, RemotingCommand request) {
          if (request.getBody() != null) {
            onTheWire.add(request.getBody()[0]);
          }
        }

        @Override
        public void doAfterResponse(String address, RemotingCommand request, RemotingCommand response) {}
      };
      // This property is the one way to choose a codec that both versions have. A producer reads it when made.
      System.setProperty(MixAll.MESSAGE_COMPRESS_TYPE, codec);
      DefaultMQProducer producer = new DefaultMQProducer(s.group + codec, tap);
      System.clearProperty(MixAll.MESSAGE_COMPRESS_TYPE);
      String body = String.join(" ", Scene.numbered(codec, 20_000));
      s.start(producer, s.near).send(s.message(body));
      Checks.require(onTheWire.contains(firstBytes.get(codec)), "the client did not use " + codec);
      Checks.await(() -> Checks.require(!inbox.of(body).isEmpty(), "the " + codec + " body has not arrived whole"));
    }
    Checks.same("deliveries", inbox.all().size(), 3);
  }

  private static void largestBody(Scene s) throws Exception {
    s.createTopic(1);
    byte[] noise = new byte[LARGEST_BODY];
    new Random(1).nextBytes(noise);
    DefaultMQProducer plain = s.start(new DefaultMQProducer(s.group), s.near);
    plain.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
    plain.setMaxMessageSize(2 * LARGEST_BODY);
    plain.send(new Message(s.topic, noise));
    String refusal =
        Checks.refusal("a longer body", () -> plain.send(new Message(s.topic, new byte[LARGEST_BODY + 1]))).toString();
    Checks.require(refusal.contains("CODE: 13"), refusal);
    s.send(s.message("after"));
    Inbox inbox = s.read();
    Checks.same("offset after the refused body", inbox.await("after").message().getQueueOffset(), 1L);
    Checks.require(inbox.await(2).stream().anyMatch(d -> Arrays.equals(d.message().getBody(), noise)), "body differs");
  }

  private static void autoCreation(Scene s) throws Exception {
    List<String> bodies = Scene.numbered("auto", 16);
    for (String body : bodies) {
      s.send(s.message(body));
    }
    Checks.await(() -> Checks.same("queues", s.admin.examineTopicStats(s.topic).getOffsetTable().size(), 4));
    s.read().expect(bodies);
  }
}
