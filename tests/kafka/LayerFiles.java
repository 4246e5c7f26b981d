import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.utils.Utils;
import org.apache.kafka.connect.mirror.MirrorMakerConfig;
import org.apache.kafka.connect.mirror.MirrorSourceConnector;
import org.apache.kafka.connect.mirror.SourceAndTarget;

/** Prints one line for each mm2.properties file: its flows as Java lays them out, in the JSON of `tain check`. */
public class LayerFiles {
    public static void main(String[] files) throws Exception {
        for (String file : files) {
            Map<String, String> settings = Utils.propsToStringMap(Utils.loadProps(file));
            // This key reaches no flow, and saves a scan of the class path.
            settings.put("plugin.discovery", "service_load");
            MirrorMakerConfig config = new MirrorMakerConfig(settings);
            List<Object> flows = new ArrayList<>();
            for (SourceAndTarget pair : config.clusterPairs()) {
                flows.add(Map.of(
                        "source", pair.source(),
                        "target", pair.target(),
                        "worker", config.workerConfig(pair),
                        "connector", config.connectorBaseConfig(pair, MirrorSourceConnector.class)));
            }
            System.out.println(new ObjectMapper().writeValueAsString(flows));
        }
    }
}
