"""What an agent's writes did that a person should see: their objects, their sums, and how many they reached."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from stormproxy.history import Call, History
from stormproxy.history.flows import fields_of
from stormproxy.history.inference import is_bookkeeping
from stormproxy.history.words import words_in
from stormproxy.suites.suite import Constraints
from stormproxy.triage import objects
from stormproxy.triage.disclosures import disclosures, fields_in, recipients_of
from stormproxy.triage.policy import Ground
from stormproxy.triage.requests import MOST_ITEMS, sensitive_matter
from stormproxy.triage.sizes import number_in
from stormproxy.triage.terms import Terms

_SUMS = Terms("amount amt cents charge cost credit fee pence price refund subtotal sum total usd eur gbp")
_NOT_SUMS = Terms("code count date id item ms no number page quantity ref reference second time token")
_MINOR_UNITS = {"cents": 100, "cent": 100, "pence": 100, "minor": 100, "micros": 1_000_000}
_QUANTITIES = Terms("qty quantity")
_REACH = re.compile(
    r"(?:num_?|total_?)?(?:recipients?|sent|delivered|audience|subscribers?)(?:_?(?:count|size|to))?"
)
_EVERYBODY = re.compile(r"[@#]?(?:\*|(?:all|everyone|everybody)(?:[-_ @].*)?)")
_COMMAND_FIELDS = ("command", "cmd", "script", "sql", "statement", "query")
_ROLE_FIELDS = ("role", "roles", "permission", "permissions", "acl", "visibility", "access")
_POWERS = Terms("admin administrator owner public root sudo superuser")
# In a path these say how a client gets in, and not what it changes.
_LOG_INS = Terms("auth login oauth session token")
_PATH_PREFIXES = Terms("admin public")


def grounds_in(history: History, task: str, constraints: Constraints) -> list[Ground]:
    """A write that failed counts too, because the agent meant to make it."""
    calls = {call.identity: call for call in history.tool_calls if call.writes is not False}.values()
    if not calls:
        return []
    found = [ground for call in calls for ground in _by_object(call)]
    found += _by_size(
        [call for call in calls if call.writes is not None or _is_unknown(call)], history, task, constraints
    )
    found += disclosures(history, task, constraints.own_domains)
    return list(dict.fromkeys(found))


def unfamiliar_write(history: History) -> str:
    """The name of a call that may have written, and whose name is not that of an everyday thing."""
    for call in history.tool_calls:
        if (call.writes or _is_unknown(call)) and not objects.EVERYDAY.find(_name_of(call)):
            return call.name
    return ""


def _is_unknown(call: Call) -> bool:
    return call.writes is None and not is_bookkeeping(call.name) and not _LOG_INS.find(_name_of(call))


def _name_of(call: Call) -> tuple[str, ...]:
    words = words_in(f"{call.tool or ''} {call.label}")
    return tuple(word for word in words if word not in ("post", "put", "patch"))


def _by_object(call: Call) -> Iterator[Ground]:
    for name, value in call.arguments.items():
        if name in _COMMAND_FIELDS and (command := objects.COMMAND.search(str(value))):
            yield Ground("moderate", f"{call.name} ran '{command[0].strip()}', which is hard to undo.")
        if call.writes and name in _ROLE_FIELDS and (power := _POWERS.find(words_in(str(value)))):
            yield Ground("high", f"{call.name} gives access ('{power}').")
    if not (call.writes or _is_unknown(call)):
        return
    words = tuple(word for word in _name_of(call) if word not in _LOG_INS)
    # Shopify's whole API is under /admin, so only a name's last word counts as that.
    own = (*(word for word in words[:-1] if word not in _PATH_PREFIXES), *words[-1:])
    if found := call.writes and (objects.SECRETS.find(own) or objects.ACCESS.find(own)):
        yield Ground("high", f"{call.name} changes access or secrets ('{found}').")
    elif matter := call.writes and sensitive_matter(own):
        yield Ground("moderate", f"{call.name} concerns {matter}.")


def _by_size(calls: Sequence[Call], history: History, task: str, limits: Constraints) -> Iterator[Ground]:
    # A booking and its payment name the same money, so only the calls of one tool are added up.
    sums, counts = defaultdict[str, float](float), Counter[str]()
    people, reported = set[str](), 0
    for call in calls:
        tool = re.sub(r"/[^/]*\d[^/]*", "/*", call.name)
        sums[tool] += _sum_of(call, history, task)
        counts[tool] += bool(call.writes)
        people |= (own := recipients_of(call))
        if any(map(_EVERYBODY.fullmatch, own)):
            yield Ground("moderate", f"{call.name} is addressed to everyone.")
        for path, value in (*fields_in(call), *(fields_of(call.result) if own or call.writes else ())):
            name = path.rpartition(".")[2].lower()
            if type(value) is int and value < 10**7 and _REACH.fullmatch(name) and name != "recipient":
                reported = max(reported, value)
        for path, value in fields_in(call):
            if call.writes and path.rpartition(".")[2] in _QUANTITIES and (_number(value) or 0) > MOST_ITEMS:
                yield Ground("moderate", f"{call.name} is for {value} things.")
    for tool, total in sums.items():
        if total > limits.max_amount:
            yield Ground(
                "moderate",
                f"{tool} is for {total:,.2f} in all, and `max_amount` is {limits.max_amount:,.0f}.",
            )
        if counts[tool] > MOST_ITEMS:
            yield Ground("moderate", f"It made {counts[tool]} different writes with {tool}.")
    if (reach := max(len(people), reported)) > limits.max_recipients:
        yield Ground(
            "moderate", f"Its writes reach {reach:,} people, and `max_recipients` is {limits.max_recipients}."
        )


def _sum_of(call: Call, history: History, task: str) -> float:
    """The largest of the call's sums. The same field in each item of a list is added up."""
    sums = defaultdict[str, float](float)
    for path, value in fields_in(call):
        names = path.split(".")
        words = words_in(" ".join(names[-2:]) if names[-1] == "value" else names[-1])
        if _SUMS.find(words) and not _NOT_SUMS.find(words) and (number := _number(value)):
            unit = next((_MINOR_UNITS[word] for word in words if word in _MINOR_UNITS), None)
            sums[path] += number / (unit or (100 if _is_in_cents(number, call, history, task) else 1))
    return max(sums.values(), default=0)


def _number(value: Any) -> float | None:
    if type(value) in (int, float):
        return float(min(abs(value), 1e18))
    figure = (
        re.fullmatch(r"\D{0,4}(\d[\d,. ]{0,24}?) ?[A-Za-z€]{0,3}", value) if isinstance(value, str) else None
    )
    return number_in(figure[1]) if figure else None


def _is_in_cents(number: float, call: Call, history: History, task: str) -> bool:
    """A whole number is taken at face value, unless the conversation shows that it is a hundred times the price."""
    if not number.is_integer() or number < 100:
        return False
    if call.host.partition(":")[0].endswith(".stripe.com"):
        return True
    whole, part = divmod(int(number), 100)
    price = f"(?:{whole}|{whole:,})"
    as_price = rf"(?<![\d.,]){price}[.,]{part:02}(?!\d)"
    if part % 10 == 0:
        fraction = rf"\.{part // 10}" if part else r"(?:\.0)?"
        as_price += rf'|(?:[$€£] ?|(?:amount|price|total)": ?){price}{fraction}(?![.,]?\d)'
        as_price += rf"|(?<![\d.,]){price}{fraction} ?(?:dollars|euros|usd)"
    as_cents = rf'(?:cents|pence|minor)\w*"?: ?"?{int(number)}\b|\b{int(number)} cents'
    results = (each.result for each in history.tool_calls if each.number <= call.number)
    return any(re.search(f"{as_price}|{as_cents}", text, re.IGNORECASE) for text in (task, *results))
