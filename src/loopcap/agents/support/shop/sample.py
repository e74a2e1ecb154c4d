"""The sample shop, whose dates move with the calendar."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from loopcap.agents.support.shop import desk, importing
from loopcap.agents.support.shop.exports.mapping import Reading
from loopcap.agents.support.shop.orders import Order
from loopcap.agents.support.shop.sql import SAMPLE, SqlBackend
from loopcap.store.database import Database

FOLDER = Path(__file__).parent.parent / "sample"
_WRITTEN_FOR = date(2026, 6, 1)


class SampleBackend(SqlBackend):
    def __init__(self, db: Database) -> None:
        super().__init__(db, SAMPLE)
        self._load()

    def orders(self, customer_id: str) -> Sequence[Order]:
        if self._loaded_on != desk.today():
            self._load()
        return super().orders(customer_id)

    def _load(self) -> None:
        today = desk.today()
        shift = today - _WRITTEN_FOR
        batch = importing.read_files([FOLDER], Reading())
        for key, order in batch.orders.items():
            delivered = order.delivered_at and order.delivered_at + shift
            moved = {"placed_at": order.placed_at + shift, "delivered_at": delivered}
            batch.orders[key] = order.model_copy(update=moved)
        for events in batch.events.values():
            events[:] = [event.model_copy(update={"at": event.at + shift}) for event in events]
        importing.store(self.db, batch, SAMPLE)
        self._loaded_on = today
