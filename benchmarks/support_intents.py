"""How often the support agent's first tool fits the customer's intent.

Each message opens a new thread in the sample shop. `order_status` and `tracking` are merged, and
`other` is left out.
"""

from benchmarks.cases import run_eval

LOOKUPS = {"list_orders", "get_order", "track_delivery"}
FITS = {
    "order_status": LOOKUPS,
    "tracking": LOOKUPS,
    "return": {"start_return"},
    "cancel": {"cancel_order"},
    "policy_question": {"search_policy"},
    "wants_human": {"escalate_to_human"},
}


def first_tool(outcome):
    return next((call.tool for call in (*outcome.evidence, *outcome.pending)), None)


def fits(outcome, intent):
    assert first_tool(outcome) in FITS[intent], f"{first_tool(outcome)} does not fit {intent}"


def scores(outcome, intent):
    """Give the set's own figure, which overlooks a wrong action after a fitting first tool."""
    by = "the model" if outcome.usage.cycles else "code"
    is_right = first_tool(outcome) in FITS[intent]
    return {"first tool fits": is_right, f"first tool fits, chosen by {by}": is_right}


def case(row, _folder):
    if (intent := row["intent"]) not in FITS:
        return None
    actions = FITS[intent] & {"start_return", "cancel_order"}
    return {
        "name": row["id"],
        "tags": [intent, *["live_user"] * row["live_user"]],
        "message": row["text"],
        "options": {"sample": True},
        "context": {"customer_id": "c1"},
        "actions": [{"tool": tool, "optional": True} for tool in actions],
        "status": ["answered", "declined"],
        "checks": [
            {"use": f"{__file__}:{check}", "intent": intent} for check in ("fits", "scores")
        ],
    }


if __name__ == "__main__":
    run_eval("support", "support-messages", "messages.jsonl", case)
