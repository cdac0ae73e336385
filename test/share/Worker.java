import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Apache's share consumer as a slow worker: prints each offset that it accepts. Arguments: brokers, group, topic. */
public class Worker {
  public static void main(String[] args) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", args[0], "group.id", args[1], "max.poll.records", "5",
        "share.acquire.mode", "record_limit");
    var consumer = new KafkaShareConsumer<>(config, new StringDeserializer(), new StringDeserializer());
    consumer.subscribe(List.of(args[2]));
    while (true) {
      for (var record : consumer.poll(Duration.ofMillis(200))) {
        Thread.sleep(20);
        System.out.println(record.offset());
      }
    }
  }
}
