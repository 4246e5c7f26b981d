import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Writes to the topic PREFIX + CODEC with Java's producer, for each codec: small batches to partition 0 and large ones
 * to partition 1. Arguments: BOOTSTRAP PREFIX.
 */
public class ProduceEveryCodec {
    public static void main(String[] args) throws Exception {
        for (String codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
            Map<String, Object> settings = Map.of(
                    "bootstrap.servers", args[0], "compression.type", codec, "batch.size", 500_000, "linger.ms", 60_000);
            try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                for (int batch = 0; batch < 3; batch++) {
                    writeBatch(producer, args[1] + codec, 0, 3);
                    // Over 64 KB, so that snappy and lz4 need several blocks.
                    writeBatch(producer, args[1] + codec, 1, 1000);
                }
            }
        }
    }

    private static void writeBatch(KafkaProducer<String, String> producer, String topic, int partition, int count)
            throws Exception {
        List<Future<RecordMetadata>> results = new ArrayList<>();
        for (int number = 0; number < count; number++) {
            // librdkafka can write neither the timestamp 0 nor Java's framing of snappy.
            long timestamp = number * 1000L;
            String key = number % 3 == 0 ? null : "key-" + number;
            var record = new ProducerRecord<>(topic, partition, timestamp, key, UUID.randomUUID().toString().repeat(2));
            record.headers().add("twice", null).add("twice", "é".getBytes(StandardCharsets.UTF_8));
            results.add(producer.send(record));
        }
        producer.flush();
        for (Future<RecordMetadata> result : results) {
            result.get();
        }
    }
}
