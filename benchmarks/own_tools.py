"""Four agents as users might write them, for the cases in own_tools.yaml."""

from typing import Any, Literal

from loopcap import Agent, ToolError, tool

MEMBERS = {
    "M-204": {"name": "Priya Nair", "email": "pnair@example.org", "fines": 12.5},
    "M-311": {"name": "Tom Becker", "email": "tb77@example.org", "fines": 0},
}
LOANS = {
    "M-204": [
        {"loan_id": "L-81", "title": "Dune", "overdue": True},
        {"loan_id": "L-82", "title": "Emma", "overdue": False},
        {"loan_id": "L-87", "title": "Ulysses", "overdue": True},
    ],
    "M-311": [{"loan_id": "L-90", "title": "Beloved", "overdue": False}],
}
ROOMS = {"kitchen": (23, "on"), "bedroom": (16, "off"), "study": (17, "on")}
STOCK = {
    "BLT-10": ("bolts", 340, "S1"),
    "NUT-22": ("nuts", 14, "S2"),
    "WSH-05": ("washers", 0, "S2"),
}
SUPPLIERS = {"S1": "Ferro Ltd, delivers in 9 days", "S2": "Kappa GmbH, delivers in 4 days"}
BUILDS = {"api": (512, "passed"), "web": (877, "failed"), "billing": (93, "passed")}


def found(table: dict[str, Any], key: str) -> Any:
    if key not in table:
        raise ToolError(f"{key} was not found.")
    return table[key]


@tool(read_only=True)
def find_member(name: str) -> dict[str, Any]:
    """Find a library member by name."""
    for member_id, member in MEMBERS.items():
        if name.lower() in str(member["name"]).lower():
            return {"member_id": member_id, **member}
    raise ToolError(f"No member is called {name}.")


@tool(read_only=True)
def list_loans(member_id: str) -> Any:
    """List the books that a member has borrowed."""
    return found(LOANS, member_id)


def renew_loan(loan_id: str) -> None:
    """Extend a loan by three weeks."""


def send_email(to: str, body: str) -> None:
    """Send an email."""


@tool(read_only=True)
def list_rooms() -> str:
    """List the rooms of the house."""
    return ", ".join(ROOMS)


@tool(read_only=True)
def room_state(room: str) -> str:
    """Get a room's temperature and whether its light is on."""
    degrees, light = found(ROOMS, room.lower())
    return f"It is {degrees}°C in the {room}, and the light is {light}."


def set_thermostat(room: str, celsius: int) -> None:
    """Set the target temperature of a room."""


def switch_light(room: str, state: Literal["on", "off"]) -> None:
    """Switch a room's light."""


@tool(read_only=True)
def search_products(query: str) -> str:
    """Search the catalogue by product name. Returns SKUs."""
    hits = [f"{sku}: {name}" for sku, (name, *_) in STOCK.items() if query.lower() in name]
    return "; ".join(hits) or "No products match."


@tool(read_only=True)
def get_stock(sku: str) -> dict[str, Any]:
    """Get the units in stock and the supplier of a SKU."""
    _, units, supplier = found(STOCK, sku)
    return {"sku": sku, "on_hand": units, "supplier_id": supplier}


@tool(read_only=True)
def get_supplier(supplier_id: str) -> Any:
    """Get a supplier's name and delivery time."""
    return found(SUPPLIERS, supplier_id)


def reorder(sku: str, quantity: int) -> None:
    """Place a purchase order."""


@tool(read_only=True)
def latest_build(service: str) -> str:
    """Show the latest build of a service."""
    number, result = found(BUILDS, service)
    return f"Build {number} of {service} {result}."


def deploy(service: str, build: int) -> None:
    """Deploy a build to production."""


def roll_back(service: str) -> None:
    """Go back to the previous release of a service."""


def open_ticket(title: str) -> None:
    """Open a ticket for the team."""


def agent(name: str) -> Agent:
    tools, instructions = {
        "library": ([find_member, list_loans, renew_loan, send_email], "You help librarians."),
        "home": ([list_rooms, room_state, set_thermostat, switch_light], ""),
        "stock": ([search_products, get_stock, get_supplier, reorder], "You run a warehouse."),
        "releases": ([latest_build, deploy, roll_back, open_ticket], "Be brief."),
    }[name]
    return Agent(tools, instructions=instructions)
