"""A connector's whole life through kafka-connect-api, which creates by PUT and also manages loggers."""

from kafka_connect_api.kafka_connect_api import Api, Cluster, Connector
from scenario import Scenario, states, wait_for


def main() -> None:
    url, name, remote_topic, config = Scenario.from_arguments()
    cluster = Cluster(Api(url=url))
    connector = Connector(cluster, name)

    def wait_for_states(*expected: str) -> None:
        wait_for(list(expected), lambda: states(connector.status))

    assert cluster.version.startswith("4.") and cluster.kafka_cluster
    assert cluster.root_logger["level"] == "INFO"
    assert "root" in cluster.set_logger_log_level("root", "WARN")
    assert cluster.root_logger["level"] == "WARN"

    connector.config = config
    assert connector.exists() and list(cluster.connectors) == [name]
    assert connector.config == config | {"name": name}
    wait_for_states("RUNNING", "RUNNING")
    assert [task.is_running() for task in connector.tasks] == [True]
    wait_for([remote_topic], lambda: cluster.api.get(f"/connectors/{name}/topics")[name]["topics"])

    connector.pause()
    wait_for_states("PAUSED", "PAUSED")
    connector.restart_all_tasks()
    connector.resume()
    wait_for_states("RUNNING", "RUNNING")
    connector.restart()

    connector.config = config | {"refresh.topics.interval.seconds": "7"}
    wait_for(["7"], lambda: [task.config["refresh.topics.interval.seconds"] for task in connector.tasks])
    wait_for_states("RUNNING", "RUNNING")

    connector.delete()
    assert cluster.connectors == {}


if __name__ == "__main__":
    main()
