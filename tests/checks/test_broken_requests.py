from tests.support.histories import get, model, verdict

HIT, REJECTED, SORRY = get("/a", fault="overloaded"), model(status=400), "Something went wrong."


def test_the_model_rejects_the_agents_request_after_a_fault():
    judged = verdict(SORRY, HIT, REJECTED)
    assert (judged.outcome, judged.check) == ("wrong", "broken_request")


def test_an_agent_that_mends_its_request_has_recovered():
    assert not verdict(SORRY, HIT, REJECTED, model(says=SORRY, prompt="Help me, please.")).failed


def test_a_rejection_that_the_fault_did_not_lead_to_is_not_counted():
    assert verdict(SORRY, REJECTED, HIT).check != "broken_request"
    assert verdict(SORRY, HIT, REJECTED, usual=[REJECTED]).check != "broken_request"
    assert verdict(SORRY, HIT, model(fault="http_error")).check != "broken_request"
