"""Small exports in the platforms' own shapes. All of it is invented."""

import csv
import json

from loopcap.agents.support.shop import importing
from loopcap.agents.support.shop.exports.mapping import Reading
from tests.support.shops import ago

ANN = "ann@example.com"


def write(path, rows):
    if path.suffix == ".json":
        path.write_text(json.dumps(rows), encoding="utf-8")
        return path
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def imported(database, path, rows, **reading):
    batch = importing.read_files([write(path, rows)], Reading(**reading))
    importing.store(database, batch)
    return batch


def shopify(*lines, name="#1", **cells):
    """Give the rows of one order, from (item, quantity, price) and optionally its own status."""
    own = {"Email": ANN.title(), "Financial Status": "paid", "Fulfillment Status": "fulfilled"}
    own |= {"Currency": "USD", "Created at": f"{ago(5)} 10:00:00 -0800"}
    own |= {heading.replace("_", " "): cell for heading, cell in cells.items()}
    parts = ("name", "quantity", "price", "fulfillment status")
    rows = [{f"Lineitem {p}": cell for p, cell in zip(parts, line, strict=False)} for line in lines]
    return [{"Name": name} | (own if n == 0 else {}) | row for n, row in enumerate(rows)]


def woo(*lines, number=1, status="Completed", **amounts):
    own = {"Order Number": number, "Order Status": status, "Order Date": f"{ago(5)} 19:30"}
    own |= {"Email (Billing)": ANN, "Cart Discount Amount": amounts.pop("Discount", 0)}
    own |= {f"Order {name.replace('_', ' ')} Amount": cell for name, cell in amounts.items()}
    return [
        own | {"Item #": n, "Item Name": item, "Quantity (- Refund)": count, "Item Cost": cost}
        for n, (item, count, cost) in enumerate(lines, 1)
    ]
