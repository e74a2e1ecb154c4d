"""The tools that the model named before it wrote its script, and what has become of them."""

from collections.abc import Collection
from dataclasses import dataclass

from loopcap.models.local.scripts.task import Task
from loopcap.text import identifier

# The model likes to add actions of its own, so these need surer second opinions, in log odds.
_OF_AN_EXTRA, _OF_ONE_OF_SEVERAL = 5, 1.5


@dataclass
class Intent:
    task: Task
    uses: Collection[str]

    @property
    def actions(self) -> list[str]:
        return [name for name in self.task.actions if name in self.uses]

    @property
    def left_undone(self) -> list[str]:
        """The actions that it named or wrote, and that were neither sent nor refused."""
        task, progress = self.task, self.task.notebook.progress
        over = [*(call.name for call in task.notebook.calls), *progress.refused]
        meant = (name for name in task.actions if name in {*self.uses, *progress.called})
        return [name for each in meant if (name := task.tools[each]["name"]) not in over]

    @property
    def only_asks(self) -> bool:
        task = self.task
        return not task.has_acted and (task.is_question or not (self.left_undone or task.question))

    def doubt(self, tool: str) -> float:
        task, name = self.task, identifier(tool)
        if task.request.lookups and (task.is_question or name not in (self.actions or [name])):
            return _OF_AN_EXTRA
        return _OF_ONE_OF_SEVERAL if task.request.lookups and self.actions[1:] else 0
