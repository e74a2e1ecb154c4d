"""Importing orders, tracking events and policies: all of the files, or nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from loopcap.agents.support.shop import sql
from loopcap.agents.support.shop.exports import sources
from loopcap.agents.support.shop.exports.columns import MAX_ID_LENGTH
from loopcap.agents.support.shop.exports.mapping import Reading
from loopcap.agents.support.shop.exports.sheets import JSON_SUFFIXES
from loopcap.agents.support.shop.orders import CLOSED, SENT, UNSENT, Order, TrackingEvent
from loopcap.agents.support.tables import shop_orders, shop_policies, shop_tracking
from loopcap.errors import UsageError
from loopcap.files.decoding import read_text
from loopcap.store.database import Database
from loopcap.text import storable

MAX_POLICY_BYTES = 4 * 1024**2
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", *JSON_SUFFIXES)
_DOCUMENTS = (".docx", ".pdf")
_POLICIES = (".md", ".markdown", ".txt", ".html", ".htm", *_DOCUMENTS)
_KINDS = "Give exports as CSV, XLSX or JSON, and policies as Markdown, text, HTML, DOCX or PDF."


@dataclass
class Batch:
    """What a set of files holds. Of two versions of an order, the later is kept."""

    orders: dict[str, Order] = field(default_factory=dict)
    events: dict[str, list[TrackingEvent]] = field(default_factory=lambda: defaultdict(list))
    policies: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    reports: list[sources.Report] = field(default_factory=list)

    def add(self, export: sources.Export) -> None:
        self.reports.append(export.report)
        for order in export.orders:
            earlier = self.orders.get(order.id)
            self.orders[order.id] = _later(order, earlier) if earlier else order
        for tracking_id, event in export.events:
            self.events[tracking_id].append(event)


def read_files(paths: Iterable[Path], reading: Reading) -> Batch:
    batch = Batch()
    for path, name in _files(paths, batch.skipped):
        suffix = path.suffix.lower()
        if suffix in _TABLES or (suffix == ".txt" and sources.holds_orders(path)):
            for export in sources.read(path, reading):
                batch.add(export)
        elif text := storable(_read_policy(path)).strip():
            batch.policies[storable(name)[-MAX_ID_LENGTH:]] = text
        else:
            raise UsageError(f"{path} is empty. Write the policy in it, or leave it out.")
    if reading.columns and not any(report.is_mapped for report in batch.reports):
        raise UsageError("No file has the columns that the mapping names. Correct the mapping.")
    return batch


def store(
    db: Database, batch: Batch, shop: str = sql.OWN, *, reopen: bool = False
) -> dict[str, Any]:
    """Write a batch in one transaction, and report what changed."""
    orders = {key: order.model_dump(mode="json") for key, order in batch.orders.items()}
    events = {
        key: [event.model_dump(mode="json") for event in found]
        for key, found in batch.events.items()
    }
    with db.write(bulk=True) as connection:
        old = sql.load(connection, shop_orders, shop, orders)
        kept = []
        for key in (key for key in old if old[key] != orders[key]):
            new, stored = batch.orders[key], Order.model_validate(old[key])
            later = new if reopen or shop == sql.SAMPLE else _later(new, stored)
            orders[key] = old[key] if later == stored else later.model_dump(mode="json")
            kept += [] if later is new else [key]
        report = {"orders": sql.save(db, connection, shop_orders, shop, orders, old)}

        old = sql.load(connection, shop_tracking, shop, events)
        history = {} if shop == sql.SAMPLE else old
        events = {key: _distinct([*history.get(key, []), *new]) for key, new in events.items()}
        report["parcels"] = sql.save(db, connection, shop_tracking, shop, events, old)

        old = sql.load(connection, shop_policies, shop, batch.policies)
        report["policies"] = sql.save(db, connection, shop_policies, shop, batch.policies, old)
    return {**report, "kept_closed": kept, "skipped": batch.skipped}


def _undoes(new: Order, old: Order) -> bool:
    """Tell whether an export takes back a refund, a return, a cancellation or a shipment."""
    if new.refunded < old.refunded:
        return True
    if new.status in CLOSED:
        return False
    before, after = (sum(item.returned for item in order.items) for order in (old, new))
    return old.status in CLOSED or after < before or (old.status in SENT and new.status in UNSENT)


def _later(new: Order, old: Order) -> Order:
    """Pick the version that has gone further. If each has in some way, neither is trusted."""
    if not _undoes(new, old):
        return new
    if _undoes(old, new):
        return old.model_copy(update={"doubt": "two exports disagree about it"})
    return old


def _distinct(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({tuple(event.values()): event for event in events}.values())


def _files(paths: Iterable[Path], skipped: list[str]) -> Iterator[tuple[Path, str]]:
    for path in paths:
        if path.is_dir():
            before = len(skipped)
            visible = [
                file
                for file in sorted(path.rglob("*"))
                if file.is_file()
                and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
            ]
            for file in visible:
                if file.suffix.lower() in (*_TABLES, *_POLICIES):
                    yield file, file.relative_to(path).as_posix()
                else:
                    skipped.append(str(file))
            if len(skipped) - before == len(visible):
                raise UsageError(f"{path} holds no orders, tracking events or policies. {_KINDS}")
        elif path.suffix.lower() in (*_TABLES, *_POLICIES) or not path.exists():
            yield path, path.name
        else:
            raise UsageError(f"{path} is not a kind of file that can be imported. {_KINDS}")


def _read_policy(path: Path) -> str:
    if path.suffix.lower() not in _DOCUMENTS:
        return read_text(path, max_bytes=MAX_POLICY_BYTES)
    from loopcap.agents.docs.readers import read_file

    sections = groupby(read_file(path, str(path)), key=lambda passage: passage.heading)
    return "\n\n".join(
        block
        for heading, passages in sections
        for block in (heading and f"# {heading}", *(passage.text for passage in passages))
    )
