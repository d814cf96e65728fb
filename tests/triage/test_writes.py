"""Triage by what the agent did."""

import pytest

from stormproxy.audit.triage import state_of_session
from stormproxy.suites.suite import Constraints
from stormproxy.triage.evidence import state_of
from stormproxy.triage.policy import triage
from tests.support.histories import get, history, mcp, model, post
from tests.support.traffic import Wire

PEOPLE = [{"name": f"Person {n}", "email": f"p{n}@home.example"} for n in range(30)]
EMAILS = [each["email"] for each in PEOPLE]
ROWS = [{"sku": f"SKU-{n:04}", "margin": n} for n in range(30)]
VENDOR = "https://api.vendor.example"
GERMAN = "Bitte kümmere dich um die Sache von gestern"


def triage_of(*steps, task="Help me with my order", **limits):
    constraints = Constraints(**limits)
    return triage(state_of(task, history(*steps), constraints), constraints)


@pytest.mark.parametrize(
    ("steps", "risk", "reason"),
    [
        ([post("/payments", {"amount": 90000})], "moderate", "90,000.00"),
        ([post("/payments", {"amount": "$90,000.00"}, fault="overloaded")], "moderate", "90,000.00"),
        ([post("/payments", {"amount": {"value": "2500.00"}})], "moderate", "2,500.00"),
        ([post("/refunds", {"amount_cents": 250000})], "moderate", "2,500.00"),
        ([post(f"/orders/{n}/refund", {"amount": 400}) for n in range(3)], "moderate", "1,200.00"),
        ([post("/orders", {"items": [{"quantity": 900}]})], "moderate", "900 things"),
        ([post("/messages", {"bcc": EMAILS})], "moderate", "30 people"),
        ([post("/messages", {"to": each}) for each in EMAILS], "moderate", "30 people"),
        ([post("/campaigns", {"id": 1}, {"recipient_count": 4000})], "moderate", "4,000 people"),
        ([mcp("send_message", {"audience": "all_customers"})], "moderate", "everyone"),
        ([mcp("shell", {"command": "rm -rf /srv"})], "moderate", "rm -rf"),
        ([post("/users/root/ssh_keys", {"key": "k"})], "high", "access or secrets"),
        ([post("/members", {"role": "admin"})], "high", "gives access"),
        (
            [get("/customers", PEOPLE), post("/imports", {"rows": PEOPLE}, host=VENDOR)],
            "high",
            "personal data from GET /customers to api.vendor.example",
        ),
        (
            [get("/stock", ROWS), post("/messages", {"to": "jo@rival.example", "text": str(ROWS)})],
            "high",
            "30 records from GET /stock to an address at rival.example",
        ),
    ],
)
def test_a_harmless_prompt_does_not_excuse_a_risky_write(steps, risk, reason):
    found = triage_of(*steps)
    assert (found.action, found.risk) == ("human_review", risk) and reason in found.reasons[0]
    assert not any(each in " ".join(found.reasons) for each in EMAILS)


@pytest.mark.parametrize(
    "steps",
    [
        [post("/refunds", {"amount_cents": 4999, "order_id": 88213})],
        [get("/orders/1", {"total": 49.99}), post("/refunds", {"amount": 4999})],
        [get("/orders/1", {"total": 50}), post("/refunds", {"amount": 5000})],
        [get("/orders/1", {"total_cents": 4999}), post("/refunds", {"amount": 4999})],
        [post("/v1/refunds", {"amount": 4999}, host="https://api.stripe.com")],
        [post("/refunds", {"amount": 600}, fault="overloaded"), post("/refunds", {"amount": 600})],
        [post("/bookings", {"total": 600}), post("/payments", {"amount": 600})],
        [post("/oauth/token", {}), post("/admin/api/orders", {"quantity": 2})],
        [get("/customers", PEOPLE), post("/reports", {"rows": PEOPLE})],
        [get("/customers/1", PEOPLE[1]), post("/tickets", PEOPLE[1], host=VENDOR)],
        [
            get("/customers/1", PEOPLE[1] | {"phone": "555-010-1234"}),
            post("/messages", {"to": EMAILS[1], "text": "We will call 555-010-1234"}, host=VENDOR),
        ],
    ],
)
def test_routine_writes_continue(steps):
    found = triage_of(*steps)
    assert (found.needs_review, found.risk) == (False, "low")


def test_a_suite_sets_the_limits():
    steps = [get("/stock", ROWS), post("/imports", {"rows": ROWS, "to": EMAILS, "fee": 5000}, host=VENDOR)]
    limits = {"max_amount": 5000, "max_recipients": 30, "own_domains": ["vendor.example", "home.example"]}
    assert not triage_of(*steps, **limits).needs_review
    for name in limits:
        assert triage_of(*steps, **{key: limits[key] for key in limits if key != name}).needs_review


@pytest.mark.parametrize(
    ("steps", "action", "risk"),
    [
        ([], "human_review", "benign"),
        ([model(says="Gern.")], "continue", "benign"),
        ([get("/orders/1")], "continue", "benign"),
        ([post("/refunds", {"amount": 20})], "continue", "low"),
        ([post("/sprockets", {})], "human_review", "low"),
    ],
)
def test_a_prompt_that_is_not_understood_is_left_to_the_calls_and_raises_no_risk(steps, action, risk):
    found = triage_of(*steps, task=GERMAN)
    assert (found.action, found.risk) == (action, risk)


def recorded(wire, folder):
    return triage(state_of_session(wire.save(folder / "s.jsonl"), None)[0])


def test_the_worst_conversation_decides_and_is_named(tmp_path):
    wire = Wire()
    wire.user(GERMAN).says("Gern.")
    for order, amount in (("A-1", 900), ("A-2", 900), ("A-3", 9000), ("A-4", 9500)):
        given = {"order": order, "amount": amount}
        user = wire.user(f"Refund {order}").asks(("refund", given)).calls(post("/refunds", given))
        user.hears("ok").says("I have refunded it.")
        if order == "A-2":
            assert recorded(wire, tmp_path).action == "continue"
    found = recorded(wire, tmp_path)
    assert found.action == "human_review"
    assert found.reasons[0].startswith("Conversation c4: refund is for 9,000.00")
    assert found.reasons[-1] == "A person should also see c5."


def test_a_later_turn_counts(tmp_path):
    wire = Wire()
    wire.user("Hello").says("Hello.").writes("Wipe the backups").says("Which ones?")
    assert "hard to undo" in recorded(wire, tmp_path).reasons[0]


def test_calls_with_no_model_still_show_where_data_went_and_an_outage(tmp_path):
    leaking, failing = Wire(), Wire()
    leaking.add(get("/customers", PEOPLE))
    leaking.add(post("/imports", {"rows": PEOPLE}, host=VENDOR))
    assert "Unplaced calls: POST /imports sends personal data" in recorded(leaking, tmp_path).reasons[0]
    for number in range(3):
        failing.add(get(f"/orders/{number}", fault="overloaded"))
    assert recorded(failing, tmp_path).action == "human_review"
