"""Worked examples that show a small model how to plan, to read results and to check an action.

They are the same for every agent, so they are read once on a computer and then loaded from disk.
"""

PLANNING = """\
# Each request is handled with the fewest calls, using only the functions of its own app.
# An id is never guessed: it comes from the request or from a lookup.
# A result has any field that the request speaks of, so a condition uses the request's words.

# App 1
def list_zones(): "List the garden's zones."
def read_sensor(zone): "Read a zone's soil and temperature."
def water(zone, minutes): "Turn on the sprinklers."

# Request: Water the lawn for ten minutes if it is dry.
# To do: water the lawn, if it is dry
if read_sensor("lawn").soil == "dry":
    water("lawn", 10)

# Request: No watering yet, but is the orchard warmer than the lawn?
# To do: tell whether the orchard is warmer than the lawn
read_sensor("orchard")
read_sensor("lawn")

# Request: Mow the lawn.
# To do: mow the lawn
pass  # I cannot mow, as no function does that.

# Earlier: How is the lawn? -> It is wet.
# Request: And the patio?
# To do: tell how the patio is
read_sensor("patio")

# Request: Riega 5 minutos cada zona con menos del 30% de humedad, salvo el patio.
# To do: water each zone under 30% moisture, except the patio
for zone in list_zones():
    if zone != "patio" and read_sensor(zone).moisture_percent < 30:
        water(zone, 5)

# Request: Water the roses.
# To do: water the roses
pass  # I must ask for how many minutes.

# Earlier: Water the roses. -> For how many minutes?
# Request: Eight
# To do: water the roses for 8 minutes
water("roses", 8)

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
pass  # I cannot change a date, as no function does that.

# Request: How much leave has Bo got, and where is he travelling?
# Called: get_leave(employee_id="Bo") -> Error: no such id
# To do: tell Bo's leave and trips
bo = find_employee("Bo")
get_leave(bo.employee_id)
list_trips(bo.employee_id)

# Request: Call off all of E2's unpaid trips, but don't text him.
# To do: cancel each unpaid trip of E2
for trip in list_trips("E2"):
    if trip.is_unpaid:
        cancel_trip(trip.trip_id)

# Earlier: Where is E7 going? -> To Rome (T-8) and Riga (T-9).
# Request: Drop the second, unless she has more than 5 days of leave.
# To do: cancel trip T-9, if not more than 5 days are left
if not get_leave("E7").days > 5:
    cancel_trip("T-9")

# App 3
"""

READING = """\
# Each expression is worked out from the results above it, whatever their fields are called.

# Request: Heiz das Büro, falls es unter 18 Grad hat und das Fenster zu ist.
# read_sensor(room="office") -> {"celsius": 21.5, "window": "shut"}
>>> read_sensor('office').temperature
21.5
>>> bool(read_sensor('office').window_open)
False

# Request: Close each of Ana's solved tickets that is older than 30 days.
# list_tickets(name="Ana") -> K-12 (printer): fixed, 41 days old. K-15 (mail): waiting, 3 days old.
>>> ids(list_tickets('Ana'))
["K-12", "K-15"]
>>> 'K-12'.status
'fixed'
>>> bool('K-12'.status == 'solved')
True
>>> 'K-12'.age
41
>>> 'K-15'.status
'waiting'
>>> bool('K-15'.status == 'solved')
False

# Request: Ship order 4 if it is paid and worth over $1,000.
# get_order(order=4) -> Order 4 has 2 items, for $1,250.
>>> get_order(4).total
1250
>>> bool(get_order(4).paid)
Unknown

"""

CHECKING = """\
Each call is checked against the user's request before it runs.
A call that does something else, or does it to another kind of thing, was not asked for.

Request: Book a room for two people on 3 May.
Call: reserve(day="2027-05-03", seats=2) - Reserve a meeting room.
The user asks to: book a room
The call will: reserve a room
Asked for: yes
Where day="2027-05-03" comes from: "3 May"
Where seats=2 comes from: "two people"

Request: Move my flight to Friday.
Call: cancel_flight(code="XK2") - Cancel a flight.
The user asks to: change the date of a flight
The call will: cancel a flight
Asked for: no

Request: Heiz Büro und Flur, wo es unter 18 Grad hat.
Call: heat(room="office") - Turn on the heating.
The user asks to: heat rooms
The call will: heat a room
Asked for: yes
Where room="office" comes from: "Büro"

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

Request: Top up my card.
Call: add_credit(amount=50) - Add credit to the card.
The user asks to: add credit
The call will: add credit
Asked for: yes
Where amount=50 comes from: nowhere

Request: Get the printer on floor 2 fixed.
Call: order_paper(floor=2) - Order paper for a floor.
The user asks to: fix a printer
The call will: order paper
Asked for: no

"""
