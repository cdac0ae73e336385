import com.fasterxml.jackson.databind.*;
import java.io.*;
import java.net.*;
import java.nio.channels.*;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.*;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.*;

/** Apache's own clients, driven from agent.ts: a thread per connection, a line of JSON each way. */
public class Agent {
  static final ObjectMapper JSON = new ObjectMapper(com.fasterxml.jackson.core.JsonFactory.builder()
      .streamReadConstraints(com.fasterxml.jackson.core.StreamReadConstraints.builder()
          .maxStringLength(Integer.MAX_VALUE).build()).build());
  static final long PATIENCE_MS = 45_000;
  static final Map<String, KafkaProducer<byte[], byte[]>> TRANSACTIONS = new ConcurrentHashMap<>();

  public static void main(String[] args) throws IOException {
    var server = ServerSocketChannel.open(StandardProtocolFamily.UNIX).bind(UnixDomainSocketAddress.of(args[0]), 1024);
    System.out.println("ready");
    while (true) {
      var connection = server.accept();
      new Thread(() -> serve(connection)).start();
    }
  }

  static void serve(SocketChannel connection) {
    try (connection) {
      Object reply;
      try {
        var line = new BufferedReader(Channels.newReader(connection, StandardCharsets.UTF_8)).readLine();
        reply = object("result", new Agent(JSON.readTree(line)).run());
      } catch (Throwable error) {
        reply = object("error", error + (error.getCause() == null ? "" : ", caused by " + error.getCause()));
      }
      JSON.writeValue(Channels.newOutputStream(connection), reply);
    } catch (IOException callerIsGone) {
      // Nobody is left to tell.
    }
  }

  static Map<String, Object> object(Object... pairs) {
    var map = new LinkedHashMap<String, Object>();
    for (int i = 0; i < pairs.length; i += 2) map.put((String) pairs[i], pairs[i + 1]);
    return map;
  }

  static Map<String, String> strings(JsonNode node) {
    var map = new HashMap<String, String>();
    for (var entry : node.properties()) map.put(entry.getKey(), entry.getValue().asText());
    return map;
  }

  static List<Integer> integers(JsonNode node) {
    var list = new ArrayList<Integer>();
    for (var item : node) list.add(item.asInt());
    return list;
  }

  static List<Integer> ids(List<Node> nodes) {
    return nodes.stream().map(Node::id).toList();
  }

  static byte[] bytes(JsonNode node) throws IOException {
    return node.isTextual() ? node.binaryValue() : null;
  }

  /** Brokers learn of a change a moment after the controller confirms it, so retriable errors mean "not yet". */
  static void await(String what, Callable<Boolean> condition) throws Exception {
    long deadline = System.currentTimeMillis() + PATIENCE_MS;
    Throwable last = null;
    while (System.currentTimeMillis() < deadline) {
      try {
        if (condition.call()) return;
      } catch (ExecutionException error) {
        last = error.getCause();
        if (!(last instanceof RetriableException)) throw error;
      }
      Thread.sleep(20);
    }
    throw new IllegalStateException("Gave up waiting for " + what, last);
  }

  final JsonNode request;
  final String topic;
  final String group;
  final TopicPartition partition;
  Admin admin;

  Agent(JsonNode request) {
    this.request = request;
    topic = request.path("topic").asText();
    group = request.path("group").asText();
    partition = new TopicPartition(topic, request.path("partition").asInt());
  }

  Map<String, Object> settings(Object... pairs) {
    var settings = object("bootstrap.servers", request.get("brokers").asText(), "retry.backoff.ms", 20,
        "retry.backoff.max.ms", 200, "reconnect.backoff.max.ms", 200, "enable.metrics.push", false, "metric.reporters", "");
    settings.putAll(object(pairs));
    settings.putAll(strings(request.path("clientConfig")));
    return settings;
  }

  Object run() throws Exception {
    var operation = request.get("operation").asText();
    switch (operation) {
      case "produce", "fill": return write(operation.equals("fill"));
      case "endTransaction": return endTransaction(request.get("transactionalId").asText());
      case "read": return read();
    }
    // The short request timeout gets a call past a frozen node.
    admin = Admin.create(settings("request.timeout.ms", 5000, "default.api.timeout.ms", (int) PATIENCE_MS));
    try {
      return administer(operation);
    } finally {
      admin.close(Duration.ZERO);
    }
  }

  Object administer(String operation) throws Exception {
    switch (operation) {
      case "createTopic" -> createTopic();
      case "deleteTopic" -> {
        admin.deleteTopics(List.of(topic)).all().get();
        await("the topic to go", () -> !admin.listTopics().names().get().contains(topic));
      }
      case "addPartitions" -> {
        int total = request.get("total").asInt();
        admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(total))).all().get();
        awaitLeaders(total);
      }
      case "deleteRecords" ->
        admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(request.get("before").asLong()))).all().get();
      case "setGroupConfig" -> setConfig(new ConfigResource(ConfigResource.Type.GROUP, group));
      case "setTopicConfig" -> setConfig(new ConfigResource(ConfigResource.Type.TOPIC, topic));
      case "moveLeader" -> moveLeader(request.get("nodeId").asInt());
      case "electUnclean" -> elect(ElectionType.UNCLEAN, () -> leader() >= 0);
      case "describeTopic" -> { return describeTopic(); }
      case "describeGroup" -> { return describeGroup(); }
      case "hasShareGroups" -> { return hasShareGroups(); }
      case "groupOffsets" -> { return groupOffsets(); }
      case "endOffsets" -> { return endOffsets(description().partitions().size()); }
      default -> throw new IllegalArgumentException("No such operation");
    }
    return null;
  }

  boolean hasShareGroups() throws Exception {
    var feature = admin.describeFeatures().featureMetadata().get().finalizedFeatures().get("share.version");
    return feature != null && feature.maxVersionLevel() > 0;
  }

  TopicDescription description() throws Exception {
    return admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic);
  }

  TopicPartitionInfo partitionInfo() throws Exception {
    return description().partitions().get(partition.partition());
  }

  static int leaderOf(TopicPartitionInfo info) {
    return info.leader() == null ? -1 : info.leader().id();
  }

  int leader() throws Exception {
    return leaderOf(partitionInfo());
  }

  void createTopic() throws Exception {
    var assignment = new HashMap<Integer, List<Integer>>();
    for (var replicas : request.path("replicaAssignment")) assignment.put(assignment.size(), integers(replicas));
    int count = assignment.isEmpty() ? request.path("partitions").asInt(1) : assignment.size();
    int replicas = request.path("replicationFactor").asInt(Math.min(3, admin.describeCluster().nodes().get().size()));
    var created = assignment.isEmpty() ? new NewTopic(topic, count, (short) replicas) : new NewTopic(topic, assignment);
    admin.createTopics(List.of(created.configs(strings(request.path("config")))),
        new CreateTopicsOptions().timeoutMs((int) PATIENCE_MS)).all().get();
    awaitLeaders(count);
  }

  List<String> endOffsets(int count) throws Exception {
    var wanted = new LinkedHashMap<TopicPartition, OffsetSpec>();
    for (int i = 0; i < count; i++) wanted.put(new TopicPartition(topic, i), OffsetSpec.latest());
    var found = admin.listOffsets(wanted).all().get();
    return wanted.keySet().stream().map(key -> Long.toString(found.get(key).offset())).toList();
  }

  void awaitLeaders(int count) throws Exception {
    await("every leader to answer", () -> description().partitions().size() == count && endOffsets(count) != null);
  }

  void setConfig(ConfigResource resource) throws Exception {
    var wanted = strings(request.get("config"));
    var changes = new ArrayList<AlterConfigOp>();
    wanted.forEach((key, value) -> changes.add(new AlterConfigOp(new ConfigEntry(key, value), AlterConfigOp.OpType.SET)));
    admin.incrementalAlterConfigs(Map.of(resource, changes)).all().get();
    await("the settings to apply", () -> {
      var config = admin.describeConfigs(List.of(resource)).all().get().get(resource);
      return wanted.entrySet().stream().allMatch(entry -> entry.getValue().equalsIgnoreCase(config.get(entry.getKey()).value()));
    });
  }

  /** Makes the node the preferred replica (in place of the last one, if it holds none) and elects it. */
  void moveLeader(int nodeId) throws Exception {
    var replicas = new ArrayList<>(ids(partitionInfo().replicas()));
    if (!replicas.remove((Integer) nodeId)) replicas.remove(replicas.size() - 1);
    replicas.add(0, nodeId);
    admin.alterPartitionReassignments(Map.of(partition, Optional.of(new NewPartitionReassignment(replicas)))).all().get();
    await("the new replica order", () -> ids(partitionInfo().replicas()).equals(replicas));
    elect(ElectionType.PREFERRED, () -> leader() == nodeId);
  }

  void elect(ElectionType type, Callable<Boolean> elected) throws Exception {
    await("the election", () -> {
      admin.electLeaders(type, Set.of(partition)).partitions().get();
      return elected.call();
    });
    await("the new leader to answer", () -> admin.listOffsets(Map.of(partition, OffsetSpec.latest())).all().get() != null);
  }

  Object describeTopic() throws Exception {
    var description = description();
    return object("topicId", description.topicId().toString(), "partitions", description.partitions().stream()
        .map(info -> object("partition", info.partition(), "leader", leaderOf(info),
            "replicas", ids(info.replicas()), "isr", ids(info.isr()))).toList());
  }

  Object describeGroup() throws Exception {
    var found = admin.describeConsumerGroups(List.of(group)).all().get().get(group);
    var members = found.members().stream().map(member -> object(
        "memberId", member.consumerId(), "instanceId", member.groupInstanceId().orElse(null), "clientId", member.clientId(),
        "assignment", member.assignment().topicPartitions().stream()
            .sorted(Comparator.comparing(TopicPartition::topic).thenComparing(TopicPartition::partition))
            .map(owned -> object("topic", owned.topic(), "partition", owned.partition())).toList())).toList();
    return object("state", found.groupState().toString(), "type", found.type().toString(),
        "assignor", found.partitionAssignor(), "coordinator", found.coordinator().id(), "members", members);
  }

  Object groupOffsets() throws Exception {
    var offsets = new ArrayList<Object>();
    admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get().forEach((key, value) -> {
      if (value == null) return;
      offsets.add(object("topic", key.topic(), "partition", key.partition(), "offset", Long.toString(value.offset()),
          "leaderEpoch", value.leaderEpoch().orElse(-1), "metadata", value.metadata()));
    });
    return offsets;
  }

  KafkaProducer<byte[], byte[]> producer(String transactionalId) {
    var settings = settings("max.request.size", 256 << 20, "buffer.memory", 256L << 20, "max.block.ms", PATIENCE_MS);
    if (transactionalId != null) settings.put("transactional.id", transactionalId);
    var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    if (transactionalId != null) producer.initTransactions();
    return producer;
  }

  Object write(boolean numbered) throws Exception {
    var transactionalId = request.path("transactionalId").textValue();
    var producer = transactionalId == null ? producer(null) : TRANSACTIONS.computeIfAbsent(transactionalId, id -> {
      var opened = producer(id);
      opened.beginTransaction();
      return opened;
    });
    try {
      return numbered ? fill(producer) : produce(producer);
    } finally {
      if (transactionalId == null) producer.close(Duration.ZERO);
    }
  }

  Object endTransaction(String id) {
    try (var producer = TRANSACTIONS.remove(id)) {
      if (producer == null) return null;
      if (request.get("commit").asBoolean()) producer.commitTransaction();
      else producer.abortTransaction();
    }
    // The markers are written after the call returns. A successor's start waits for them.
    producer(id).close();
    return null;
  }

  void endBatchAfter(long sent, Producer<?, ?> producer) {
    int size = request.path("recordsPerBatch").asInt();
    if (size > 0 && sent % size == 0) producer.flush();
  }

  Object produce(Producer<byte[], byte[]> producer) throws Exception {
    var sent = new ArrayList<Future<RecordMetadata>>();
    for (var item : request.get("records")) {
      var record = new ProducerRecord<>(topic, item.has("partition") ? (Integer) item.get("partition").asInt() : null,
          item.has("timestamp") ? (Long) item.get("timestamp").asLong() : null, bytes(item.path("key")), bytes(item.path("value")));
      for (var header : item.path("headers")) record.headers().add(header.get("key").asText(), bytes(header.path("value")));
      sent.add(producer.send(record));
      endBatchAfter(sent.size(), producer);
    }
    producer.flush();
    var places = new ArrayList<Object>();
    for (var future : sent) places.add(object("partition", future.get().partition(), "offset", Long.toString(future.get().offset())));
    return places;
  }

  Object fill(Producer<byte[], byte[]> producer) throws Exception {
    int partitions = producer.partitionsFor(topic).size();
    int keys = request.path("keys").asInt();
    int valueBytes = request.path("valueBytes").asInt();
    long first = request.path("first").asLong();
    long count = request.get("count").asLong();
    var random = new Random(1);
    var letters = new byte[(1 << 22) + valueBytes];
    for (int i = 0; i < letters.length; i++) letters[i] = (byte) ('a' + random.nextInt(26));
    var failure = new AtomicReference<Exception>();
    for (long number = first; number < first + count && failure.get() == null; number++) {
      var digits = (number + " ").getBytes();
      int start = random.nextInt(1 << 22);
      var value = Arrays.copyOfRange(letters, start, start + Math.max(valueBytes, digits.length - 1));
      System.arraycopy(digits, 0, value, 0, Math.min(digits.length, value.length));
      long key = keys > 0 ? number % keys : number;
      int target = request.has("partition") ? partition.partition() : (int) (key % partitions);
      producer.send(new ProducerRecord<>(topic, target, keys > 0 ? ("key-" + key).getBytes() : null, value),
          (place, error) -> failure.compareAndSet(null, error));
      endBatchAfter(number - first + 1, producer);
    }
    producer.flush();
    if (failure.get() != null) throw failure.get();
    return null;
  }

  Object read() throws Exception {
    var settings = settings("isolation.level", request.get("isolation").asText(), "fetch.max.wait.ms", 10,
        "auto.offset.reset", "earliest", "allow.auto.create.topics", false, "max.poll.records", 10_000);
    var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    try (consumer) {
      var partitions = consumer.partitionsFor(topic).stream().map(info -> new TopicPartition(topic, info.partition())).toList();
      if (partitions.isEmpty()) throw new UnknownTopicOrPartitionException(topic);
      consumer.assign(partitions);
      var ends = consumer.endOffsets(partitions);
      var records = new ArrayList<ConsumerRecord<byte[], byte[]>>();
      long deadline = System.currentTimeMillis() + PATIENCE_MS;
      while (partitions.stream().anyMatch(key -> consumer.position(key) < ends.get(key))) {
        if (System.currentTimeMillis() > deadline) throw new IllegalStateException("Did not reach " + ends);
        consumer.poll(Duration.ofMillis(50)).forEach(records::add);
      }
      records.sort(Comparator.comparing(ConsumerRecord::partition));
      return records.stream().map(record -> object("topic", topic, "partition", record.partition(),
          "offset", Long.toString(record.offset()), "timestamp", record.timestamp(), "timestampType", record.timestampType().name,
          "key", record.key(), "value", record.value(), "headers", Arrays.stream(record.headers().toArray())
              .map((Header header) -> object("key", header.key(), "value", header.value())).toList())).toList();
    }
  }
}
