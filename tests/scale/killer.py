"""An agent whose model takes the process down when a message says `die`, and is otherwise slow."""

import os
import time

from loopcap import Agent
from loopcap.testing import ScriptedModel


def reply(prompt):
    if prompt[-1].text == "die":
        time.sleep(0.3)
        os._exit(139)
    time.sleep(1)
    return "Done."


agent = Agent(model=ScriptedModel(*[reply] * 100))
SOURCE = f"{__file__}:agent"
