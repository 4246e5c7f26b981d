"""A connector's whole life through kafka-connect-py: its command line, and its library where that has more."""

import json
from typing import Any

from click.testing import CliRunner
from kafka_connect import KafkaConnect
from kafka_connect.cli import cli
from scenario import Scenario, states, wait_for


def main() -> None:
    url, name, remote_topic, config = Scenario.from_arguments()
    library = KafkaConnect(url)

    def command(*arguments: str) -> Any:
        result = CliRunner().invoke(cli, ["--url", url, *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout or "null")

    def wait_for_states(*expected: str) -> None:
        wait_for(list(expected), lambda: states(command("status", name)))

    assert command("info")["kafka_cluster_id"]
    assert config["connector.class"] in [plugin["class"] for plugin in command("list-plugins")]
    assert library.validate_connector_config("MirrorSourceConnector", config | {"name": name})["error_count"] == 0

    assert command("create", "--config-data", json.dumps({"name": name, "config": config}))["name"] == name
    wait_for_states("RUNNING", "RUNNING")
    assert command("config", name) == config | {"name": name}
    assert command("list", "--state", "running") == [name]
    assert command("list-tasks", name)[0]["id"] == {"connector": name, "task": 0}
    assert command("task-status", name, "0")["state"] == "RUNNING"
    wait_for({name: {"topics": [remote_topic]}}, lambda: command("list-topics", name))

    command("pause", name)
    wait_for_states("PAUSED", "PAUSED")
    command("reset-topics", name)
    wait_for({name: {"topics": []}}, lambda: command("list-topics", name))
    command("resume", "--all")
    wait_for_states("RUNNING", "RUNNING")

    assert states(library.restart_connector(name, include_tasks=True)) == ["RESTARTING", "RESTARTING"]
    wait_for_states("RUNNING", "RUNNING")
    command("restart", name)
    command("restart-task", name, "0")
    changed = config | {"refresh.topics.interval.seconds": "7"}
    assert command("update", name, "--config-data", json.dumps(changed))["config"] == changed | {"name": name}
    wait_for_states("RUNNING", "RUNNING")

    library.stop_connector(name)
    wait_for_states("STOPPED")
    command("delete", name)
    assert command("list") == []


if __name__ == "__main__":
    main()
