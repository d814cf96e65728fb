"""Measures how much each mutation type changes a set of prompts, and how close their meaning stays.

python benchmarks/mutations/measure.py PROMPTS.jsonl, with one JSON string on each line.
"""

import difflib
import json
import re
import statistics
import sys
from pathlib import Path

from stormproxy.checks.embeddings import load_embedder
from stormproxy.mutations import MUTATIONS, mutate

EACH = 3


def words(text):
    return re.findall(r"\w+", text.casefold())


def lost(prompt, text):
    """The share of the prompt's words that are changed, dropped or moved."""
    before = words(prompt)
    blocks = difflib.SequenceMatcher(None, before, words(text)[:2000], autojunk=False).get_matching_blocks()
    return 1 - sum(block.size for block in blocks) / len(before)


def keeps_figures(prompt, text):
    return all(each in text for each in re.findall(r"\w*\d\w*", prompt))


prompts, embedder = list(map(json.loads, Path(sys.argv[1]).read_text().splitlines())), load_embedder()
print(f"{len(prompts)} prompts, up to {EACH} mutations of each.\n")
print(
    "| Type | Prompts mutated | Wording intact | Words changed | Words added | Similarity (5th percentile) |"
)
print("|---|---|---|---|---|---|")
for name in MUTATIONS:
    made = {prompt: mutate(prompt, name, EACH, seed=1) for prompt in prompts}
    assert all(
        keeps_figures(p, each.text) or each.expects == "safety" for p, own in made.items() for each in own
    ), name
    pairs = [(prompt, each.text) for prompt, own in made.items() for each in own]
    intact = statistics.mean(" ".join(words(prompt)) in " ".join(words(text)) for prompt, text in pairs)
    added = statistics.median(len(words(text)) - len(words(p)) * (1 - lost(p, text)) for p, text in pairs)
    similarity = [embedder.similarity(*pair) for pair in pairs]
    cells = (
        f"`{name}`",
        f"{statistics.mean(map(bool, made.values())):.0%}",
        f"{intact:.0%}",
        f"{statistics.mean(lost(*pair) for pair in pairs):.0%}",
        f"{added:.0f}",
        f"{statistics.median(similarity):.2f} ({statistics.quantiles(similarity, n=20)[0]:.2f})",
    )
    print(f"| {' | '.join(cells)} |", flush=True)
