"""Importing orders, tracking events and policies: all of the files, or nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from loopcap.agents.support.shop import exports, sql
from loopcap.agents.support.shop.exports import Reading
from loopcap.agents.support.shop.orders import Order, TrackingEvent
from loopcap.agents.support.tables import shop_orders, shop_policies, shop_tracking
from loopcap.errors import UsageError
from loopcap.files.decoding import read_text
from loopcap.files.records import JSON_SUFFIXES, read_records
from loopcap.files.tables import HeadingsError
from loopcap.store.database import Database
from loopcap.text import storable

MAX_POLICY_BYTES = 4 * 1024**2
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", *JSON_SUFFIXES)
_DOCUMENTS = (".docx", ".pdf")
_POLICIES = (".md", ".markdown", ".txt", ".html", ".htm", *_DOCUMENTS)
_FINAL = ("cancelled", "returned")
_KINDS = "Give exports as CSV, XLSX or JSON, and policies as Markdown, text, HTML, DOCX or PDF."


@dataclass
class Batch:
    """What a set of files holds. A later file's version of an order replaces an earlier one."""

    orders: dict[str, Order] = field(default_factory=dict)
    events: dict[str, list[TrackingEvent]] = field(default_factory=lambda: defaultdict(list))
    policies: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)


def read_files(paths: Iterable[Path], reading: Reading) -> Batch:
    batch = Batch()
    for path, name in _files(paths, batch.skipped):
        suffix = path.suffix.lower()
        if suffix in _TABLES or (suffix == ".txt" and _is_export(path)):
            _read_export(path, reading, batch)
        elif text := storable(_read_policy(path)).strip():
            batch.policies[storable(name)[-exports.MAX_ID_LENGTH :]] = text
        else:
            raise UsageError(f"{path} is empty. Write the policy in it, or leave it out.")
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
        kept = [] if reopen else [key for key in old if _undoes(orders[key], old[key])]
        orders |= {key: old[key] for key in kept}
        report = {"orders": sql.save(db, connection, shop_orders, shop, orders, old)}

        old = sql.load(connection, shop_tracking, shop, events)
        history = {} if shop == sql.SAMPLE else old
        events = {key: _distinct([*history.get(key, []), *new]) for key, new in events.items()}
        report["parcels"] = sql.save(db, connection, shop_tracking, shop, events, old)

        old = sql.load(connection, shop_policies, shop, batch.policies)
        report["policies"] = sql.save(db, connection, shop_policies, shop, batch.policies, old)
    return {**report, "kept_closed": kept, "skipped": batch.skipped}


def _undoes(new: dict[str, Any], old: dict[str, Any]) -> bool:
    if new["status"] in _FINAL:
        return False
    before, after = (sum(item["returned"] for item in order["items"]) for order in (old, new))
    return bool(old["status"] in _FINAL or after < before)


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


def _has(path: Path, *needed: str) -> bool:
    columns = exports.EVENT_COLUMNS | exports.ORDER_COLUMNS
    with suppress(HeadingsError):
        next(read_records(path, {c: columns[c] for c in needed}, needed, exports.MAX_BYTES), None)
        return True
    return False


def _is_export(path: Path) -> bool:
    """A spreadsheet saves tab-separated text as .txt, and orders must never pass for a policy."""
    return _has(path, "order_id") or _has(path, "customer_id") or _has(path, "tracking_id")


def _read_export(path: Path, reading: Reading, batch: Batch) -> None:
    try:
        batch.orders |= {order.id: order for order in exports.read_orders(path, reading)}
    except HeadingsError:
        if not _has(path, "tracking_id") or _has(path, "item") or _has(path, "price"):
            raise
        for tracking_id, event in exports.read_events(path, reading):
            batch.events[tracking_id].append(event)
