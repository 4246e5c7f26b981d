import java.util.Map;
import java.util.Set;
import java.util.function.IntPredicate;
import java.util.function.Predicate;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/**
 * Refuses the topics and configs that hosted services refuse, as their documentation says. A topic belongs to the service
 * whose name is in its own. Where the documentation leaves a config open, the model refuses it.
 */
public final class HostedPolicy implements CreateTopicPolicy, AlterConfigPolicy {
    private static final long MIB = 1 << 20;
    private static final long MINUTE = 60_000;
    private static final long DAY = 24 * 60 * MINUTE;
    private static final Predicate<String> ANY = value -> true;

    /** Of any other config, every value is refused if the service is strict, and taken if it is not. */
    private record Service(IntPredicate factor, boolean isStrict, Map<String, Predicate<String>> limits, Set<String> taken) {}

    private static final Set<String> BASICS = Set.of("cleanup.policy", "retention.ms", "retention.bytes", "message.timestamp.type");

    private static final Map<String, Service> SERVICES = Map.of(
            "confluent", new Service(factor -> factor == 3, true, Map.of(
                    "segment.bytes", between(50 * MIB, 1024 * MIB),
                    "segment.ms", between(10 * MINUTE, Long.MAX_VALUE),
                    "max.message.bytes", between(0, 8 * MIB),
                    "min.insync.replicas", between(1, 2),
                    "delete.retention.ms", between(0, 701 * DAY),
                    "max.compaction.lag.ms", between(7 * DAY, Long.MAX_VALUE),
                    "min.compaction.lag.ms", ANY,
                    "min.cleanable.dirty.ratio", ANY,
                    "message.timestamp.difference.max.ms", ANY), BASICS),
            "mskexpress", new Service(factor -> true, true, Map.of(
                    "compression.type", ANY,
                    "delete.retention.ms", ANY,
                    "max.message.bytes", ANY,
                    "min.compaction.lag.ms", ANY,
                    "max.compaction.lag.ms", between(7 * DAY, Long.MAX_VALUE),
                    "message.timestamp.before.max.ms", ANY,
                    "message.timestamp.after.max.ms", ANY), BASICS),
            "mskserverless", new Service(factor -> true, true, Map.of(
                    "compression.type", ANY,
                    "max.message.bytes", between(0, 8 * MIB),
                    "message.timestamp.difference.max.ms", ANY), BASICS),
            "eventhubs", new Service(factor -> true, true, Map.of(
                    "retention.ms", between(60 * MINUTE, 90 * DAY),
                    "delete.retention.ms", ANY,
                    "min.compaction.lag.ms", ANY), Set.of("cleanup.policy", "message.timestamp.type")),
            "redpanda", new Service(factor -> factor % 2 == 1, false, Map.of(
                    "segment.ms", ANY.negate(),
                    "max.message.bytes", between(0, 8 * MIB)), Set.of()),
            "warpstream", new Service(factor -> true, false, Map.of(), Set.of()),
            "aiven", new Service(factor -> factor >= 2, true, Map.of(
                    "delete.retention.ms", between(MINUTE, 7 * DAY),
                    "max.message.bytes", between(0, 20 * MIB),
                    "min.insync.replicas", between(1, 2),
                    "unclean.leader.election.enable", ANY,
                    "message.timestamp.before.max.ms", ANY,
                    "message.timestamp.after.max.ms", ANY), BASICS));

    @Override
    public void validate(CreateTopicPolicy.RequestMetadata request) {
        Service service = serviceOf(request.topic());
        if (service == null) {
            return;
        }
        if (request.replicationFactor() != null && !service.factor().test(request.replicationFactor())) {
            throw new PolicyViolationException("replication factor " + request.replicationFactor() + " is not allowed");
        }
        check(service, request.configs());
    }

    @Override
    public void validate(AlterConfigPolicy.RequestMetadata request) {
        Service service = serviceOf(request.resource().name());
        if (service == null) {
            return;
        }
        check(service, request.configs());
    }

    private static Service serviceOf(String topic) {
        return SERVICES.keySet().stream().filter(topic::contains).findAny().map(SERVICES::get).orElse(null);
    }

    private static void check(Service service, Map<String, String> configs) {
        configs.forEach((key, value) -> {
            Predicate<String> otherwise = service.isStrict() && !service.taken().contains(key) ? ANY.negate() : ANY;
            if (value != null && !service.limits().getOrDefault(key, otherwise).test(value)) {
                throw new PolicyViolationException("the service does not allow this value of " + key);
            }
        });
    }

    private static Predicate<String> between(long least, long most) {
        return value -> Long.parseLong(value) >= least && Long.parseLong(value) <= most;
    }

    @Override
    public void configure(Map<String, ?> configs) {}

    @Override
    public void close() {}
}
