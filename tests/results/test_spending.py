"""What trials cost, in money and in tokens."""

import pytest
from genai_prices import Usage, calc_price

from stormproxy.checks.invariants.traffic import CostBudget
from stormproxy.history.prices import spend_of
from stormproxy.reports.costs import dollars
from tests.support import chat
from tests.support.backend import whole
from tests.support.histories import exchanges, model, verdict
from tests.support.suites import command_agent, profile, run, run_suite


def priced(name, counts=None, **options):
    step = model(says="Shipped.", model=name, **options)
    step["response"]["reply"] |= {"input_tokens": 1000, "output_tokens": 100} if counts is None else counts
    return step


def listed(name, provider=None, **counts):
    usage = Usage(**{"input_tokens": 1000, "output_tokens": 100} | counts)
    return pytest.approx(float(calc_price(usage, name, provider_id=provider).total_price))


@pytest.mark.parametrize(
    ("name", "host", "listed_as"),
    [
        ("gpt-4o-2024-08-06", "https://api.openai.com", ["gpt-4o"]),
        ("anthropic/claude-sonnet-4-5", "http://gateway", ["claude-sonnet-4-5"]),
        ("text-embedding-3-small", "http://gateway", ["text-embedding-3-small", "openai"]),
        ("llama-3.3-70b-versatile", "https://api.groq.com", ["llama-3.3-70b-versatile", "groq"]),
    ],
)
def test_a_model_is_priced_by_its_host_or_its_name(name, host, listed_as):
    spend = spend_of(exchanges(priced(name, host=host)))
    assert spend == (1100, listed(*listed_as), 0, False) and spend.usd > 0


def test_an_unknown_model_has_tokens_alone_and_a_made_up_reply_costs_nothing():
    made_up = priced("gpt-4o") | {"source": "fault"}
    assert spend_of(exchanges(priced("ours-7b"), made_up)) == (1100, 0, 1100, False)


@pytest.mark.parametrize(
    ("step", "limit", "outcome"),
    [
        (priced("gpt-4o"), "$1", "passed"),
        (priced("gpt-4o"), 0.0001, "wrong"),
        (priced("ours-7b"), 1, "inconclusive"),
        (priced("gpt-4o", {}), 1, "inconclusive"),
    ],
)
def test_a_budget_holds_only_where_every_token_is_counted_and_priced(step, limit, outcome):
    budget = CostBudget(type="cost_budget", max_usd=limit)
    assert verdict("Shipped.", step, checks=[budget]).outcome == outcome


def test_small_sums_keep_their_digits():
    assert list(map(dollars, (0, 0.00042, 0.0512, 1234.5))) == ["$0.00", "$0.00042", "$0.051", "$1,234.50"]


def test_a_run_gives_its_cost_and_how_much_a_fault_multiplies_it(here, backend):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 600}}
    backend.answer = lambda _: whole(chat.completion() | {"usage": usage})
    code = """
        for attempt in range(2):
            try: print(call("/v1/chat/completions", {"model": "gpt-4o", "messages": []})); break
            except OSError: pass
    """
    lost = profile("lost", {"fault": "drop_response", "when": {"first": 1}})
    done = run_suite(command_agent(backend, code), "--out", "out", profiles=[lost])
    spending, one = done.results["spending"], listed("gpt-4o", cache_read_tokens=600)
    assert (spending["total"]["usd"] / 3, spending["total"]["usd_per_job"] / 1.5) == (one, one)
    assert (spending["by_fault"]["drop_response"]["multiple"], spending["total"]["tokens"]) == (2, 3300)
    assert "(1,650 tokens) for each finished job" in done.stdout and "drop_response 2.0x" in done.stdout
    assert "Against a clean run" in (here / "out/report.html").read_text()

    planned = run("--plan", "--fault", "cut", command="hunt")
    assert (
        planned.results["cost"]["live_usd"] == one
        and "The clean runs for this plan used $0.00" in planned.stdout
    )
