import base64
import json
import random

import pytest

from stormproxy.redaction import masking
from stormproxy.redaction.masking import Mask
from stormproxy.redaction.redactor import Redactor

PNG = b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(90_000)
IMAGE, URL_SAFE = base64.b64encode(PNG).decode(), base64.urlsafe_b64encode(PNG).decode()


def redacted(value, redactor):
    return json.loads(redactor.text(json.dumps(value)))


@pytest.mark.parametrize("image", [IMAGE, URL_SAFE, f"data:image/png;base64,{IMAGE}"])
def test_an_image_is_kept_whole_and_unsearched_while_the_text_around_it_is_redacted(image, monkeypatch):
    searched, real = [], masking.personal_data
    monkeypatch.setattr(masking, "personal_data", lambda text: searched.append(len(text)) or real(text))
    sent = {"from": "ann@shop.test", "first": image, "password": "hunter2-x9", "second": image}
    assert redacted(sent, Redactor({}, Mask(personal=True))) == sent | {
        "from": "[REDACTED]",
        "password": "[REDACTED]",
    }
    assert 0 < max(searched) < 2000


def test_a_file_is_still_removed_under_a_secret_name():
    assert redacted({"client_secret": IMAGE, "logo": "x"}, Redactor())["client_secret"] == "[REDACTED]"


@pytest.mark.parametrize(
    "redactor", [Redactor({"SHOP_API_KEY": "Zq81Lm40Xw77Ab12"}), Redactor({}, Mask([r"Zq81\w{12}"]))]
)
def test_a_known_secret_or_the_users_pattern_is_still_found_inside_a_file(redactor):
    sent = {"image": f"{IMAGE[:50_000]}Zq81Lm40Xw77Ab12{IMAGE[50_000:]}"}
    assert "Zq81Lm40" not in redacted(sent, redactor)["image"]


def test_a_long_word_that_is_no_file_is_searched():
    key = "AKIA" + "Q7W2E9R4T1Y8U3I6"
    assert key not in redacted({"log": f"{'a' * 70_000}/{key} "}, Redactor())["log"]
