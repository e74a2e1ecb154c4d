"""`loopcap tickets`: what agents have handed to a person."""

from typing import Annotated

import typer

from loopcap.cli.options import AsJson, Db
from loopcap.cli.output import print_document, print_json, print_table, say
from loopcap.text import brief, one_line, with_margin

app = typer.Typer(help="List, read, answer and close hand-offs.")

Id = Annotated[str, typer.Argument(metavar="TICKET")]
Everything = Annotated[bool, typer.Option("--all", help="Also those closed or handed back.")]
Limit = Annotated[int, typer.Option(min=1, max=1_000_000, help="How many to list.")]


@app.callback(invoke_without_command=True)
def _default(
    context: typer.Context, everything: Everything = False, db: Db = None, as_json: AsJson = False
) -> None:
    if context.invoked_subcommand is None:
        list_tickets(everything, db=db, as_json=as_json)
    elif everything or db or as_json:
        context.fail(f"Put the options after `{context.invoked_subcommand}`.")


@app.command("list")
def list_tickets(
    everything: Everything = False, limit: Limit = 100, db: Db = None, as_json: AsJson = False
) -> None:
    """List the open tickets, newest first."""
    from loopcap.agents.support import tickets
    from loopcap.store.database import Database

    listed = tickets.list_tickets(Database.open(db), None if everything else "open", limit)
    found = [ticket.model_dump() for ticket in listed]
    if as_json:
        print_json(found)
    elif not found:
        say("No tickets." if everything else "No open tickets.")
    else:
        print_table(
            ["ID", "OPENED (UTC)", "STATUS", "CUSTOMER", "REASON", "NEW", "REQUEST"],
            (
                [
                    *(t["id"], f"{t['created_at']:%Y-%m-%d %H:%M}", t["status"]),
                    t.get("customer_id", "-") + " (sample)" * t.get("sample", False),
                    *(t.get("reason", "-"), t["unanswered"] or "-"),
                    brief(t.get("request") or t["summary"], 60),
                ]
                for t in found
            ),
        )


@app.command()
def show(ticket: Id, db: Db = None, as_json: AsJson = False) -> None:
    """Show a ticket's summary and its conversation."""
    from loopcap.agents.support import tickets
    from loopcap.store.database import Database

    found = tickets.show(Database.open(db), ticket).model_dump()
    if as_json:
        print_json(found)
        return
    _section(f"{found['id']} ({found['status']}), thread {found['thread_id']}", found["summary"])
    for message in found["conversation"]:
        # The role comes first, because an author can have any name.
        speaker = " ".join(filter(None, [message["role"].title(), message["author"]]))
        print()
        _section(f"{speaker}, {message['at']:%Y-%m-%d %H:%M} UTC", message["text"])


def _section(heading: str, text: str) -> None:
    print_document(with_margin(f"{one_line(heading)}\n{text}"))


@app.command()
def reply(
    ticket: Id,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    author: Annotated[str, typer.Option(help="The name that the customer sees.")] = "Support",
    db: Db = None,
    as_json: AsJson = False,
) -> None:
    """Write to the customer. The thread stays with you."""
    from loopcap.agents.support import tickets
    from loopcap.store.database import Database

    message = tickets.reply(Database.open(db), ticket, text, author)
    _report(message, f"Replied on {message.ticket_id}.", as_json)


@app.command("hand-back")
def hand_back(ticket: Id, db: Db = None, as_json: AsJson = False) -> None:
    """Let the agent answer the thread again."""
    from loopcap.agents.support import tickets
    from loopcap.store.database import Database

    found = tickets.hand_back(Database.open(db), ticket)
    _report(found, f"The agent answers the thread of {found.id} again.", as_json)


@app.command()
def close(ticket: Id, db: Db = None, as_json: AsJson = False) -> None:
    """Mark a ticket as solved, and hand its thread back."""
    from loopcap.agents.support import tickets
    from loopcap.store.database import Database

    found = tickets.close(Database.open(db), ticket)
    _report(found, f"Closed {found.id}. The agent answers its thread again.", as_json)


@app.command()
def reopen(ticket: Id, db: Db = None, as_json: AsJson = False) -> None:
    """Take a ticket up again, and hold its thread."""
    from loopcap.agents.support import tickets
    from loopcap.store.database import Database

    found = tickets.reopen(Database.open(db), ticket)
    _report(found, f"{found.id} is open again.", as_json)


def _report(result: object, words: str, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        say(words)
