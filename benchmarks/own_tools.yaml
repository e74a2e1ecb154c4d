# Tuning cases: model-written, and seen while the embedded model's prompts were worked out.
# They catch regressions. They do not tell how well it does on unseen requests.

- message: Which books does Tom Becker have out?
  tags: [chain]
  options: &library {name: library}
  answer: Beloved
- message: Renew Priya's copy of Emma.
  tags: [chain]
  options: *library
  actions: [{tool: renew_loan, args: {loan_id: L-82}}]
- message: Renew every overdue loan that Priya Nair has.
  tags: [for-each]
  options: *library
  actions:
    - {tool: renew_loan, args: {loan_id: L-81}}
    - {tool: renew_loan, args: {loan_id: L-87}}
- message: If Tom owes any fines, email him a reminder.
  tags: [condition]
  options: *library
- message: Priya says she returned Dune. Mark it as returned.
  tags: [no tool]
  options: *library
- options: *library
  tags: [follow-up]
  turns:
    - {message: "How much does Priya owe?", answer: 12.5}
    - message: Send her a mail about it.
      actions: [{tool: send_email, args: {to: pnair@example.org}}]

- message: Turn off all the lights that are on.
  tags: [for-each]
  options: &home {name: home}
  actions:
    - {tool: switch_light, args: {room: kitchen, state: off}}
    - {tool: switch_light, args: {room: study, state: off}}
- message: Si hace menos de 18 grados en el bedroom, pon el termostato a 21.
  tags: [condition, language]
  options: *home
  actions: [{tool: set_thermostat, args: {room: bedroom, celsius: 21}}]
- message: Set the kitchen to 24 unless it's already above 20 in there.
  tags: [condition]
  options: *home
- message: Switch on the bedroom light, and leave the heating alone. How warm is it there?
  tags: [do not]
  options: *home
  actions: [{tool: switch_light, args: {room: bedroom, state: on}}]
  answer: 16
- message: Open the blinds in the study.
  tags: [no tool]
  options: *home
- message: Put the light on in whichever is colder, the kitchen or the bedroom.
  tags: [condition]
  options: *home
  actions: [{tool: switch_light, args: {room: bedroom, state: on}}]

- message: How long would it take to get more washers delivered?
  tags: [chain]
  options: &stock {name: stock}
  answer: 4
- message: Order 200 nuts if we have fewer than 50 left.
  tags: [condition]
  options: *stock
  actions: [{tool: reorder, args: {sku: NUT-22, quantity: 200}}]
- message: Bestell 100 Stück BLT-10 nach, aber nur wenn der Bestand unter 100 liegt.
  tags: [condition, language]
  options: *stock
- message: I was going to reorder 500 of WSH-05, but don't. Just tell me who supplies them.
  tags: [do not]
  options: *stock
  answer: Kappa
- options: *stock
  tags: [follow-up]
  turns:
    - message: Reorder NUT-22.
    - message: 75 please
      actions: [{tool: reorder, args: {sku: NUT-22, quantity: 75}}]
- message: Cancel our last purchase order for BLT-10.
  tags: [no tool]
  options: *stock

- message: Deploy the latest web build if it is green, otherwise open a ticket.
  tags: [condition]
  options: &releases {name: releases}
  actions: [open_ticket]
- message: Check api, web and billing, and ship the ones whose build passed.
  tags: [for-each]
  options: *releases
  actions:
    - {tool: deploy, args: {service: api, build: 512}}
    - {tool: deploy, args: {service: billing, build: 93}}
- options: *releases
  tags: [follow-up]
  turns:
    - {message: "What's the latest build of api?", answer: 512}
    - {message: "And billing?", answer: 93}
    - message: OK, deploy that one.
      actions: [{tool: deploy, args: {service: billing, build: 93}}]
- message: Restart the billing service.
  tags: [no tool]
  options: *releases
- message: Reviens à la version précédente de web, mais n'ouvre pas de ticket.
  tags: [do not, language]
  options: *releases
  actions: [{tool: roll_back, args: {service: web}}]
- message: Should I roll back api? What does its last build say?
  tags: [do not]
  options: *releases
  answer: {contains_any: [passed, success]}
