"""One HTML file that needs nothing else. Users' text enters it escaped, or as JSON that is shown as text."""

import base64
import hashlib
import json
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from stormproxy.core.text import excerpt, percent, plural
from stormproxy.reports.costs import amount
from stormproxy.reports.html.details import trial_details
from stormproxy.reports.html.maps import heat_maps
from stormproxy.reports.summary import extent, interval, notices, place_of, remarks, score_rows, warned
from stormproxy.results.format import Results

_HERE = Path(__file__).parent


def html(results: Results) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        percent=percent,
        amount=amount,
        plural=plural,
        excerpt=excerpt,
        interval=interval,
        extent=partial(extent, unit=results.unit),
        place=place_of,
    )
    script = (_HERE / "report.js").read_text("utf-8")
    data = json.dumps(trial_details(results), ensure_ascii=False, separators=(",", ":"))
    page = environment.get_template("report.html").render(
        results=results,
        rows=list(score_rows(results)),
        remarks=list(remarks(results)),
        warned=warned(results),
        notices=notices(results),
        trials={trial.id: trial for trial in results.trials},
        positions={trial.id: position for position, trial in enumerate(results.trials)},
        maps=heat_maps(results),
        style=Markup((_HERE / "report.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(data.replace("<", "\\u003c")),
    )
    return page.encode(errors="backslashreplace")
