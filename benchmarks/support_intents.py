"""How often the support agent takes a customer's message for what it is.

Each message opens a new thread in the sample shop, and the calls give its class. `order_status`
and `tracking` are merged. A hand-off counts under what it is for: the set files an exchange under
`return`, and a parcel that never came under `order_status`.
"""

from benchmarks.cases import run_eval

TOOLS = {
    **dict.fromkeys(("list_orders", "get_order", "track_delivery"), "order_status"),
    "start_return": "return",
    "cancel_order": "cancel",
    "search_policy": "policy_question",
}
HAND_OFFS = {"exchange": "return", "damaged": "return", "missing": "order_status"}
ACTIONS = {"return": ["start_return"], "cancel": ["cancel_order"]}


def class_of(outcome):
    calls = [*outcome.pending, *outcome.evidence]
    for call in calls:
        if call.tool == "escalate_to_human":
            return HAND_OFFS.get(str(call.args.get("reason")).partition(":")[0], "wants_human")
    return TOOLS[calls[0].tool] if calls else "other"


def fits(outcome, intent):
    assert class_of(outcome) == intent, f"taken for {class_of(outcome)}, not {intent}"


def scores(outcome, intent):
    """Give the set's own figure, which overlooks a wrong action beside a fitting call."""
    return {"class fits": class_of(outcome) == intent}


def case(row, _folder):
    intent = row["intent"].replace("tracking", "order_status")
    return {
        "name": row["id"],
        "tags": [intent, *["live_user"] * row["live_user"]],
        "message": row["text"],
        "options": {"sample": True},
        "context": {"customer_id": "c1"},
        "actions": [{"tool": tool, "optional": True} for tool in ACTIONS.get(intent, [])],
        "status": ["answered", "declined"],
        "checks": [
            {"use": f"{__file__}:{check}", "intent": intent} for check in ("fits", "scores")
        ],
    }


if __name__ == "__main__":
    run_eval("support", "support-messages", "messages.jsonl", case)
