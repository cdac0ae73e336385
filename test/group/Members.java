import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Java consumers on their default settings, many to a JVM. Reads "start ID CLIENT GROUP TOPIC..." and "stop ID". */
public class Members {
  static final Set<String> running = ConcurrentHashMap.newKeySet();

  public static void main(String[] args) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      var words = List.of(line.split(" "));
      if (words.get(0).equals("stop")) {
        running.remove(words.get(1));
      } else {
        running.add(words.get(1));
        new Thread(() -> consume(args[0], words.get(1), words.get(2), words.get(3), words.subList(4, words.size()))).start();
      }
    }
    System.exit(0);
  }

  static void consume(String brokers, String id, String clientId, String groupId, List<String> topics) {
    Map<String, Object> settings =
        Map.of("bootstrap.servers", brokers, "client.id", clientId, "group.id", groupId, "auto.offset.reset", "earliest");
    try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
      consumer.subscribe(topics);
      while (running.contains(id)) {
        for (var record : consumer.poll(Duration.ofMillis(200))) {
          System.out.println(id + " " + record.topic() + " " + record.partition() + " " + record.offset());
        }
      }
    } catch (RuntimeException error) {
      System.out.println(id + " failed " + error.getClass().getSimpleName());
    }
    System.out.println(id + " ended");
  }
}
