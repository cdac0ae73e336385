import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.consumer.ConsumerPartitionAssignor.*;
import org.apache.kafka.clients.consumer.internals.ConsumerProtocol;
import org.apache.kafka.common.*;

/**
 * Runs Apache's assignors, one group per line.
 * In: the assignor's name, then `topic name racks...` for each topic (a comma-separated list per partition) and
 * `member id instanceId subscription` for each member, all separated by `;`.
 * Out: `id assignment userData` for each member, where userData is what it would send next. Bytes are in base64.
 * The line is empty if the assignor gave up.
 */
public class AssignorOracle {
  public static void main(String[] args) throws Exception {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    for (String line; (line = in.readLine()) != null; ) {
      try {
        out.println(answer(line.split(";")));
      } catch (IllegalStateException gaveUp) {
        out.println();
      }
    }
  }

  static String answer(String[] entries) {
    List<PartitionInfo> partitions = new ArrayList<>();
    Map<String, Node> nodeByRack = new HashMap<>();
    Map<String, Subscription> subscriptions = new HashMap<>();
    for (String entry : entries) {
      String[] words = entry.split(" ");
      if (words[0].equals("topic")) {
        for (int i = 2; i < words.length; i++) {
          Node[] replicas = Arrays.stream(words[i].split(","))
              .map(rack -> nodeByRack.computeIfAbsent(rack, r -> new Node(nodeByRack.size(), r, 9092, r)))
              .toArray(Node[]::new);
          partitions.add(new PartitionInfo(words[1], i - 2, replicas[0], replicas, replicas));
        }
      } else if (words[0].equals("member")) {
        Subscription subscription = ConsumerProtocol.deserializeSubscription(ByteBuffer.wrap(Base64.getDecoder().decode(words[3])));
        subscription.setGroupInstanceId(Optional.of(words[2]).filter(id -> !id.isEmpty()));
        subscriptions.put(words[1], subscription);
      }
    }
    Cluster cluster = new Cluster("oracle", nodeByRack.values(), partitions, Set.of(), Set.of());
    StringJoiner answer = new StringJoiner(";");
    assignor(entries[0]).assign(cluster, new GroupSubscription(subscriptions)).groupAssignment().forEach((id, share) -> {
      answer.add(id + " " + base64(ConsumerProtocol.serializeAssignment(share)) + " " + base64(nextUserData(entries[0], share)));
    });
    return answer.toString();
  }

  @SuppressWarnings("removal")
  static ByteBuffer nextUserData(String name, Assignment share) {
    ConsumerPartitionAssignor assignor = assignor(name);
    assignor.onAssignment(share, new ConsumerGroupMetadata("group", 7, "member", Optional.empty()));
    return assignor.subscriptionUserData(Set.of());
  }

  static ConsumerPartitionAssignor assignor(String name) {
    return List.of(new RangeAssignor(), new RoundRobinAssignor(), new StickyAssignor(), new CooperativeStickyAssignor())
        .stream().filter(assignor -> assignor.name().equals(name)).findFirst().orElseThrow();
  }

  static String base64(ByteBuffer buffer) {
    if (buffer == null) return "";
    byte[] bytes = new byte[buffer.remaining()];
    buffer.get(bytes);
    return Base64.getEncoder().encodeToString(bytes);
  }
}
