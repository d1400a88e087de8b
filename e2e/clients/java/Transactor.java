import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** One transactional producer of the driver. */
final class Transactor {
  private final KafkaProducer<String, String> producer;
  /** Null unless the producer is in a group. */
  private KafkaConsumer<String, String> consumer;
  private boolean open;

  private Transactor(String brokers, String id, String timeoutMs, String source) {
    producer = new KafkaProducer<>(
        Map.of("bootstrap.servers", brokers, "transactional.id", id, "transaction.timeout.ms", timeoutMs),
        new StringSerializer(), new StringSerializer());
    producer.initTransactions();
    if (!source.equals("-")) {
      consumer = new KafkaConsumer<>(
          Map.of("bootstrap.servers", brokers, "group.id", id, "enable.auto.commit", false, "max.poll.records", 1,
              "isolation.level", "read_committed", "auto.offset.reset", "earliest"),
          new StringDeserializer(), new StringDeserializer());
      consumer.subscribe(List.of(source));
    }
  }

  static void obey(String brokers) throws IOException, InterruptedException {
    Map<String, Transactor> producers = new HashMap<>();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] fields = line.split(" ");
      Transactor named = producers.get(fields[0]);
      try {
        switch (fields[1]) {
          case "init" -> producers.put(fields[0], new Transactor(brokers, fields[2], fields[3], fields[4]));
          case "send" -> named.send(fields[2], Integer.parseInt(fields[3]), fields[4]);
          case "copy" -> named.copy(fields[2]);
          case "commit" -> named.end(named.producer::commitTransaction);
          case "abort" -> named.end(named.producer::abortTransaction);
          case "close" -> named.close();
          default -> throw new IllegalArgumentException(line);
        }
        System.out.println("done");
      } catch (KafkaException | ExecutionException refusal) {
        System.out.println("refused " + refusal + ": " + refusal.getCause());
      }
    }
  }

  private void send(String topic, int partition, String value) throws ExecutionException, InterruptedException {
    if (!open) {
      producer.beginTransaction();
      open = true;
    }
    producer.send(new ProducerRecord<>(topic, partition, null, value)).get();
  }

  private void copy(String topic) throws ExecutionException, InterruptedException {
    ConsumerRecords<String, String> records;
    do {
      records = consumer.poll(Duration.ofMillis(100));
    } while (records.isEmpty());
    send(topic, 0, records.iterator().next().value());
    producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
  }

  private void end(Runnable decision) {
    open = false;
    decision.run();
  }

  private void close() {
    producer.close();
    if (consumer != null) {
      consumer.close();
    }
  }
}
