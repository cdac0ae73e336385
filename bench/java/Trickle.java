import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes 1,000 records a second, each holding the monotonic time of its sending, until its input closes. */
public class Trickle {
  public static void main(String[] args) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", args[0], "linger.ms", "0");
    var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer());
    producer.partitionsFor(args[1]);
    Thread sender = new Thread(() -> {
      long start = System.nanoTime();
      for (long n = 0; ; n++) {
        LockSupport.parkNanos(start + n * 1_000_000 - System.nanoTime());
        producer.send(new ProducerRecord<>(args[1], "key-" + n, System.nanoTime() + " ".repeat(85)));
        if (n == 4000) System.out.println("warm");
      }
    });
    sender.setDaemon(true);
    sender.start();
    System.in.readAllBytes();
  }
}
