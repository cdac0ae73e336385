import java.nio.file.*;
import java.time.Duration;
import java.util.*;
import java.util.function.Supplier;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** measures/drain.mjs for the Java consumer and share consumer, after a whole pass that warms the JIT. */
public class Drain {
  static final Map<String, String> options = new HashMap<>();

  static long number(String name) {
    return Long.parseLong(options.get(name));
  }

  static double cpuMs() {
    var system = (com.sun.management.OperatingSystemMXBean) java.lang.management.ManagementFactory.getOperatingSystemMXBean();
    return system.getProcessCpuTime() / 1e6;
  }

  static long peakRssBytes() throws Exception {
    Path status = Path.of("/proc/self/status");
    if (!Files.exists(status)) return 0;
    return 1024 * Long.parseLong(Files.readString(status).replaceAll("(?s).*VmHWM:\\s*(\\d+).*", "$1"));
  }

  static Supplier<ConsumerRecords<byte[], byte[]>> open(String groupId, List<AutoCloseable> opened) {
    Map<String, Object> config = new HashMap<>(Map.of("bootstrap.servers", options.get("brokers"), "group.id", groupId,
        "max.poll.records", "5000", "receive.buffer.bytes", "-1"));
    var bytes = new ByteArrayDeserializer();
    List<String> topics = List.of(options.get("topic"));
    if (Boolean.parseBoolean(options.get("share"))) {
      var consumer = new KafkaShareConsumer<>(config, bytes, bytes);
      opened.add(consumer);
      consumer.subscribe(topics);
      return () -> consumer.poll(Duration.ofSeconds(1));
    }
    config.put("auto.offset.reset", "earliest");
    config.put("isolation.level", "read_committed");
    var consumer = new KafkaConsumer<>(config, bytes, bytes);
    opened.add(consumer);
    consumer.subscribe(topics);
    return () -> consumer.poll(Duration.ofSeconds(1));
  }

  static String pass(Supplier<ConsumerRecords<byte[], byte[]>> poll, long measureMs) throws Exception {
    int[] counts = new int[(int) number("partitions")], sums = new int[counts.length];
    long seen = 0, seenAtStart = -1, since = 0;
    double cpuAtStart = 0;
    while (true) {
      for (var record : poll.get()) {
        byte[] key = record.key(), value = record.value();
        int probe = (key == null ? 0 : key.length + key[key.length - 1]) + value.length + 256 * value[11] + 65_536 * value[value.length - 3];
        for (Header header : record.headers()) probe += header.value().length;
        sums[record.partition()] = sums[record.partition()] * 31 + probe;
        counts[record.partition()]++;
        seen++;
      }
      if (seen == 0) continue;
      if (since == 0) since = System.nanoTime();
      double ms = (System.nanoTime() - since) / 1e6;
      if (seenAtStart < 0 && (ms >= number("warmMs") || seen >= number("warmRecords"))) {
        seenAtStart = seen;
        since = System.nanoTime();
        cpuAtStart = cpuMs();
      } else if (seenAtStart >= 0 && (ms >= measureMs || seen >= number("stopRecords"))) {
        return "{\"result\":{\"records\":" + (seen - seenAtStart) + ",\"wallMs\":" + ms + ",\"cpuMs\":" + (cpuMs() - cpuAtStart)
            + ",\"peakRssBytes\":" + peakRssBytes() + ",\"counts\":" + Arrays.toString(counts) + ",\"sums\":" + Arrays.toString(sums) + "}}";
      }
    }
  }

  public static void main(String[] args) throws Exception {
    for (String arg : args) options.put(arg.substring(0, arg.indexOf('=')), arg.substring(arg.indexOf('=') + 1));
    List<AutoCloseable> opened = new ArrayList<>();
    pass(open(options.get("groupId") + "-warm", opened), 2500);
    opened.get(0).close();
    System.out.println(pass(open(options.get("groupId"), opened), number("measureMs")));
    Runtime.getRuntime().halt(0);
  }
}
