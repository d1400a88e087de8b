import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Collection;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Predicate;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.common.message.MessageExt;

/** Records what consumers are given, in the order of arrival. */
final class Inbox {
  /** The count of retries is copied, because an orderly consumer raises it in the message itself. */
  record Delivery(MessageExt message, String body, int retries, long at) {}

  private final List<Delivery> deliveries = new CopyOnWriteArrayList<>();
  private final Predicate<Delivery> succeeds;

  Inbox() {
    this(delivery -> true);
  }

  Inbox(Predicate<Delivery> succeeds) {
    this.succeeds = succeeds;
  }

  boolean take(MessageExt message) {
    Delivery delivery = new Delivery(
        message, new String(message.getBody(), UTF_8), message.getReconsumeTimes(), System.currentTimeMillis());
    deliveries.add(delivery);
    return succeeds.test(delivery);
  }

  Inbox listen(DefaultMQPushConsumer consumer, String topic) throws MQClientException {
    consumer.subscribe(topic, "*");
    return listen(consumer);
  }

  /** Starts a consumer that has subscribed. */
  Inbox listen(DefaultMQPushConsumer consumer) throws MQClientException {
    consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) ->
        take(messages.get(0)) ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS : ConsumeConcurrentlyStatus.RECONSUME_LATER);
    consumer.start();
    return this;
  }

  Inbox listenInOrder(DefaultMQPushConsumer consumer, String topic) throws MQClientException {
    consumer.subscribe(topic, "*");
    return listenInOrder(consumer);
  }

  Inbox listenInOrder(DefaultMQPushConsumer consumer) throws MQClientException {
    consumer.setSuspendCurrentQueueTimeMillis(50);
    consumer.registerMessageListener((MessageListenerOrderly) (messages, context) ->
        take(messages.get(0)) ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
    consumer.start();
    return this;
  }

  List<Delivery> all() {
    return List.copyOf(deliveries);
  }

  List<String> bodies() {
    return deliveries.stream().map(Delivery::body).toList();
  }

  List<Delivery> of(String body) {
    return deliveries.stream().filter(delivery -> delivery.body().equals(body)).toList();
  }

  Delivery await(String body) throws Exception {
    Checks.await(() -> Checks.require(!of(body).isEmpty(), body + " has not arrived"));
    return of(body).get(0);
  }

  List<Delivery> await(int count) throws Exception {
    Checks.await(() -> Checks.require(deliveries.size() >= count, deliveries.size() + " of " + count + " arrived"));
    return all();
  }

  /** Requires these bodies in any order, and no more. */
  void expect(Collection<String> bodies) throws Exception {
    await(bodies.size());
    Checks.settle();
    Checks.same("bodies", bodies().stream().sorted().toList(), bodies.stream().sorted().toList());
  }
}
