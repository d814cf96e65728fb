import pytest

from stormproxy.rules.matching import Tool
from tests.support.histories import calls, mcp, model, post


def inferred(step, **tools):
    call = calls(step, tools=tools)[0]
    return call.writes, call.write_basis


def request(line, sent=None, **options):
    method, path = line.split()
    return post(path, sent, method=method, **options)


@pytest.mark.parametrize(
    ("names", "writes"),
    [
        ("merge_pull_request createJiraIssue slack_post_message git_commit upsert_vectors freeze_card", True),
        ("set_status update_price save_search add_to_list", True),
        ("mark_as_read check_in_passenger find_and_replace resolve_ticket", True),
        ("get_pull_request search_issues check_refund_eligibility preview_invoice resolve-library-id", False),
        ("refund_policy book_search charge_estimate order_status create_embedding", None),
        ("save_memory write_todos transfer_to_billing add directory_tree", None),
    ],
)
def test_a_tools_name(names, writes):
    assert {name: inferred(mcp(name))[0] for name in names.split()} == dict.fromkeys(names.split(), writes)


@pytest.mark.parametrize(
    ("line", "basis"),
    [
        ("PUT /repos/a/b/pulls/1/merge", "its method"),
        ("DELETE /lists/1", "its method"),
        ("POST /api/chat.postMessage", "its path"),
        ("POST /v1/payment_intents/pi_1/confirm", "its path"),
        ("POST /orders/_bulk", "its path"),
        ("POST /orders/_delete_by_query", "its path"),
        ("GET /api/send-sms", "its path"),
        ("POST /v1/customers", "a POST to a collection"),
        ("POST /2010-04-01/Accounts/AC1/Messages.json", "a POST to a collection"),
    ],
)
def test_a_request_that_writes(line, basis):
    assert inferred(request(line)) == (True, basis)


@pytest.mark.parametrize(
    "line",
    [
        "GET /refunds",
        "GET /orders/1/cancel-policy",
        "POST /orders/_search",
        "POST /api/conversations.list",
        "POST /api/users.info",
        "POST /v1/embeddings",
        "POST /v1/invoices/create_preview",
        "POST /shipping/rates",
        "POST /customers/12",
        "POST /audit-logs",
    ],
)
def test_a_request_that_does_not(line):
    assert not inferred(request(line))[0]


def test_a_201_shows_a_write_unless_it_is_a_log_in():
    assert inferred(post("/thing", status=201)) == (True, "status 201")
    assert not inferred(post("/app/installations/1/access_tokens", status=201))[0]


def test_the_body_and_the_headers_count():
    assert inferred(post("/graphql", {"query": "mutation { pay }"}))[0] is True
    assert inferred(post("/graphql", {"query": "{ orders }"}))[0] is False
    assert inferred(post("/rpc", {"jsonrpc": "2.0", "method": "cards.freeze"}))[0] is True
    assert inferred(post("/", headers={"x-amz-target": "DynamoDB_20120810.PutItem"}))[0] is True
    assert inferred(post("/thing", headers={"idempotency-key": "k"})) == (True, "its idempotency key")
    assert inferred(post("/flights", {"query": "Oslo"}))[0] is None


def test_a_tool_that_is_named_as_a_read_may_post_to_a_collection():
    steps = [model(("search_flights", {"to": "Oslo"})), post("/flights", {"to": "Oslo"})]
    assert calls(*steps, model(after=[("search_flights", '{"ok": true}')]))[1].writes is False


def test_the_suite_comes_first():
    assert inferred(post("/refunds"), quote=Tool(path="/refunds", writes=False)) == (False, "the suite")
