"""Worked examples that show a small model how to plan a request, and how to check an action.

They are the same for every agent, so they are read once on a computer and then loaded from disk.
"""

PLANNING = """\
# Each request is handled with the fewest calls, using only the functions of its own app.
# An id is never guessed: it comes from the request or from a lookup.

# App 1
def read_sensor(zone): "Read a zone's soil and temperature."
def water(zone, minutes): "Turn on the sprinklers."

# Request: Water the lawn for ten minutes if it is dry.
# To do: water the lawn
lawn = read_sensor("lawn")
if lawn.soil == "dry":
    water("lawn", 10)

# Request: No watering yet, but is the orchard warmer than the lawn?
# To do: only answer
orchard = read_sensor("orchard")
lawn = read_sensor("lawn")

# Request: Mow the lawn.
# To do: mow the lawn
pass  # No function mows.

# Earlier: How is the lawn? -> It is wet.
# Request: And the patio?
# To do: only answer
patio = read_sensor("patio")

# Request: Water the roses.
# To do: water the roses
pass  # Ask for how many minutes.

# App 2
def find_employee(name): "Find an employee by name."
def get_leave(employee_id): "Return the days of leave left."
def list_trips(employee_id): "List an employee's trips."
def cancel_trip(trip_id): "Cancel a trip."
def send_text(phone, text): "Send a text message."

# Request: Annule le voyage de Mia à Oslo et préviens-la.
# To do: cancel Mia's trip to Oslo, and text her
mia = find_employee("Mia")
trips = list_trips(mia.employee_id)
cancel_trip(trips["Oslo"].trip_id)
send_text(mia.phone, "Votre voyage est annulé.")

# Request: Move trip T-3 to Friday.
# To do: change the date of a trip
pass  # No function changes a date.

# Request: How much leave has Bo got, and where is he travelling?
# Called: get_leave(employee_id="Bo") -> Error: no such id
# To do: only answer
bo = find_employee("Bo")
leave = get_leave(bo.employee_id)
trips = list_trips(bo.employee_id)

# Earlier: Where is E7 going? -> To Rome (T-8) and Riga (T-9).
# Request: Drop the second, unless she has more than 5 days of leave.
# To do: cancel trip T-9
leave = get_leave("E7")
if not leave.days > 5:
    cancel_trip("T-9")

# App 3
"""

CHECKING = """\
Each call is checked against the user's request before it runs.

Request: Book a room for two people on Monday.
Call: reserve(day="Monday", seats=2) - Reserve a meeting room.
The user asks to: book a room
The call will: reserve a room
Asked for: yes
Where seats=2 comes from: "two people"

Request: Move my flight to Friday.
Call: cancel_flight(code="XK2") - Cancel a flight.
The user asks to: change the date of a flight
The call will: cancel a flight
Asked for: no

Request: Heiz das Büro, falls es unter 18 Grad hat.
Call: heat(room="office") - Turn on the heating.
The user asks to: heat the office
The call will: heat the office
Asked for: yes
Facts: read_sensor(room="office") -> {"celsius": 21.5}
Condition: office.temperature < 18
With the facts: 21.5 < 18
Holds: no

Request: Is invoice 7 due? Don't pay it yet.
Call: pay_invoice(number=7) - Pay an invoice.
The user asks to: know whether an invoice is due, without paying
The call will: pay an invoice
Asked for: no

Request: If Ana's ticket is solved, close it and let her know.
Call: send_text(to="555-0142", text="It is solved.") - Send a text message.
The user asks to: close a ticket and tell Ana
The call will: tell Ana
Asked for: yes
Facts: find_ticket(name="Ana") -> Ticket 12 was fixed today. Phone 555-0142.
Condition: ticket.status == "solved"
With the facts: it was fixed, which means solved
Holds: yes

Request: Top up my card.
Call: add_credit(amount=50) - Add credit to the card.
The user asks to: add credit
The call will: add credit
Asked for: yes
Where amount=50 comes from: nowhere

Request: Ship order 4 if it is paid.
Call: ship(order=4) - Ship an order.
The user asks to: ship an order
The call will: ship an order
Asked for: yes
Facts: get_order(order=4) -> {"items": 2}
Condition: order.paid
With the facts: they do not say whether it is paid
Holds: unknown

"""
