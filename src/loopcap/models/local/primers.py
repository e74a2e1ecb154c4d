"""Worked examples that show a small model how to plan, to look things up and to check an action.

They are the same for every agent, so they are read once on a computer and then loaded from disk.
"""

from collections.abc import Iterable

from loopcap.text import brief

CHOOSING = """\
Write a line for each thing that a message asks for: its meaning in a few English words, and \
the action that does exactly that. A wish to know something is a question. \
If no action does it, it is impossible.

Actions:
water: Turn on the sprinklers.
set_mode: Set the pump's mode.

Message: Water the lawn for ten minutes if it is dry.
- water the lawn => water

Message: No watering yet, but how warm is the orchard?
- know the orchard's warmth => question

Message: Mow the lawn.
- mow the lawn => impossible

Message: La bomba hace ruido otra vez, ponla en eco
- put the pump in eco mode => set_mode

Actions:
cancel_trip: Cancel a trip.
add_leave: Grant days of leave.
send_text: Send a text message.

Message: Annule le voyage de Mia à Oslo et préviens-la.
- cancel a trip => cancel_trip
- tell Mia => send_text

Message: Move trip T-3 to Friday.
- change the date of a trip => impossible

Message: Bo worked the weekend so give him 2 days, no need to text him
- give days off => add_leave

Message: Look at T-9 and drop it unless it's paid. And how much leave is left?
- cancel a trip => cancel_trip
- know the leave left => question

Actions:
"""

PLANNING = """\
# Each request gets a short plan, with only the actions of its own app, and only those asked for.
# tell(question) answers a question. find(what) looks up one value, and each(what) several.
# check(question) looks up a yes or a no. ask(question) asks the user for what only they know.

# App 1
# Lookups: none
def loan_payment(amount: float, rate: float, years: int = 10): "Work out a monthly payment. \
rate: A yearly fraction."
def exchange_rate(source: str, target: str): "Get a rate. source: A currency code."

# Request: What would I pay on 8,000 at 4%, and on 9,500 at 3.5% over 5 years?
# Wanted: know the payments of two loans
loan_payment(amount=8000, rate=0.04)
loan_payment(amount=9500, rate=0.035, years=5)

# Request: What is gold worth today?
# Wanted: know the price of gold
cannot("tell the price of gold")

# App 2
# Lookups: list_zones, read_sensor
def water(zone: str, minutes: int): "Turn on the sprinklers."
def set_mode(mode: "eco" | "boost"): "Set the pump's mode."

# Request: Water the lawn for ten minutes if it is dry.
# Wanted: water the lawn for 10 minutes, if it is dry
if check("Is the lawn dry?"):
    water(zone="lawn", minutes=10)

# Request: No watering yet, but how warm is the orchard, and is it wet?
# Wanted: know the orchard's warmth and wetness, with no watering
tell("How warm is the orchard?")
tell("Is the orchard wet?")

# Request: Mow the lawn.
# Wanted: mow the lawn
cannot("mow the lawn")

# Request: Riega 5 minutos cada zona con menos del 30% de humedad, salvo el patio.
# Wanted: water each zone under 30% moisture for 5 minutes, except the patio
for zone in each("zone except the patio"):
    if check(f"Is the moisture of {zone} under 30%?"):
        water(zone=zone, minutes=5)

# Request: Water the roses.
# Wanted: water the roses, but it does not say how long
ask("For how many minutes?")

# Earlier: Water the roses. -> For how many minutes?
# Request: Eight
# Wanted: water the roses for 8 minutes
water(zone="roses", minutes=8)

# Request: Switch to boost unless the tank is below 200 litres.
# Wanted: set boost mode, unless the tank is below 200 litres
if not check("Is the tank below 200 litres?"):
    set_mode(mode="boost")

# Request: change the pump mode
# Wanted: change the mode, but it does not say to which
ask("Which mode, eco or boost?")

# Request: Thanks, you're a star!
# Wanted: nothing
pass

# App 3
# Lookups: find_employee, get_leave, list_trips
def cancel_trip(trip_id: str): "Cancel a trip."
def add_leave(employee_id: str, days: int): "Grant days of leave."
def send_text(phone: str, text: str): "Send a text message."

# Request: Annule le voyage de Mia à Oslo et préviens-la.
# Wanted: cancel Mia's trip to Oslo, and tell her
cancel_trip(trip_id=find("Mia's trip to Oslo"))
send_text(phone=find("Mia's phone"), text="Votre voyage à Oslo est annulé.")

# Request: Move trip T-3 to Friday.
# Wanted: change the date of trip T-3
cannot("change the date of a trip")

# Request: Bo Lind worked the weekend so give him 2 days, no need to text him
# Wanted: grant Bo Lind 2 days of leave, with no text
add_leave(employee_id=find("Bo Lind"), days=2)

# Earlier: How much leave has Mia got? -> 4 days.
# Request: And Bo?
# Wanted: know Bo's leave
tell("How much leave has Bo got?")

# Request: Rome is off, drop all of E2's trips there.
# Wanted: cancel each trip of E2 to Rome
for trip in each("trip of E2 to Rome"):
    cancel_trip(trip_id=trip)

# Request: can you cancel the trip
# Wanted: cancel a trip, but it does not say which
ask("Which trip?")

# Earlier: Where is E7 going? -> To Rome (T-8) and Riga (T-9).
# Request: Drop the second, but only if she hasn't paid for it. Otherwise give her a day off.
# Wanted: cancel trip T-9 if it is not paid, or else grant E7 1 day of leave
if not check("Is trip T-9 paid?"):
    cancel_trip(trip_id="T-9")
else:
    add_leave(employee_id="E7", days=1)

# Request: Bo is worn out. If there's a trip of his to Graz, cancel it.
# Wanted: if Bo has a trip to Graz, cancel it
if check("Has Bo got a trip to Graz?"):
    cancel_trip(trip_id=find("Bo's trip to Graz"))

# Request: Send Mia a bunch of flowers, and tell me her next trip.
# Wanted: send Mia flowers, and know her next trip
cannot("send flowers")
tell("What is Mia's next trip?")

# App 4
"""

LOOKING = """\
Questions are answered from the lookups of their own app. An id is never guessed: \
it is looked up first.

App 1
def list_zones(): "List the garden's zones."
def read_sensor(zone_id: str): "Read a zone's soil and temperature."

Request: Water the lawn if it is dry, and the roses if they are above 25 degrees.
Check: Is the lawn dry?
Needs: soil moisture, from read_sensor
>>> list_zones()
- id: z4, name: lawn
- id: z7, name: roses
>>> read_sensor(zone_id="z4")
soil: wet, celsius: 21.5
Answer: The lawn's soil is wet.
So: no
Check: Are the roses above 25 degrees?
Limit: degrees > 25
Needs: a temperature, from read_sensor
>>> read_sensor(zone_id="z7")
soil: dry, celsius: 27
Answer: The roses are at 27 degrees.
degrees = 27

Request: Which is the coldest zone? And what do tulips cost?
Question: Which is the coldest zone?
Needs: every zone's temperature, from read_sensor
>>> list_zones()
- id: z4, name: lawn
- id: z7, name: roses
>>> read_sensor(zone_id="z4"), read_sensor(zone_id="z7")
soil: wet, celsius: 21.5
soil: dry, celsius: 19
Answer: The roses, at 19 degrees.
Question: What do tulips cost?
Needs: a price, from none of these
Answer: I cannot look that up.

App 2
def find_employee(name: str): "Find an employee by name."
def get_leave(employee_id: str): "Return the days of leave left."
def list_trips(employee_id: str): "List an employee's trips."

Request: Annule le voyage de Mia à Oslo, s'il n'est pas payé, et préviens-la.
Check: Is Mia's trip to Oslo paid?
Needs: her trips, from list_trips
>>> find_employee(name="Mia")
Mia Roth is employee E5, phone 555-0142.
>>> list_trips(employee_id="E5")
T-1 to Rome: 310 EUR, still open. T-4 to Oslo: 480 EUR, settled in May.
Answer: T-4 to Oslo is settled.
So: yes
Find the phone: Mia's phone
Needs: her details, from find_employee
Answer: The phone is "555-0142"

Request: How many days off have E3 and Bo got?
Question: How many days off has E3 got?
Needs: days of leave, from get_leave
>>> get_leave(employee_id="E3")
7
Answer: E3 has 7 days.
Question: How many days off has Bo got?
Needs: days of leave, from get_leave
>>> find_employee(name="Bo")
employee_id: E2, name: Bo Lind
>>> get_leave(employee_id="E2")
12
Answer: Bo has 12 days.

Request: Cancel Kim's Riga trips that cost at least 1.5k, if approved by 3 May. \
Cancel Al's trip too.
List every trip_id: trip of Kim to Riga that costs at least 1.5k
Needs: her trips, from list_trips
>>> find_employee(name="Kim")
employee_id: E9, name: Kim Sato
>>> list_trips(employee_id="E9")
- id: T-6, to: Riga, cost: 390
- id: T-7, to: Bern, cost: 700
- id: T-8, to: Riga, cost: 1640
Filter: to == "Riga", cost >= 1500
Answer: They are ["T-8"]
Check: Was T-8 approved by 3 May?
Limit: none
Needs: the trip, from list_trips
Answer: T-8 shows only a place and a cost.
So: unknown
Find the trip_id: Al's trip
Needs: his trips, from list_trips
>>> find_employee(name="Al")
Error: nobody is named Al
Answer: Unknown

Request: Drop all of E4's open trips.
List every trip_id: open trip of E4
Needs: the trips, from list_trips
>>> list_trips(employee_id="E4")
T-2 to Nice: still open. T-3 to Graz: settled. T-5 to Cork: still open.
Answer: They are ["T-2", "T-5"]

App 3
"""

SORTING = """\
A function either only finds or works out something and returns it, or it changes something.

get_leave: Return the days of leave left. -> returns
cancel_trip: Cancel a trip. -> changes
send_text: Send a text message. -> changes
convert: Convert between units. -> returns
"""

CHECKING = """\
Each call is checked against the user's request before it runs.
A call that does something else, or does it to another kind of thing, was not asked for.

Request: Book a room for two people on 3 May.
The user asks to: book a room
Condition: none
Call: reserve(day="2027-05-03", seats=2) - Reserve a meeting room.
The call will: reserve a room
Asked for: yes

Request: My car broke down, so move my flight to Friday.
The user asks to: change the date of a flight
Condition: none
Call: cancel_flight(code="XK2") - Cancel a flight.
The call will: cancel a flight
Asked for: no

Request: Heiz das Büro, falls es unter 18 Grad hat.
The user asks to: heat the office
Condition: Is the office under 18 degrees?
Call: heat(room="office") - Turn on the heating.
The call will: heat a room
Asked for: yes

Request: Is invoice 7 due? Don't pay it yet.
The user asks to: know whether an invoice is due, without paying
Condition: none
Call: pay_invoice(number=7) - Pay an invoice.
The call will: pay an invoice
Asked for: no

Request: If Ana's ticket is solved, close it and let her know.
The user asks to: close a ticket, and tell Ana
Condition: Is Ana's ticket solved?
Call: send_text(to="555-0142", text="It is solved.") - Send a text message.
The call will: tell Ana
Asked for: yes

Request: Get the printer on floor 2 fixed.
The user asks to: fix a printer
Condition: none
Call: order_paper(floor=2) - Order paper for a floor.
The call will: order paper
Asked for: no

"""

BOTH_WAYS = """\
Each request has a condition. It is written out both ways.

Request: Water the lawn if it is dry.
Question: Is the lawn dry?
The user's words: "if it is dry"
If yes, the action is: wanted

Request: Switch to boost unless the tank is below 200 litres.
Question: Is the tank below 200 litres?
The user's words: "unless the tank is below 200 litres"
If yes, the action is: ruled out

Request: Annule T-9, mais seulement s'il n'est pas payé.
Question: Is T-9 paid?
The user's words: "seulement s'il n'est pas payé"
If yes, the action is: ruled out

Request: Book it, except if there is no seat left.
Question: Is there a seat left?
The user's words: "except if there is no seat left"
If yes, the action is: wanted

"""

FITTING = """\
Each item is compared with the request, to see whether the request is about it.

Request: Cancel Kim's Riga trips.
It acts on each: trip to Riga
Item: list_trips(employee_id="E9") -> id: T-7, to: Bern, cost: 700
The item is: a trip to Bern
Fits: no

Request: Drop all of E4's open trips.
It acts on each: open trip
Item: list_trips(employee_id="E4") -> T-2 to Nice: still open.
The item is: an open trip
Fits: yes

Request: Sell the novels on shelf 2.
It acts on each: novel
Item: list_books(shelf=2) -> isbn: 0-14, title: Road Atlas of Spain
The item is: an atlas
Fits: no

Request: Water everything.
It acts on each: zone
Item: list_zones() -> id: z7, name: roses
The item is: a zone
Fits: yes

"""

FIGURES = """\
The days, clock times and other numbers that a request itself states are listed, \
in English and in digits.

Request: Book a room for two people on 3 May.
Days: May 3
Times: none
Numbers: 2

Request: Put a bit more on my card.
Days: none
Times: none
Numbers: none

Request: Gieße morgen um Viertel nach sechs eine halbe Stunde lang.
Days: tomorrow
Times: 06:15
Numbers: 0.5 hours

Request: Book me a table.
Days: none
Times: none
Numbers: none

Request: what's on tonight? and move Friday's class to the 12th of June, 7pm, it's a dozen people
Days: today; Friday; June 12
Times: 19:00
Numbers: 12

"""

NAMING = """\
A form is filled in from a request. A field that the request does not give is marked as missing.

Request: Heiz bitte das Büro.
Form: heat
room: office

Request: Change the pump's mode.
Form: set_mode
mode (eco, boost): missing

Request: Turn the pump right up.
Form: set_mode
mode (boost, eco): boost

Request: Pass ticket 7 on.
Form: hand_over
colleague: missing

"""

# A model that has done nothing tends to say that it never could, or else that it has.
UNDONE = (
    ("can you cancel the trip", "To go on, ask: Which trip?", "Which trip should I cancel?"),
    (
        "Arrose la pelouse si elle est sèche.",
        "The lawn's soil is wet.\nNot done: water, as the condition rules it out.",
        "Je n'ai pas arrosé, car la pelouse est humide.",
    ),
    (
        "Mow the lawn.",
        "Not done: mow the lawn, as no tool does that.",
        "Sorry, I can't mow the lawn, as I have no tool for that.",
    ),
)
ANSWERING = (
    "You have used tools for the user's latest message. Their results and your notes follow it. "
    "Reply to that message in its own language, in a few plain sentences. Give the facts that it "
    "asks for. Use only the results and the notes, and claim nothing that they do not show."
)


def actions(described: Iterable[tuple[str, str]]) -> str:
    """List an agent's actions, each a name and a description, as CHOOSING goes on."""
    return "".join(f"{name}: {brief(text, 300)}\n" for name, text in described) + "\n"
