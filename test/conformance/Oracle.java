import com.fasterxml.jackson.core.json.JsonWriteFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.json.JsonMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.Map;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.message.RequestHeaderData;
import org.apache.kafka.common.message.ResponseHeaderData;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.protocol.Message;
import org.apache.kafka.common.protocol.ObjectSerializationCache;

/** Answers each line of standard input with a line of JSON, using only Apache Kafka's own classes. */
public class Oracle {
    static final String MESSAGES = "org.apache.kafka.common.message.";
    // JSON.parse would round 64-bit numbers.
    static final ObjectMapper JSON = JsonMapper.builder().enable(JsonWriteFeature.WRITE_NUMBERS_AS_STRINGS).build();

    public static void main(String[] args) throws Exception {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        for (String line; (line = in.readLine()) != null; ) {
            Object answer;
            try {
                answer = Map.of("value", answer(line.split(" ")));
            } catch (Exception e) {
                answer = Map.of("error", String.valueOf(e.getCause() == null ? e : e.getCause()));
            }
            out.println(JSON.writeValueAsString(answer));
        }
        out.flush();
    }

    static Object answer(String[] words) throws Exception {
        if (words[0].equals("errors")) return errors();
        if (words[0].equals("definition")) return definition(words[1]);
        return rewrite(words[0], words[1], Short.parseShort(words[2]), HexFormat.of().parseHex(words[3]));
    }

    static Object errors() {
        var errors = new ArrayList<Object>();
        for (Errors error : Errors.values()) {
            boolean retriable = error.exception() instanceof RetriableException;
            errors.add(Map.of("name", error.name(), "code", error.code(), "retriable", retriable));
        }
        return errors;
    }

    static String definition(String name) throws Exception {
        try (var stream = Errors.class.getResourceAsStream("/common/message/" + name + ".json")) {
            return new String(stream.readAllBytes(), StandardCharsets.UTF_8);
        }
    }

    /** Parses a header, if the kind has one, and a body. Gives both written again, and the body's fields. */
    static Object rewrite(String kind, String className, short version, byte[] bytes) throws Exception {
        Class<?> type = Class.forName(MESSAGES + className);
        var body = (ApiMessage) type.getConstructor().newInstance();
        var buffer = ByteBuffer.wrap(bytes);
        var in = new ByteBufferAccessor(buffer);
        String header = "";
        if (kind.equals("request")) {
            short headerVersion = ApiMessageType.fromApiKey(body.apiKey()).requestHeaderVersion(version);
            var parsed = new RequestHeaderData(in, headerVersion);
            header = hex(parsed.setRequestApiKey(body.apiKey()).setRequestApiVersion(version), headerVersion);
        } else if (kind.equals("response")) {
            short headerVersion = ApiMessageType.fromApiKey(body.apiKey()).responseHeaderVersion(version);
            header = hex(new ResponseHeaderData(in, headerVersion), headerVersion);
        }
        body.read(in, version);
        Object fields = Class.forName(MESSAGES + className + "JsonConverter")
            .getMethod("write", type, short.class, boolean.class)
            .invoke(null, body, version, false);
        return Map.of("hex", header + hex(body, version), "fields", fields);
    }

    static String hex(Message message, short version) {
        var cache = new ObjectSerializationCache();
        var buffer = ByteBuffer.allocate(message.size(cache, version));
        message.write(new ByteBufferAccessor(buffer), cache, version);
        return HexFormat.of().formatHex(buffer.array());
    }
}
