import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Writes numbered records to every topic, plainly and in transactions, until its input has a line or ends.
 * Arguments: brokers, seed, partitions, topics. It prints what became of each record, if it knows.
 */
public class Writer {
  static final int KEYS = 60;
  static final AtomicInteger NEXT_ID = new AtomicInteger();
  static volatile boolean writing = true;
  static String brokers;
  static int partitions;
  static List<String> topics;

  public static void main(String[] args) throws Exception {
    brokers = args[0];
    long seed = Long.parseLong(args[1]);
    partitions = Integer.parseInt(args[2]);
    topics = List.of(args).subList(3, args.length);
    var pool = Executors.newFixedThreadPool(2);
    // Side by side, so that their batches interleave.
    var loops = List.of(pool.submit(() -> plain(new Random(seed))), pool.submit(() -> transactions(new Random(~seed))));
    System.in.read();
    writing = false;
    try {
      for (var loop : loops) loop.get();
    } finally {
      pool.shutdownNow();
    }
  }

  static KafkaProducer<String, String> producer(String codec, Map<String, Object> more) {
    var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", brokers, "compression.type", codec,
        "request.timeout.ms", 3000, "delivery.timeout.ms", 10_000, "max.block.ms", 10_000, "linger.ms", 20,
        "enable.metrics.push", false, "metric.reporters", ""));
    settings.putAll(more);
    return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
  }

  static List<ProducerRecord<String, String>> draw(String topic, Random random) {
    var records = new ArrayList<ProducerRecord<String, String>>();
    for (int count = 20 + random.nextInt(181); count > 0; count--) {
      int key = random.nextInt(KEYS);
      records.add(new ProducerRecord<>(topic, key % partitions, "key-" + key, NEXT_ID.getAndIncrement() + " " + ".".repeat(92)));
    }
    return records;
  }

  static String describe(ProducerRecord<String, String> record) {
    return record.topic() + " " + record.value().split(" ")[0] + " " + record.key() + " " + record.partition();
  }

  static Void plain(Random random) throws Exception {
    var producers = List.of("none", "gzip", "snappy", "lz4").stream().map(codec -> producer(codec, Map.of())).toList();
    for (; writing; Thread.sleep(600)) {
      for (var topic : topics) {
        var producer = producers.get(random.nextInt(producers.size()));
        for (var record : draw(topic, random)) {
          // A write that fails may or may not be in the log. The Java consumer settles that at the end.
          producer.send(record, (place, error) -> {
            if (error == null) System.out.println("acknowledged " + describe(record) + " " + place.offset());
          });
        }
      }
    }
    for (var producer : producers) producer.close();
    return null;
  }

  /** Every other one is aborted. After a failure, a new producer with the same id ends what was open. */
  static Void transactions(Random random) throws Exception {
    for (int count = 0; ; Thread.sleep(200)) {
      var producer = producer("none", Map.of("transactional.id", "writer", "transaction.timeout.ms", 15_000));
      try {
        producer.initTransactions();
        for (; writing; Thread.sleep(600)) transact(producer, random, count++ % 2 == 0);
        return null;
      } catch (org.apache.kafka.common.KafkaException | ExecutionException | IllegalStateException failure) {
        System.out.println("failed " + failure.toString().replace('\n', ' '));
      } finally {
        producer.close(java.time.Duration.ZERO);
      }
    }
  }

  static void transact(Producer<String, String> producer, Random random, boolean aborts) throws Exception {
    var records = topics.stream().flatMap(topic -> draw(topic, random).stream()).toList();
    if (aborts) for (var record : records) System.out.println("aborted " + describe(record));
    producer.beginTransaction();
    var sent = records.stream().map(producer::send).toList();
    for (var each : sent) each.get();
    Thread.sleep(random.nextInt(500));
    if (aborts) {
      producer.abortTransaction();
      return;
    }
    producer.commitTransaction();
    for (int i = 0; i < sent.size(); i++) {
      System.out.println("acknowledged " + describe(records.get(i)) + " " + sent.get(i).get().offset());
    }
  }
}
