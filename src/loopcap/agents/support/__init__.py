"""The support agent: order status, tracking and returns, with a hand-off to a person."""

from loopcap.agents.support.shop.orders import (
    Action,
    Item,
    Order,
    OrderBackend,
    Parcel,
    TrackingEvent,
)

__all__ = ["Action", "Item", "Order", "OrderBackend", "Parcel", "TrackingEvent"]
