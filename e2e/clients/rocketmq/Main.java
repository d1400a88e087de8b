import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Drives RocketMQ's Java client, 4.9 or 5.x. The line protocol is in ../rocketmqgo/main.go. */
final class Main {
  /** What mqadmin and the clients' logging print. It is kept out of the events. */
  static final ByteArrayOutputStream PRINTED = new ByteArrayOutputStream();

  private Main() {}

  public static void main(String[] args) throws Exception {
    Checks.exitIfThisThreadFails();
    System.setOut(new PrintStream(PRINTED, true));
    if (args[0].equals("obey")) {
      new Agent(args[1], Integer.parseInt(args[2])).obey();
    } else {
      List<Long> levels = Stream.of(args[3].split(",")).map(Long::valueOf).toList();
      Scene.Target target = Scene.Target.connect(args[1], args[2], levels);
      Map<String, Checks.Check> checks = new TreeMap<>();
      Stream.of(Sending.CHECKS, Consuming.CHECKS, Delays.CHECKS, Transactions.CHECKS, Inspection.CHECKS, Admin.CHECKS)
          .forEach(group -> group.forEach((name, check) -> checks.put(name, () -> Scene.play(target, name, check))));
      Checks.run(checks, Arrays.copyOfRange(args, 4, args.length));
    }
    System.exit(0);
  }
}
