import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.ExecutionException;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Apache Kafka's Java client. The line protocol is in ../driver/driver.go. */
final class Driver implements ConsumerRebalanceListener {
  private final String brokers;
  private final String topic;

  private Driver(String brokers, String topic) {
    this.brokers = brokers;
    this.topic = topic;
  }

  public static void main(String[] args) throws IOException, ExecutionException, InterruptedException {
    Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
    Driver driver = new Driver(args[1], args[2]);
    switch (args[0]) {
      case "produce" -> driver.produce();
      case "consume" -> driver.consume(args[3], args[4], args[5], args[6]);
      case "read" -> driver.read();
      case "transact" -> Transactor.obey(args[1]);
      default -> driver.administer(args);
    }
  }

  private void produce() throws IOException {
    Map<String, KafkaProducer<String, String>> producers = new HashMap<>();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] fields = line.split(" ");
      var record = new ProducerRecord<>(topic, Integer.valueOf(fields[1]), fields[2], fields[3]);
      for (String header : fields[4].split(",")) {
        String[] pair = header.split("=");
        record.headers().add(pair[0], pair[1].getBytes(UTF_8));
      }
      producers.computeIfAbsent(fields[0], this::newProducer).send(record, (placed, error) -> {
        if (error != null) {
          fail(error);
        }
        emit("acked", record.key(), placed.partition(), placed.offset());
      });
    }
    producers.values().forEach(KafkaProducer::close);
  }

  private KafkaProducer<String, String> newProducer(String codec) {
    Map<String, Object> config =
        Map.of("bootstrap.servers", brokers, "enable.idempotence", true, "compression.type", codec);
    return new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
  }

  private void consume(String group, String strategy, String instance, String sessionTimeoutMs) {
    Class<?> assignor =
        strategy.equals("cooperative") ? CooperativeStickyAssignor.class : RangeAssignor.class;
    Map<String, Object> config = new HashMap<>(Map.of(
        "bootstrap.servers", brokers,
        "group.id", group,
        "group.protocol", "classic",
        "partition.assignment.strategy", assignor.getName(),
        "session.timeout.ms", sessionTimeoutMs,
        "heartbeat.interval.ms", 500,
        "auto.commit.interval.ms", 500,
        "auto.offset.reset", "earliest"));
    if (strategy.equals("consumer") || strategy.equals("pattern")) {
      config.put("group.protocol", "consumer");
      config.keySet().removeAll(List.of("partition.assignment.strategy", "session.timeout.ms", "heartbeat.interval.ms"));
    }
    if (!instance.equals("-")) {
      config.put("group.instance.id", instance);
    }
    Thread input = new Thread(Driver::drainInput);
    input.start();
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      if (strategy.equals("pattern")) {
        consumer.subscribe(new SubscriptionPattern(topic + ".*"), this);
      } else {
        consumer.subscribe(List.of(topic), this);
      }
      while (input.isAlive()) {
        consumer.poll(Duration.ofMillis(100)).forEach(Driver::emitRecord);
      }
    }
  }

  private void read() {
    Map<String, Object> config =
        Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed", "auto.offset.reset", "earliest");
    Thread input = new Thread(Driver::drainInput);
    input.start();
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
      consumer.assign(List.of(new TopicPartition(topic, 0)));
      while (input.isAlive()) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          emit("record", record.offset(), record.timestamp(), record.key(), record.value() == null ? "-" : record.value());
        }
      }
    }
  }

  @Override
  public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
    emitPartitions("assigned", partitions);
  }

  @Override
  public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
    emitPartitions("revoked", partitions);
  }

  private void administer(String[] args) throws ExecutionException, InterruptedException {
    try (Admin admin = Admin.create(Map.<String, Object>of("bootstrap.servers", brokers))) {
      switch (args[0]) {
        case "create" -> {
          NewTopic created = new NewTopic(topic, Integer.parseInt(args[3]), Short.parseShort(args[4]));
          admin.createTopics(List.of(created)).all().get();
        }
        case "grow" -> {
          NewPartitions grown = NewPartitions.increaseTo(Integer.parseInt(args[3]));
          admin.createPartitions(Map.of(topic, grown)).all().get();
        }
        case "trim" -> {
          TopicPartition partition = new TopicPartition(topic, Integer.parseInt(args[3]));
          RecordsToDelete before = RecordsToDelete.beforeOffset(Long.parseLong(args[4]));
          admin.deleteRecords(Map.of(partition, before)).all().get();
        }
        case "delete" -> admin.deleteTopics(List.of(topic)).all().get();
        default -> throw new IllegalArgumentException("unknown role " + args[0]);
      }
    }
  }

  private static void drainInput() {
    try {
      System.in.transferTo(OutputStream.nullOutputStream());
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  private static void emitRecord(ConsumerRecord<String, String> record) {
    StringJoiner headers = new StringJoiner(",");
    for (Header header : record.headers()) {
      headers.add(header.key() + "=" + new String(header.value(), UTF_8));
    }
    emit("record", record.partition(), record.offset(), record.key(), record.value(), headers);
  }

  private static void emitPartitions(String event, Collection<TopicPartition> partitions) {
    emit(Stream.concat(Stream.of(event), partitions.stream().map(TopicPartition::partition)).toArray());
  }

  private static void emit(Object... fields) {
    System.out.println(Stream.of(fields).map(String::valueOf).collect(Collectors.joining(" ")));
  }

  private static void fail(Throwable error) {
    error.printStackTrace();
    System.exit(1);
  }
}
