import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.FileOutputStream;
import java.nio.ByteBuffer;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.record.internal.MemoryRecords;
import org.apache.kafka.common.record.internal.MemoryRecordsBuilder;

/**
 * Writes the events of the end-to-end benchmark to a file, in batches built by the Java producer's own builder.
 * Arguments: file, compression, value bytes, headers, batch bytes, total value bytes.
 */
public class Segment {
  public static void main(String[] args) throws Exception {
    Compression compression = Compression.of(args[1]).build();
    int valueBytes = Integer.parseInt(args[2]), batchBytes = Integer.parseInt(args[4]);
    int records = Integer.parseInt(args[5]) / valueBytes;
    long checksum = 0, jsonChecksum = 0;
    float ratio = 1;
    MemoryRecordsBuilder batch = null;
    try (var file = new FileOutputStream(args[0]).getChannel()) {
      for (int n = 0; n < records; n++) {
        int id = 100_000 + Fill.random.nextInt(900_000);
        byte[] key = Fill.key(n, 10), value = Fill.event(id, valueBytes);
        int rest = key.length + key[9];
        Header[] headers = new Header[Integer.parseInt(args[3])];
        for (int h = 0; h < headers.length; h++) {
          headers[h] = new RecordHeader(Fill.HEADERS[h], Fill.hex(8 + Fill.random.nextInt(17)).getBytes(US_ASCII));
          rest += headers[h].value().length;
        }
        checksum += rest + value.length + value[11] + value[value.length - 3];
        jsonChecksum += rest + id;
        long timestamp = 1_750_000_000_000L + n / 50;
        if (batch != null && !batch.hasRoomFor(timestamp, key, value, headers)) {
          file.write(batch.build().buffer());
          // The producer fills a batch up to its estimated compressed size.
          ratio = (float) batch.compressionRatio();
          batch = null;
        }
        if (batch == null) {
          batch = MemoryRecords.builder(ByteBuffer.allocate(batchBytes), compression, TimestampType.CREATE_TIME, n, batchBytes);
          batch.setEstimatedCompressionRatio(ratio);
        }
        batch.append(timestamp, key, value, headers);
      }
      file.write(batch.build().buffer());
    }
    System.out.println("{\"result\":{\"records\":" + records + ",\"checksum\":" + (checksum & 0xfffffff)
        + ",\"jsonChecksum\":" + (jsonChecksum & 0xfffffff) + "}}");
  }
}
