"""The pictures in screenshots/: which keys lead to each, in the demo."""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.screens import picture
from harness.screens.console import console
from harness.system import CHECKOUT, exit_with, say

WIDE = (140, 36)
NARROW = (80, 24)


@dataclass(frozen=True)
class Scene:
    name: str
    size: tuple[int, int]
    # Keys to press, each with the text that shows that they have had their effect.
    steps: tuple[tuple[str, str], ...]
    theme: str = "dark"


STALLED = ("j", "Partition 7")
SPIKE = ("jj", "would keep up")
# A stream has no write rate until the second poll.
WRITE_RATES = ("", "/s")
SCENES = (
    Scene("triage", (120, 30), (SPIKE,)),
    Scene("history", (120, 30), (SPIKE, ("H", "own samples"))),
    Scene("triage-80x24", NARROW, (STALLED,)),
    Scene("triage-light", NARROW, (("jjjjj", "shrinking (2"),), theme="light"),
    Scene("consumer", WIDE, (STALLED, ("\r", "OWNER"))),
    Scene("messages", (120, 30), (STALLED, ("m", "more at the bottom"), ("!", "Not decoded"))),
    Scene("plan", NARROW, (STALLED, ("m", "more at the bottom"), ("!s\r", "Cancel"))),
    Scene("causes", (120, 26), (("4", "orders.dlq"), ("\r", "complete"))),
    Scene("path", NARROW, (("P", "first unhealthy"),)),
    Scene("checks", (120, 24), (("6", "RULE"),)),
    Scene("streams", (120, 14), (("2", "RETENTION"), WRITE_RATES)),
    Scene("layout", (120, 30), ((":stream page-views\r", "LEADER"), WRITE_RATES)),
    Scene("shards", (120, 14), ((":stream clicks\r", "KEYS"),)),
)


def shoot(binary: str, scene: Scene) -> None:
    with tempfile.TemporaryDirectory() as home:
        config = Path(home) / "config.toml"
        config.write_text(f'theme = "{scene.theme}"\ntimezone = "UTC"\n')
        environment = {"PATH": os.defpath, "WEIR_CONFIG": str(config), "HOME": home}
        with console([binary, "demo"], environment, *scene.size) as weir:
            # History, records and the count of dead letters each move rows as they arrive.
            for text in ("writes rose 5x", "undecodable record", "dead letters in 1h"):
                weir.wait_for(text)
            for keys, text in scene.steps:
                weir.press(keys)
                weir.wait_for(text)
            picture.save(weir.screen, CHECKOUT / "screenshots" / f"{scene.name}.png")
    say(f"screenshots/{scene.name}.png")


def main() -> None:
    binary, *names = sys.argv[1:]
    for scene in SCENES:
        if scene.name in names or not names:
            shoot(binary, scene)


if __name__ == "__main__":
    exit_with(main)
