import java.time.Duration;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.kafka.connect.mirror.MirrorClient;
import org.apache.kafka.connect.mirror.RemoteClusterUtils;

/**
 * Prints what Java's own client library makes of a cluster's heartbeats and checkpoints.
 * Arguments: BOOTSTRAP UPSTREAM_ALIAS GROUP.
 */
public class AskMirrorClient {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
        try (var client = new MirrorClient(settings)) {
            System.out.println("upstream " + new TreeSet<>(client.upstreamClusters()));
            System.out.println("hops " + client.replicationHops(args[1]));
            System.out.println("topics " + new TreeSet<>(client.remoteTopics(args[1])));
        }
        var offsets = new TreeMap<String, String>();
        RemoteClusterUtils.translateOffsets(settings, args[1], args[2], Duration.ofMinutes(2))
                .forEach((partition, commit) -> offsets.put(partition.toString(), commit.offset() + ":" + commit.metadata()));
        System.out.println("offsets " + offsets);
    }
}
