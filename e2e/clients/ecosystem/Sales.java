import java.io.IOException;
import java.io.OutputStream;
import java.time.Duration;
import java.util.Map;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * A Kafka Streams application. It joins "orders" (id, product) with "payments" (id, method), counts each pair of
 * product and method by the second, and writes every new count to "sales" as (PRODUCT/METHOD@WINDOW_START_MS, count).
 *
 * <p>Its arguments are BROKERS STATE_DIR. It stops at the end of its input.
 */
final class Sales {
  /** Longer than any test, so that no record is late. */
  private static final Duration GRACE = Duration.ofHours(1);

  private Sales() {}

  public static void main(String[] args) throws IOException {
    StreamsBuilder builder = new StreamsBuilder();
    KStream<String, String> orders = builder.stream("orders");
    KStream<String, String> payments = builder.stream("payments");
    orders
        .join(payments, (product, method) -> product + "/" + method,
            JoinWindows.ofTimeDifferenceAndGrace(Duration.ofSeconds(1), GRACE))
        .groupBy((id, sale) -> sale)
        .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofSeconds(1), GRACE))
        .count()
        .toStream()
        .map((window, count) -> KeyValue.pair(window.key() + "@" + window.window().start(), count.toString()))
        .to("sales");

    StreamsConfig config = new StreamsConfig(Map.of(
        "application.id", "sales",
        "bootstrap.servers", args[0],
        "state.dir", args[1],
        "processing.guarantee", "exactly_once_v2",
        "default.key.serde", Serdes.StringSerde.class,
        "default.value.serde", Serdes.StringSerde.class,
        // Without a cache every count is written, so a repeat or a gap shows.
        "statestore.cache.max.bytes", 0,
        // A restart then need not wait for the killed member's session to end.
        "group.instance.id", "only",
        // The next two keep a transaction open for a kill to find, and have used records deleted within a test.
        "commit.interval.ms", 300,
        "repartition.purge.interval.ms", 1000));
    try (KafkaStreams streams = new KafkaStreams(builder.build(), config)) {
      streams.setStateListener((state, before) -> {
        if (state == KafkaStreams.State.ERROR) {
          Runtime.getRuntime().halt(1); // Streams has logged why
        }
      });
      streams.start();
      System.in.transferTo(OutputStream.nullOutputStream());
    }
  }
}
