import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * A Streams application that knows nothing of mirroring. Each event's value is a number.
 *
 * <p>Arguments: the input topic, and then settings as KEY=VALUE.
 */
public final class CountEvents {
    public static void main(String[] arguments) {
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> events = builder.stream(arguments[0]);

        events.groupBy((key, value) -> "user-" + number(value) % 50, Grouped.as("users")).count(Materialized.as("users"));

        // With no grace, a store that has been restored from too late a window drops these.
        events.groupByKey().windowedBy(TimeWindows.ofSizeWithNoGrace(Duration.ofSeconds(1))).count(Materialized.as("seconds"));

        JoinWindows ever = JoinWindows.ofTimeDifferenceAndGrace(Duration.ofHours(4), Duration.ofHours(4));
        halves(events, 0)
                .join(halves(events, 1), String::concat, ever, StreamJoined.<String, String, String>as("halves").withName("halves"))
                .groupByKey()
                .count(Materialized.as("pairs"));

        Properties settings = new Properties();
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        for (int index = 1; index < arguments.length; index++) {
            String[] setting = arguments[index].split("=", 2);
            settings.put(setting[0], setting[1]);
        }
        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    /** The even events or the odd ones, each under the key that it shares with its neighbour. */
    private static KStream<String, String> halves(KStream<String, String> events, int remainder) {
        return events.filter((key, value) -> number(value) % 2 == remainder).selectKey((key, value) -> "pair-" + number(value) / 2);
    }

    private static long number(String value) {
        return Long.parseLong(value);
    }
}
