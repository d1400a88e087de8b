import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageExt;

/** Sends and consumes as it is told, and leaves the judging to the test. */
final class Agent {
  private final String nameServers;
  private final int pollMillis;
  private final Map<String, DefaultMQPushConsumer> members = new HashMap<>();

  Agent(String nameServers, int pollMillis) {
    this.nameServers = nameServers;
    this.pollMillis = pollMillis;
  }

  private <C extends ClientConfig> C configure(C client) {
    client.setNamesrvAddr(nameServers);
    if (pollMillis > 0) {
      client.setPollNameServerInterval(pollMillis);
    }
    return client;
  }

  void obey() throws Exception {
    DefaultMQProducer producer = configure(new DefaultMQProducer("agent"));
    producer.start();
    ExecutorService senders = Executors.newCachedThreadPool();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] fields = line.split(" ", -1);
      switch (fields[0]) {
        case "send" -> senders.execute(() -> send(producer, fields[1], fields[2], fields[3]));
        case "join" -> {
          // 5.3.3 tries one name server for each request, so a start fails if it happens on a dead one.
          Checks.await(
              () -> join(fields[1], fields[2], fields[3], fields[4].equals("orderly"), Long.parseLong(fields[5])));
        }
        case "leave" -> {
          members.remove(fields[1]).shutdown();
          Checks.emit("left", fields[1]);
        }
        default -> throw new IllegalArgumentException(line);
      }
    }
  }

  private static void send(DefaultMQProducer producer, String topic, String body, String properties) {
    Message message = new Message(topic, body.getBytes(UTF_8));
    for (String property : properties.split("&")) {
      String[] pair = property.split("=");
      if (pair.length == 2) {
        MessageAccessor.putProperty(message, URLDecoder.decode(pair[0], UTF_8), URLDecoder.decode(pair[1], UTF_8));
      }
    }
    long start = System.currentTimeMillis();
    try {
      SendResult result = producer.send(message);
      Checks.same("status", result.getSendStatus(), SendStatus.SEND_OK);
      Checks.emit("sent", body, start, result.getMessageQueue().getQueueId(), result.getQueueOffset());
    } catch (Exception | AssertionError failure) {
      Checks.emit("failed", body, start, (failure + ": " + failure.getCause()).replace('\n', ' '));
    }
  }

  private void join(String group, String topic, String tags, boolean orderly, long end) throws Exception {
    DefaultMQPushConsumer member = configure(new DefaultMQPushConsumer(group));
    member.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    DefaultMQPushConsumer failed = members.put(group, member);
    if (failed != null) {
      failed.shutdown();
    }
    Inbox inbox = new Inbox(delivery -> {
      MessageExt got = delivery.message();
      if (got.getQueueOffset() >= end) {
        Checks.emit("paused", group, got.getQueueId());
        return false;
      }
      String properties = got.getProperties().entrySet().stream()
          .map(entry -> URLEncoder.encode(entry.getKey(), UTF_8) + "=" + URLEncoder.encode(entry.getValue(), UTF_8))
          .collect(Collectors.joining("&"));
      Checks.emit("got", group, delivery.at(), got.getQueueId(), got.getQueueOffset(),
          URLEncoder.encode(delivery.body(), UTF_8), properties);
      return true;
    });
    member.subscribe(topic, tags);
    if (orderly) {
      inbox.listenInOrder(member);
    } else {
      inbox.listen(member);
    }
  }
}
