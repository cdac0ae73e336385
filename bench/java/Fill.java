import static java.nio.charset.StandardCharsets.US_ASCII;

import java.util.*;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Fills topics with JSON events. Record n goes to lane n % lanes (a lane is one partition of one topic) and
 * takes its value and headers from entry n % size of a pool that is far larger than any batch. The result
 * lists each entry's probe, from which the checksum of any partial read follows.
 */
public class Fill {
  static final String[] TYPES = {"order.created", "order.paid", "cart.updated", "page.viewed", "user.login", "item.shipped"};
  static final String[] WORDS = ("red blue green large small cotton steel wooden wireless organic classic travel kitchen garden "
      + "shirt lamp chair cable bottle notebook jacket speaker blanket charger backpack mug kettle helmet").split(" ");
  static final String[] HEADERS = {"trace-id", "request-id", "tenant", "span-id", "source", "schema", "session", "region"};
  static final byte[] HEX = "0123456789abcdef".getBytes(US_ASCII);
  static final int TRANSACTION_RECORDS = 10_000;
  static final Random random = new Random(1);
  static final Map<String, String> options = new HashMap<>();

  static int number(String name) {
    return Integer.parseInt(options.get(name));
  }

  static String pick(String[] choices) {
    return choices[random.nextInt(choices.length)];
  }

  static String hex(int length) {
    StringBuilder text = new StringBuilder();
    while (text.length() < length) text.append((char) HEX[random.nextInt(16)]);
    return text.toString();
  }

  static byte[] event(int id, int size) {
    StringBuilder json = new StringBuilder("{\"id\":" + id);
    if (size >= 60) json.append(",\"type\":\"" + pick(TYPES) + "\"");
    if (size >= 100) json.append(",\"user\":\"u-" + hex(8) + "\",\"at\":" + (1_750_000_000_000L + id));
    if (size >= 220) {
      json.append(",\"items\":[");
      do {
        json.append("{\"sku\":\"" + hex(6) + "\",\"name\":\"" + pick(WORDS) + " " + pick(WORDS) + "\",\"qty\":"
            + (1 + random.nextInt(9)) + ",\"price\":" + random.nextInt(20_000) / 100.0 + "},");
      } while (json.length() + 90 < size);
      json.setCharAt(json.length() - 1, ']');
    }
    json.append(",\"note\":\"");
    while (json.length() < size) json.append(pick(WORDS)).append(' ');
    json.setLength(size - 2);
    return json.append("\"}").toString().getBytes(US_ASCII);
  }

  /** Ends in the number, in hex, after digits that look random. */
  static byte[] key(long n, int size) {
    if (size == 0) return null;
    byte[] key = new byte[size];
    long noise = (n + 1) * 0x9e3779b97f4a7c15L;
    for (int i = 0; i < size; i++) key[size - 1 - i] = HEX[(int) (i < 7 ? n >> 4 * i : Long.rotateLeft(noise, 5 * i)) & 15];
    return key;
  }

  public static void main(String[] args) {
    for (String arg : args) options.put(arg.substring(0, arg.indexOf('=')), arg.substring(arg.indexOf('=') + 1));
    String[] topics = options.get("topics").split(",");
    int partitions = number("partitions"), lanes = topics.length * partitions, keyBytes = number("keyBytes");
    int keys = number("keys"), records = number("records");
    boolean transactional = Boolean.parseBoolean(options.get("transactional"));

    // A multiple of 16, so that the last digit of the key repeats with the pool.
    int size = Math.min(65_536, Math.max(16, 32_000_000 / number("valueBytes") / 16 * 16));
    byte[][] values = new byte[size][];
    List<List<Header>> headers = new ArrayList<>();
    int[] probes = new int[size], jsonProbes = new int[size];
    for (int i = 0; i < size; i++) {
      int id = 100_000 + random.nextInt(900_000);
      int varying = number("valueBytes") * number("varyPercent") / 100;
      byte[] value = values[i] = event(id, number("valueBytes") - varying + random.nextInt(2 * varying + 1));
      byte[] key = key(i, keyBytes);
      int rest = key == null ? 0 : key.length + key[key.length - 1];
      headers.add(new ArrayList<>());
      for (int h = 0; h < number("headers"); h++) {
        String text = hex(8 + random.nextInt(17));
        headers.get(i).add(new RecordHeader(HEADERS[h], text.getBytes(US_ASCII)));
        rest += text.length();
      }
      probes[i] = rest + value.length + 256 * value[11] + 65_536 * value[value.length - 3];
      jsonProbes[i] = rest + id;
    }

    Properties config = new Properties();
    config.put("bootstrap.servers", options.get("brokers"));
    config.put("batch.size", options.get("batchBytes"));
    config.put("compression.type", options.get("compression"));
    config.put("linger.ms", number("batchBytes") == 0 ? "0" : "2000");
    config.put("buffer.memory", number("batchBytes") == 0 ? "4000000" : "100000000");
    config.put("max.request.size", "8000000");
    config.put("max.block.ms", "600000");
    config.put("delivery.timeout.ms", "600000");
    if (transactional) config.put("transactional.id", topics[0]);
    AtomicReference<Exception> failure = new AtomicReference<>();
    Callback check = (metadata, error) -> failure.compareAndSet(null, error);
    try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
      if (transactional) producer.initTransactions();
      for (int first = 0; first < records && failure.get() == null; first += TRANSACTION_RECORDS) {
        // One transaction in twenty is first written and aborted, then written again.
        for (int aborts = transactional && first / TRANSACTION_RECORDS % 20 == 1 ? 1 : 0; aborts >= 0; aborts--) {
          if (transactional) producer.beginTransaction();
          for (int n = first; n < Math.min(records, first + TRANSACTION_RECORDS); n++) {
            int lane = n % lanes;
            producer.send(new ProducerRecord<>(topics[lane / partitions], lane % partitions,
                key(keys == 0 ? n : n % keys, keyBytes), values[n % size], headers.get(n % size)), check);
          }
          if (!transactional) continue;
          producer.flush();
          if (aborts > 0) producer.abortTransaction();
          else producer.commitTransaction();
        }
      }
    }
    if (failure.get() != null) throw new IllegalStateException(failure.get());
    System.out.println("{\"result\":{\"bytes\":" + Arrays.toString(probes) + ",\"json\":" + Arrays.toString(jsonProbes) + "}}");
  }
}
