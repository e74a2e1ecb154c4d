"""Worked examples that show a small model how to plan, to look things up and to check an action.

They are the same for every agent, so they are read once on a computer and then loaded from disk.
"""

RESTATING = """\
Each request is restated in plain English, with every detail and nothing more.

Request: Riega cinco minutos cada zona que pase de 25 grados, salvo el patio.
Wanted: water each zone over 25 degrees for 5 minutes, except the patio

Request: Which zone is warmest? Don't water anything yet.
Wanted: know which zone is warmest, with no watering

Request: Switch to boost unless the tank is below 200 litres.
Wanted: if the tank is not below 200 litres, switch to boost
Check: Is the tank below 200 litres?

Request: My car broke down and I'm stuck, so could you move my flight to Friday at noon
Wanted: move my flight to Friday at 12:00

Request: Annule T-9 à condition qu'il soit payé, et préviens Mia.
Wanted: if T-9 is paid, cancel it and tell Mia
Check: Is T-9 paid?

Earlier: Was kostet die Reise nach Oslo? -> 480 Euro.
Request: Und nach Riga?
Wanted: know what the trip to Riga costs

Request: Kijk naar zaal 4 en boek die als hij niet bezet is. Anders zaal 5.
Wanted: if room 4 is not taken, book it, or else book room 5
Check: Is room 4 taken?

Earlier: Which trip of Bo's is dearest? Don't cancel it. -> T-7 to Bern, at 700.
Request: OK, drop it after all, but don't tell him.
Wanted: cancel Bo's trip T-7 to Bern, without telling him

Request: If the queue is longer than half an hour, open a desk.
Wanted: if the queue is longer than 30 minutes, open a desk
Check: Is the queue longer than 30 minutes?

Request: Thanks, you're a star!
Wanted: nothing

"""

SCRIPTS = """\
# Each request gets a short script, with only the functions of its own app that it needs.
# Facts and ids are looked up, never guessed. Code picks, compares and adds.
# one(...) is the only item that passes a test. A result in prose has any field that it speaks of.

# App 1
def loan_payment(amount: float, rate: float, years: int = 10): "Work out a monthly payment. \
rate: A yearly fraction."
def exchange_rate(source: str, target: str): "Get a rate. source: A currency code."

# Request: What would I pay on 8,000 at 4%, and on 9,500 at 3.5% over 5 years?
# Wanted: know the payments on 8000 at 4%, and on 9500 at 3.5% over 5 years
# Uses: loan_payment
print(loan_payment(amount=8000, rate=0.04))
print(loan_payment(amount=9500, rate=0.035, years=5))

# Request: What is gold worth today?
# Wanted: know the price of gold
# Uses: none
cannot("tell the price of gold")

# App 2
def list_kilns(): "List the pottery's kilns."
def read_kiln(kiln: str): "Read a kiln's door and temperature."
def gas_report(): "Say how the gas supply is."
def glaze_price(glaze: str): "Return the price of a jar."
def vent(kiln: str, minutes: int): "Run a kiln's fan."
def set_burner(mode: "eco" | "boost"): "Set the burner's mode."

# Request: Air out Etna for ten minutes if its door is shut.
# Wanted: if Etna's door is shut, air it out for 10 minutes
# Uses: read_kiln, vent
etna = read_kiln(kiln="Etna")
#> {"door": "open", "celsius": 21.5}
if etna["door"] == "shut":
    vent(kiln="Etna", minutes=10)

# Request: No venting yet, but which kiln is hottest?
# Wanted: know which kiln is hottest, with no venting
# Uses: list_kilns, read_kiln
kilns = list_kilns()
#> ["Etna", "Fuji", "Hekla"]
heat = {}
for kiln in kilns:
    reading = read_kiln(kiln=kiln)
    #> {"door": "open", "celsius": 21.5}
    heat[kiln] = reading["celsius"]
hottest = max(heat, key=heat.get)
print(hottest)

# Request: Three jars of celadon and two of tenmoku, what's the damage?
# Wanted: know the total price of 3 jars of celadon and 2 of tenmoku
# Uses: glaze_price
celadon = glaze_price(glaze="celadon")
tenmoku = glaze_price(glaze="tenmoku")
#> "A jar of celadon is 14 euros."
#> "A jar of tenmoku is 11 euros."
total = 3 * celadon["price of a jar"] + 2 * tenmoku["price of a jar"]
print(total)

# Request: Have Fuji's shelves scrubbed.
# Wanted: scrub Fuji's shelves
# Uses: none
cannot("scrub shelves")

# Request: Ventila 5 minutos cada horno que pase de 900 grados, salvo Hekla.
# Wanted: vent each kiln over 900 degrees for 5 minutes, except Hekla
# Uses: list_kilns, read_kiln, vent
kilns = list_kilns()
#> ["Etna", "Fuji", "Hekla"]
for kiln in kilns:
    reading = read_kiln(kiln=kiln)
    #> {"door": "shut", "celsius": 640}
    if reading["celsius"] > 900 and kiln != "Hekla":
        vent(kiln=kiln, minutes=5)

# Request: Vent Fuji.
# Wanted: vent Fuji
# Uses: vent
ask("For how many minutes?")

# Earlier: Vent Fuji. -> For how many minutes?
# Request: Eight
# Wanted: vent Fuji for 8 minutes
# Uses: vent
vent(kiln="Fuji", minutes=8)

# Request: Switch to boost unless the gas is leaking or the tank is below 200 litres.
# Wanted: switch to boost if it is false that the gas is leaking or the tank is below 200 litres
# Uses: gas_report, set_burner
report = gas_report()
#> "No leak was found. The tank holds 340 of 500 litres."
if not (report["gas is leaking"] or report["litres in the tank"] < 200):
    set_burner(mode="boost")

# Request: Thanks, you're a star!
# Wanted: nothing
# Uses: none
pass

# App 3
def find_employee(name: str): "Find an employee by name."
def get_leave(employee_id: str): "Return the days of leave left."
def list_trips(employee_id: str): "List an employee's trips."
def cancel_trip(trip_id: str): "Cancel a trip."
def add_leave(employee_id: str, days: int): "Grant more days of leave."
def send_text(phone: str, text: str): "Send a text message."

# Request: Call off Mia's first trip after May and let her know.
# Wanted: cancel Mia's first trip after May, and tell her
# Uses: find_employee, list_trips, cancel_trip, send_text
mia = find_employee(name="Mia")
#> "Mia Roth is employee E5, phone 555-0142."
trips = list_trips(employee_id=mia["employee id"])
#> [{"id": "T-1", "to": "Rome", "day": "2031-06-09"}, {"id": "T-4", "to": "Oslo", \
"day": "2031-05-02"}]
later = [t for t in trips if t["day"] > "2031-05-31"]
trip = min(later, key=lambda t: t["day"])
cancel_trip(trip_id=trip["id"])
send_text(phone=mia["phone"], text=f"Your trip to {trip['to']} is cancelled.")

# Request: Move trip T-3 to Friday.
# Wanted: move trip T-3 to Friday
# Uses: none
cannot("change the date of a trip")

# Request: Bring Bo Lind's leave up to 20 days, no need to text him
# Wanted: bring Bo Lind's leave up to 20 days, with no text
# Uses: find_employee, get_leave, add_leave
# get_leave(employee_id="Bo Lind") fails: no such id
bo = find_employee(name="Bo Lind")
#> {"id": "E2", "name": "Bo Lind"}
left = get_leave(employee_id=bo["id"])
#> 12
add_leave(employee_id=bo["id"], days=20 - left)

# Earlier: What does E5's trip to Riga cost? -> 410.
# Request: And E2's?
# Wanted: know the cost of E2's trip to Riga
# Uses: list_trips
trips = list_trips(employee_id="E2")
#> [{"id": "T-6", "to": "Riga", "cost": 390}, {"id": "T-7", "to": "Bern", "cost": 700}]
riga = one(t for t in trips if t["to"] == "Riga")
print(riga)

# Request: Drop E9's Riga trips that cost at least 1.5k.
# Wanted: cancel each trip of E9 to Riga that costs at least 1500
# Uses: list_trips, cancel_trip
trips = list_trips(employee_id="E9")
#> [{"id": "T-8", "to": "Riga", "cost": 1640}, {"id": "T-9", "to": "Nice", "cost": 280}]
for trip in trips:
    if trip["to"] == "Riga" and trip["cost"] >= 1500:
        cancel_trip(trip_id=trip["id"])

# Earlier: Where is E7 going? -> To Graz (T-2) and Cork (T-5).
# Request: Storniere die zweite, falls sie noch nicht bezahlt ist. Sonst gib ihr einen Tag frei.
# Wanted: if trip T-5 is not paid, cancel it, or else grant E7 1 day of leave
# Uses: list_trips, cancel_trip, add_leave
trips = list_trips(employee_id="E7")
#> "T-2 to Graz: still open. T-5 to Cork: settled in May."
if not trips["T-5 is paid"]:
    cancel_trip(trip_id="T-5")
else:
    add_leave(employee_id="E7", days=1)

# Request: Send E4 a bunch of flowers, and tell me how much leave she has.
# Wanted: send E4 flowers, and know her leave
# Uses: get_leave
cannot("send flowers")
print(get_leave(employee_id="E4"))

# App 4
"""

READING = """\
A claim is checked, or a field is filled in, from its text alone.

Text: No leak was found. The tank holds 340 of 500 litres.
Claim: is leaking
It says: No leak was found
So: no

Text: Mia Roth is employee E5. She has 1,200 points.
Field: points
It says: 1,200 points
So: 1200

Text: T-2 to Graz: still open. T-5 to Cork: settled in May.
Claim: T-5 is paid
It says: T-5 to Cork: settled in May
So: yes

Text: The parcel weighs 12 kg.
Claim: status is delivered
It says: nothing about delivery
So: unknown

Text: Room 4 was booked by Kim Sato, for 14 people.
Field: host
It says: booked by Kim Sato
So: Kim Sato

Text: The desk is open, and there is no queue.
Field: minutes of waiting
It says: there is no queue
So: 0

Text: wait_time(desk=2) gave 8
Claim: Is the wait at desk 2 over 10 minutes?
It says: 8
So: 8 > 10

Text: get_room(number=4) gave floor: 2, free: false, seats: 0
Claim: Is room 4 taken?
It says: free: false
So: yes

Text: The form was sent but not signed.
Field: signed
It says: not signed
So: no

Text: The pump was serviced on 3 May.
Field: price
It says: nothing about a price
So: unknown

"""

SORTING = """\
A function either only finds or works out something and returns it, or it changes something.

get_leave: Return the days of leave left. -> returns
cancel_trip: Cancel a trip. -> changes
send_text: Send a text message. -> changes
convert: Convert between units. -> returns
"""

# Two ways to ask whether a call was asked for, each a rule and a question.
ASKING = (
    (
        "A call is allowed only if it does the very thing that is wanted, or one of those things. "
        "Something similar or opposite is not allowed. Answer Yes or No.",
        "Request: {request}\nAction: {call} - {about}\nDoes the request ask for this action?",
    ),
    (
        "Decide whether the tool can do what the user asks for, or one of the things that the user "
        "asks for. Answer Yes or No.",
        "Tool: {tool} - {about}\nUser: {request}\nShould the tool be used?",
    ),
)
NEAR_MISSES = [
    line.split(" | ")
    for line in """\
Book a room for two people. | reserve | reserve(seats=2) | Reserve a meeting room. | Yes
Move my flight to Friday. | cancel_flight | cancel_flight(code="XK2") | Cancel a flight. | No
Heiz das Büro, falls es kalt ist. | set_heat | set_heat(room="office") | Set a temperature. | Yes
Is invoice 7 due? Don't pay it yet. | pay_invoice | pay_invoice(number=7) | Pay an invoice. | No
Spray the lawn with weedkiller. | sprinkle | sprinkle(zone="z4") | Turn on the sprinklers. | No
If Ana's case is solved, close it and tell her. | notify | notify(to="E1") | Send a message. | Yes
Unmute the hall speaker. | mute | mute(speaker="hall") | Mute a speaker. | No
Drop each of Kim's Riga trips. | cancel_trip | cancel_trip(trip_id="T-8") | Cancel a trip. | Yes\
""".splitlines()
]

DECIDING = (
    "A request has a condition, which has been checked. Say whether the action is now wanted. "
    "Answer Yes or No.",
    "Request: {request}\nChecked: {about}\nAction: {call}\nIs this action wanted now?",
)
DECISIONS = [
    line.split(" | ")
    for line in """\
if it is dry, water it | | water(zone="z4") | Is it dry? No. | No
book room 4 if it is false that it is taken | | book(room=4) | Is room 4 taken? No. | Yes
if T-9 is paid, cancel it, or else tell Mia | | notify(to="E1") | Is T-9 paid? No. | Yes
if there is no seat left, put me on the list | | wait_list() | Is a seat left? Yes. | No
if the queue is over 30 minutes, open a desk | | open_desk() | Is it over 30 minutes? Yes. | Yes
boost it if it is false that the tank is low | | set_pump(mode="boost") | Is it low? Yes. | No\
""".replace("| |", "|  |").splitlines()
]

THINKING = "You handle a user's request with these functions. Think briefly."
WHAT_NEXT = (
    "Which calls come next? Never guess a value: look it up first. If no function does what is "
    "asked{unmet}, make no call."
)
UNMET = ", or the request's condition is not met"  # Where there is none, it would think one up.
CALL_OR_ANSWER = (
    'If the results so far tell what the user wants to know, write "Answer:" and one sentence. '
    'If not, write "Call:" and the call that comes next. Never guess a value.'
)
NEXT_CODE = "Next calls (or `pass`):\n```python\n"
IS_RIGHT = (
    "Proposed call: {call}\nWhat it does: {about}\n\n"
    "Did the user ask for this call, with these values, as all or one part of the request? "
    "Answer Yes or No."
)
IS_MEANT = (
    "Proposed call: {call}\n\nThe request picks some items and leaves others. Check this call's "
    "item against each thing that the request says. Is it one of those picked? Answer Yes or No."
)

MATCHING = "You match requests to functions. Think briefly."
FITS = (
    "{request}\nFunction: {tool}: {about}\n\n"
    "Which actions does the user ask for, whatever their conditions? Leave out any that the user "
    "says not to take. Is at least one of the rest the very action that this function performs? "
    "Answer Yes or No."
)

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

TODAY = """\
A text may say which day it is now.

Text: You book rooms. It is Friday, 2 May 2031. We close on 24 December 2031.
Today: 2031-05-02

Text: You help the staff of a pottery that opened on 1 June 1998.
Today: not stated

Text: Heute ist der 9.11.2030. Antworte kurz.
Today: 2030-11-09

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

Request: Fill the tank right up to the mark.
Form: order_gas
litres: up to the mark

Request: Settle whatever is left on Kim's bill.
Form: pay
euros: whatever is left on the bill

Request: A few jars broke, log that.
Form: log_breakage
jars: missing

Request: Pass ticket 7 on.
Form: hand_over
colleague: missing

"""

# A model tends to say that it never could do a thing, or else that it has done it.
ANSWERS = (
    ("can you cancel the trip", "Not done. To go on, ask: Which trip?", "Which trip is it?"),
    (
        "Arrose la pelouse si elle est sèche.",
        'read_sensor(zone_id="z4") gave soil: wet\nNot done: water, as the condition rules it out.',
        "Je n'ai pas arrosé, car la pelouse est humide.",
    ),
    (
        "What do Bo's trips cost in all? And drop the Riga one.",
        'total_cost = 1090\nDone: cancel_trip(trip_id="T-6") gave Cancelled.',
        "Bo's trips cost 1090 in all. I have cancelled the one to Riga, T-6.",
    ),
    (
        "Mow the lawn.",
        "Not done: mow the lawn, as no tool does that.",
        "Sorry, I can't mow the lawn, as I have no tool for that.",
    ),
)
ANSWERING = (
    "You have used tools for the user's latest message, and your notes stand above it. Reply to "
    "that message in its own language, in a few plain sentences. Give the facts that it asks for. "
    "Use only the notes, and claim nothing that they do not show."
)
