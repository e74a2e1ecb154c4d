"""A script's text, in which each result stands as a comment under its call."""

import ast
from collections.abc import Mapping

from loopcap.models.local.scripts import showing, signatures
from loopcap.models.local.scripts.interpreter import Step
from loopcap.models.local.scripts.showing import MARK


class Script:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines  # changed in place
        self.tree = ast.parse(str(self)).body  # as it was when a part was last added

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)

    def add(self, part: str) -> bool:
        """Add the part's code, if it has any and it is Python. Its comments may be made up."""
        new = [line for line in part.rstrip().split("\n") if line.lstrip()[:1] not in ("", "#")]
        try:
            self.tree = ast.parse("\n".join([*self.lines, *new])).body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return False
        self.lines += new
        return bool(new)

    def outermost(self, node: ast.stmt | ast.expr) -> ast.stmt:
        return next(line for line in self.tree if (line.end_lineno or 0) >= node.lineno)

    def cut(self, line: ast.stmt, hint: str = "") -> None:
        """Take out a statement and all after it, and maybe tell the model why."""
        self.lines[line.lineno - 1 :] = [f"{' ' * line.col_offset}# {hint}"] if hint else []

    def show(self, results: Mapping[Step, str]) -> bool:
        """End the script at the first new results that have lines of their own, and show them."""
        nodes = (node for line in self.tree for node in ast.walk(line))
        plain = {node.value: node for node in nodes if isinstance(node, ast.Assign | ast.Expr)}
        new: list[str] = []
        start = end = 0
        for step, result in results.items():
            line = plain.get(step.node)
            if line and not self._has_result(line) and (not new or line.lineno == end + 1):
                start, end = start or line.lineno, line.end_lineno or 0
                new += self.lines[line.lineno - 1 : end]
                new.append(f"{' ' * line.col_offset}{MARK} {showing.result(result)}")
        if new:
            self.lines[start - 1 :] = new
        return bool(new)

    def go_back(self, results: Mapping[Step, str]) -> bool:
        """Go back to the first call, within a longer line, whose result is not in sight."""
        for step, result in results.items():
            shown, call = showing.result(result), signatures.written(step.call)
            if not any(line.endswith(shown) for line in self.lines):
                self.cut(self.outermost(step.node))
                if step.place.items or step.written != step.call.args.keys():
                    self.lines.append(f"# For example, {call} gives {shown}")
                else:
                    self.lines += [f"found{len(self.lines) or ''} = {call}", f"{MARK} {shown}"]
                return True
        return False

    def _has_result(self, line: ast.stmt) -> bool:
        return "".join(self.lines[line.end_lineno :][:1]).lstrip().startswith(MARK)
