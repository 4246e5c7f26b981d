"""What the Python clients' scenarios share: their arguments, and waiting."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

DEADLINE_SECONDS = 100


class Scenario(NamedTuple):
    """A worker, a source connector to run on it, and the topic that it will write."""

    url: str
    name: str
    remote_topic: str
    config: dict[str, str]

    @classmethod
    def from_arguments(cls) -> "Scenario":
        url, name, remote_topic, config = sys.argv[1:]
        return cls(url, name, remote_topic, json.loads(config))


def wait_for(expected: object, probe: Callable[[], object]) -> None:
    """Call `probe` until it returns `expected`. A client raises on a 404, so an error counts as not yet."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while True:
        try:
            found = probe()
        except Exception as error:
            found = error
        if found == expected:
            return
        if time.monotonic() > deadline:
            raise TimeoutError(f"expected {expected!r}, found {found!r}")
        time.sleep(0.1)


def states(status: dict[str, Any]) -> list[str]:
    """The connector's state, and then its tasks'."""
    return [instance["state"] for instance in [status["connector"], *status["tasks"]]]
