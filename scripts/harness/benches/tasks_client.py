"""weir's peer on Cloud Tasks. It prints how many tasks it has listed in each queue."""

import json
import sys
from typing import Any

import requests

API, LOCATION = sys.argv[1:]

SESSION = requests.Session()
# Otherwise it searches the environment for a proxy at each request.
SESSION.trust_env = False


def get(path: str) -> Any:
    answer = SESSION.get(f"{API}/v2beta3/{path}", timeout=60)
    answer.raise_for_status()
    return answer.json()


def count_tasks(queue: Any) -> int:
    if not int(queue["stats"].get("tasksCount", 0)):
        return 0
    return len(get(f"{queue['name']}/tasks?pageSize=250")["tasks"])


def main() -> None:
    queues = get(f"{LOCATION}/queues?readMask=name,state,rateLimits,retryConfig,stats")["queues"]
    print(json.dumps({queue["name"].rpartition("/")[2]: count_tasks(queue) for queue in queues}))


if __name__ == "__main__":
    main()
