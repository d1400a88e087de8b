import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Runs checks side by side and reports them. The Spring and AMQP programs use it too. */
final class Checks {
  private static final PrintStream EVENTS = new PrintStream(new FileOutputStream(FileDescriptor.out), true);

  /** A guard against hangs, not a target. */
  private static final long PATIENCE_MILLIS = 80_000;

  interface Check {
    void run() throws Exception;
  }

  private Checks() {}

  /** The clients' threads would keep the JVM running. */
  static void exitIfThisThreadFails() {
    Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    });
  }

  static void emit(Object... fields) {
    EVENTS.println(Stream.of(fields).map(String::valueOf).collect(Collectors.joining(" ")));
  }

  /** Runs the named checks, or all if none is named. */
  static void run(Map<String, Check> checks, String... names) throws InterruptedException {
    List<Thread> threads = new ArrayList<>();
    for (String name : names.length == 0 ? checks.keySet() : List.of(names)) {
      emit("start", name);
      threads.add(new Thread(() -> report(name, checks.get(name)), name));
    }
    threads.forEach(Thread::start);
    for (Thread thread : threads) {
      thread.join();
    }
  }

  private static void report(String name, Check check) {
    long start = System.currentTimeMillis();
    try {
      check.run();
      emit("pass", name, System.currentTimeMillis() - start);
    } catch (Exception | AssertionError failure) {
      failure.printStackTrace();
      emit("fail", name, failure.toString().replace('\n', '|'));
    }
  }

  static void require(boolean condition, String complaint) {
    if (!condition) {
      throw new AssertionError(complaint);
    }
  }

  static void same(String what, Object got, Object want) {
    require(Objects.equals(got, want), what + ": got " + got + ", want " + want);
  }

  /** Repeats a check until it passes. */
  static void await(Check check) throws Exception {
    long deadline = System.currentTimeMillis() + PATIENCE_MILLIS;
    while (true) {
      try {
        check.run();
        return;
      } catch (Exception | AssertionError failure) {
        if (System.currentTimeMillis() > deadline) {
          throw failure;
        }
      }
      Thread.sleep(100);
    }
  }

  /** Gives a message that must not arrive the time to do so. No condition can stand for that. */
  static void settle() throws InterruptedException {
    Thread.sleep(2000);
  }

  /** Returns what the action throws, which it must. */
  static Exception refusal(String what, Check action) {
    try {
      action.run();
    } catch (Exception refusal) {
      return refusal;
    }
    throw new AssertionError(what + " was accepted");
  }
}
