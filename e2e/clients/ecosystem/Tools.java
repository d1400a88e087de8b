import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs the main classes of the kafka-* scripts one after another, which saves starting a JVM for each.
 * Every field is URL-encoded. OUTPUT is both standard output and standard error.
 *
 * <pre>
 * &gt; CLASS INPUT ARGUMENT...
 * &lt; exited STATUS OUTPUT
 * </pre>
 */
final class Tools {
  private static final BlockingQueue<Integer> STATUSES = new LinkedBlockingQueue<>();

  private Tools() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream events = System.out;
    ByteArrayOutputStream output = new ByteArrayOutputStream();
    PrintStream printer = new PrintStream(output, true, UTF_8);
    System.setOut(printer);
    System.setErr(printer);
    List<Runnable> hooks = new ArrayList<>();
    Exit.setShutdownHookAdder((name, hook) -> hooks.add(hook));
    Exit.setExitProcedure((status, message) -> {
      STATUSES.add(status);
      while (true) { // as System.exit, it never returns
        LockSupport.park();
      }
    });
    for (String line = commands.readLine(); line != null; line = commands.readLine()) {
      String[] fields = Stream.of(line.split(" ")).map(field -> URLDecoder.decode(field, UTF_8)).toArray(String[]::new);
      System.setIn(new ByteArrayInputStream(fields[1].getBytes(UTF_8)));
      new Thread(() -> STATUSES.add(run(fields[0], Arrays.copyOfRange(fields, 2, fields.length)))).start();
      int status = STATUSES.take();
      hooks.forEach(Runnable::run);
      hooks.clear();
      events.println("exited " + status + " " + URLEncoder.encode(output.toString(UTF_8), UTF_8));
      output.reset();
    }
    System.exit(0);
  }

  private static int run(String tool, String[] args) {
    try {
      Class.forName(tool).getMethod("main", String[].class).invoke(null, (Object) args);
      return 0;
    } catch (ReflectiveOperationException failure) {
      failure.printStackTrace();
      return 1;
    }
  }
}
