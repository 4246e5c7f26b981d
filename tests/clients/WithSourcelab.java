import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.sourcelab.kafka.connect.apiclient.Configuration;
import org.sourcelab.kafka.connect.apiclient.KafkaConnectClient;
import org.sourcelab.kafka.connect.apiclient.request.dto.ConnectorPluginConfigDefinition;
import org.sourcelab.kafka.connect.apiclient.request.dto.NewConnectorDefinition;
import org.sourcelab.kafka.connect.apiclient.request.post.PostConnectorRestart;
import org.sourcelab.kafka.connect.apiclient.rest.exceptions.ResourceNotFoundException;

/**
 * A connector's whole life through org.sourcelab's client, used as AKHQ uses it.
 * Arguments: the worker's URL, the connector's name, the topic that it will write, and its config as JSON.
 */
public final class WithSourcelab {
    private static final int DEADLINE_SECONDS = 100;

    private final KafkaConnectClient client;
    private final String name;

    private WithSourcelab(String url, String name) {
        this.client = new KafkaConnectClient(new Configuration(url));
        this.name = name;
    }

    public static void main(String[] arguments) throws Exception {
        var scenario = new WithSourcelab(arguments[0], arguments[1]);
        var config = new ObjectMapper().readValue(arguments[3], new TypeReference<Map<String, String>>() { });
        scenario.buildForms();
        scenario.create(config, arguments[2]);
        scenario.operate(config);
        scenario.delete();
    }

    /** AKHQ gets each plugin's form by validating a config that is nearly empty. */
    private void buildForms() {
        expect("4.3.1", client.getConnectServerVersion().getVersion());
        var plugins = client.getConnectorPlugins();
        expect(4, plugins.size());
        for (var plugin : plugins) {
            var config = Map.of("connector.class", plugin.getClassName(), "topics", "getPlugins");
            var form = client.validateConnectorPluginConfig(
                new ConnectorPluginConfigDefinition(plugin.getClassName(), config));
            var keys = form.getConfigs().stream().map(key -> key.getDefinition().getName()).toList();
            expect(true, form.getErrorCount() > 0 && keys.containsAll(List.of("name", "source.cluster.alias")));
        }
    }

    private void create(Map<String, String> config, String remoteTopic) throws InterruptedException {
        expect(name, client.addConnector(new NewConnectorDefinition(name, config)).getName());
        waitForStates("RUNNING", "RUNNING");
        var all = client.getConnectorsWithAllExpandedMetadata();
        expect("source", all.getDefinitionForConnector(name).getType());
        expect(all.getDefinitionForConnector(name).getTasks().get(0).getTask(),
            all.getStatusForConnector(name).getTasks().get(0).getId());
        expect(name, client.getConnectorTasks(name).iterator().next().getId().getConnector());
        expect("RUNNING", client.getConnectorTaskStatus(name, 0).getState());
        waitFor(List.of(remoteTopic), () -> client.getConnectorTopics(name).getTopics());
    }

    private void operate(Map<String, String> config) throws InterruptedException {
        client.pauseConnector(name);
        waitForStates("PAUSED", "PAUSED");
        client.resetConnectorTopics(name);
        client.resumeConnector(name);
        waitForStates("RUNNING", "RUNNING");
        client.restartConnector(name);
        client.restartConnectorTask(name, 0);
        client.restartConnector(new PostConnectorRestart(name).withIncludeTasks(true));

        var changed = new HashMap<>(config);
        changed.putAll(Map.of("name", name, "refresh.topics.interval.seconds", "7"));
        client.updateConnectorConfig(name, changed);
        expect(changed, client.getConnectorConfig(name));
        waitForStates("RUNNING", "RUNNING");
    }

    private void delete() throws InterruptedException {
        client.stopConnector(name);
        waitForStates("STOPPED");
        client.deleteConnector(name);
        waitForStates();
        expect(List.of(), List.copyOf(client.getConnectors()));
    }

    /** The connector's state and then its tasks', or none when it has no status. */
    private List<String> states() {
        try {
            var status = client.getConnectorStatus(name);
            var states = new ArrayList<>(List.of(status.getConnector().get("state")));
            status.getTasks().forEach(task -> states.add(task.getState()));
            return states;
        } catch (ResourceNotFoundException noStatus) {
            return List.of();
        }
    }

    private void waitForStates(String... expected) throws InterruptedException {
        waitFor(List.of(expected), this::states);
    }

    private static void waitFor(Object expected, Supplier<Object> probe) throws InterruptedException {
        var deadline = Instant.now().plusSeconds(DEADLINE_SECONDS);
        var found = probe.get();
        while (!expected.equals(found) && Instant.now().isBefore(deadline)) {
            Thread.sleep(100);
            found = probe.get();
        }
        expect(expected, found);
    }

    private static void expect(Object expected, Object found) {
        if (!expected.equals(found)) {
            throw new AssertionError("expected " + expected + ", found " + found);
        }
    }
}
