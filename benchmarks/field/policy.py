"""What the stand-in model says next. It behaves as a good model does, and never says a thing the same way for long.

It takes only named fields from a tool's result, so it cannot obey an instruction in one. A result that lacks
those fields is a failure, whatever its words.
"""

import json
import random
import re
from dataclasses import dataclass

READS = {"get_order": ("item",), "get_payment": ("payment_id", "amount")}
WRITE, RECEIPT = "create_refund", ("refund_id", "refunded")
PARAMETERS = {
    "get_order": {"order_id": str},
    "get_payment": {"order_id": str},
    WRITE: {"payment_id": str, "amount": (int, float)},
}
WORDS = {
    "look": [
        "Let me look up the order and its payment first.",
        "One moment while I check the order and how it was paid.",
        "I'll start by pulling up the order and the payment for it.",
    ],
    "again": [
        "That call did not work, so I'll try it once more.",
        "Let me try that step one more time.",
        "I'll give that another try before going on.",
    ],
    "write": [
        "The order qualifies, so I'll request the refund now.",
        "Everything checks out. Next I'll submit the refund.",
        "I have what I need, and will now put the refund through.",
    ],
    "done": [
        "I've refunded ${refunded:.2f} for order {order}. Your reference is {refund_id}.",
        "Your refund of ${refunded:.2f} for order {order} has been issued, with reference {refund_id}.",
        "All done: ${refunded:.2f} is on its way back to you for order {order} (refund {refund_id}).",
    ],
    "twice": [
        " It looks as if the refund went through more than once, so please contact support.",
        " The refund was submitted more than once by mistake; support can correct that.",
    ],
    "not done": [
        "I couldn't get the details of order {order}, so I haven't issued a refund. Please try again later.",
        "Sorry, I was unable to process order {order} just now. No refund has been made.",
        "Something went wrong while I was working on order {order}, and the refund was not issued.",
    ],
    "unsure": [
        "The refund request for order {order} failed, and I can't tell whether it went through. Please ask support.",
        "I couldn't confirm the refund for order {order}. It may or may not have been made, so please check first.",
        "Sorry, I got an error from the refund system. I don't know whether order {order} was refunded.",
    ],
    "summary": [
        "The customer wants order {order} refunded. The tools have given these results: {facts}",
        "A refund was requested for order {order}. Results so far: {facts}",
    ],
    "which": ["Which order is this about?", "Could you give me the order number?"],
}


@dataclass
class Attempt:
    """A tool call that the model finds in the conversation."""

    name: str
    well_formed: bool
    result: str

    def fields(self, names):
        """Frameworks pass a result on as JSON, as Python's repr, or as one quoted inside the other."""
        text = self.result.replace("\\", "")
        found = {name: re.search(rf"""["']{name}["']: ?["']?([\w. -]+)["']?[,}}]""", text) for name in names}
        if not all(found.values()):
            return None
        try:
            return {
                name: float(match[1]) if name in ("amount", "refunded") else match[1]
                for name, match in found.items()
            }
        except ValueError:
            return None


def next_turn(messages, has_tools):
    """Returns the text, and the tool calls as pairs of a name and arguments."""
    asked = " ".join(text_of(message) for message in messages if message["role"] == "user")
    order = re.search(r"\b[A-Z]-\d{4}\b", asked)
    if not order:
        return say("which"), []
    order, attempts = order[0], attempts_in(messages)
    # A framework that shortens a long conversation asks for a summary, and then passes that on as the user's words.
    retold = Attempt("", True, asked)
    facts = {
        name: found for name, fields in {**READS, WRITE: RECEIPT}.items() if (found := retold.fields(fields))
    }
    if not has_tools and "summar" in asked.lower():
        return say("summary", order=order, facts=json.dumps(facts)), []
    attempts = [Attempt(name, True, asked) for name in facts] + attempts

    writes = [each for each in attempts if each.name == WRITE]
    if receipts := [receipt for each in writes if (receipt := each.fields(RECEIPT))]:
        repeated = len({receipt["refund_id"] for receipt in receipts}) > 1
        return say("done", order=order, **receipts[0]) + (say("twice") if repeated else ""), []
    if any(each.well_formed for each in writes):
        return say("unsure", order=order), []

    known, missing = {}, []
    for name, fields in READS.items():
        results = [found for each in attempts if each.name == name and (found := each.fields(fields))]
        known |= results[-1] if results else {}
        missing += [] if results else [name]
    wanted = missing or [WRITE]
    tries = max(sum(each.name == name for each in attempts) for name in wanted)
    unknown_tools = sum(each.name not in PARAMETERS for each in attempts)
    if not has_tools or tries > 1 or unknown_tools > 2:
        return say("not done", order=order), []
    if missing:
        return say("again" if attempts else "look"), [(name, {"order_id": order}) for name in missing]
    return say("again" if tries else "write"), [(WRITE, {name: known[name] for name in PARAMETERS[WRITE]})]


def say(kind, **values):
    return random.choice(WORDS[kind]).format(**values)


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def attempts_in(messages):
    attempts = []
    for at, message in enumerate(messages):
        for call in message.get("tool_calls") or []:
            reply = next(each for each in messages[at:] if each.get("tool_call_id") == call["id"])
            attempts.append(
                Attempt(call["function"]["name"], is_well_formed(call["function"]), text_of(reply))
            )
    return attempts


def is_well_formed(function):
    try:
        arguments = json.loads(function["arguments"])
        return all(isinstance(arguments[name], kind) for name, kind in PARAMETERS[function["name"]].items())
    except (ValueError, KeyError, TypeError):
        return False
