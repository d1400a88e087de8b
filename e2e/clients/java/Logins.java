import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.errors.SaslAuthenticationException;
import org.apache.kafka.common.errors.TopicAuthorizationException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Logs in over TLS. The user may use the topic "open" and not "closed". The events are those of ../rocketmqgo/main.go.
 *
 * <pre>Logins BROKERS USER PASSWORD CA-FILE</pre>
 */
record Logins(String brokers, String user, String authority) {
  private interface Check {
    void run() throws Exception;
  }

  public static void main(String[] args) {
    Logins logins = new Logins(args[0], args[1], args[3]);
    String password = args[2];
    for (String mechanism : List.of("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")) {
      check(mechanism, () -> roundTrip(logins.config(mechanism, password), "java-" + mechanism));
      check(mechanism + "-wrong-password",
          () -> expect(SaslAuthenticationException.class, logins.config(mechanism, "wrong-" + password), "open"));
    }
    check("closed-topic", () -> expect(TopicAuthorizationException.class, logins.config("PLAIN", password), "closed"));
  }

  private static void check(String name, Check check) {
    System.out.println("start " + name);
    long start = System.currentTimeMillis();
    try {
      check.run();
      System.out.println("pass " + name + " " + (System.currentTimeMillis() - start));
    } catch (Exception failure) {
      System.out.println("fail " + name + " " + failure.toString().replace('\n', '|'));
    }
  }

  private Map<String, Object> config(String mechanism, String password) {
    String module = mechanism.equals("PLAIN") ? "plain.PlainLoginModule" : "scram.ScramLoginModule";
    return new HashMap<>(Map.of(
        "bootstrap.servers", brokers,
        "security.protocol", "SASL_SSL",
        "ssl.truststore.type", "PEM",
        "ssl.truststore.location", authority,
        "sasl.mechanism", mechanism,
        "sasl.jaas.config",
        "org.apache.kafka.common.security.%s required username=\"%s\" password=\"%s\";".formatted(module, user, password)));
  }

  private static void send(Map<String, Object> config, String topic, String value) throws InterruptedException, ExecutionException {
    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
      producer.send(new ProducerRecord<>(topic, value)).get();
    }
  }

  private static void roundTrip(Map<String, Object> config, String value) throws InterruptedException, ExecutionException {
    send(config, "open", value);
    config.putAll(Map.of("group.id", value, "group.protocol", "consumer", "auto.offset.reset", "earliest"));
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of("open"));
      while (true) { // The test has a watchdog.
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          if (record.value().equals(value)) {
            return;
          }
        }
      }
    }
  }

  private static void expect(Class<?> refusal, Map<String, Object> config, String topic) throws InterruptedException, ExecutionException {
    try {
      send(config, topic, "refused");
    } catch (ExecutionException failure) {
      if (refusal.isInstance(failure.getCause())) {
        return;
      }
      throw failure;
    }
    throw new IllegalStateException("the record was accepted");
  }
}
