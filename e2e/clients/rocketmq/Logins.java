import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQBrokerException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;

/**
 * Logs in over TLS, as ../rocketmqgo/main.go describes, and checks the nodes' certificates.
 *
 * <pre>Logins login NAMESERVERS USER KEY CA-FILE</pre>
 */
record Logins(String nameServers, String user) {
  private static final String GROUP = "logins-" + ProcessHandle.current().pid();
  private static final int NO_PERMISSION = 16;

  public static void main(String[] args) throws Exception {
    Checks.exitIfThisThreadFails();
    System.setOut(System.err);
    System.setProperty("tls.test.mode.enable", "false");
    System.setProperty("tls.client.authServer", "true");
    System.setProperty("tls.client.trustCertPath", args[4]);
    Logins logins = new Logins(args[1], args[2]);
    String key = args[3];
    Checks.run(Map.of(
        "round-trip", () -> logins.roundTrip(key),
        "wrong-key", () -> logins.expectRefusal("open", "wrong-" + key, "credential is wrong"),
        "closed-topic", () -> logins.expectRefusal("closed", key, "closed")));
    System.exit(0);
  }

  private AclClientRPCHook hook(String key) {
    return new AclClientRPCHook(new SessionCredentials(user, key));
  }

  private void send(String topic, String key) throws Exception {
    DefaultMQProducer producer = Scene.configure(new DefaultMQProducer(GROUP, hook(key)), nameServers);
    producer.setUseTLS(true);
    producer.start();
    // In a cold JVM, a first handshake can outlast the client's fixed 3 s.
    Checks.await(() -> producer.fetchPublishMessageQueues(topic));
    producer.send(new Message(topic, GROUP.getBytes(UTF_8)), producer.fetchPublishMessageQueues(topic).get(0));
  }

  private void roundTrip(String key) throws Exception {
    send("open", key);
    DefaultMQPushConsumer consumer =
        Scene.configure(new DefaultMQPushConsumer(GROUP, hook(key), new AllocateMessageQueueAveragely()), nameServers);
    consumer.setUseTLS(true);
    consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
    consumer.subscribe("open", "*");
    Set<String> bodies = ConcurrentHashMap.newKeySet();
    consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
      messages.forEach(message -> bodies.add(new String(message.getBody(), UTF_8)));
      return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
    });
    consumer.start();
    Checks.await(() -> Checks.require(bodies.contains(GROUP), "its message is not among " + bodies));
  }

  private void expectRefusal(String topic, String key, String cause) {
    Exception refusal = Checks.refusal("the send", () -> send(topic, key));
    Checks.require(
        refusal instanceof MQBrokerException broker && broker.getResponseCode() == NO_PERMISSION
            && broker.getErrorMessage().contains(cause),
        "got " + refusal + ", want code 16 and " + cause);
  }
}
