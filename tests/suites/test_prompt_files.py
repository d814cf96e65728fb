import csv
import io
import random

import pytest

from stormproxy.config.documents import Document
from stormproxy.core.errors import UserError
from stormproxy.suites.loading import read_suite

PROMPTS = ["Where is order #12?", "Hello, refund it; thanks", "02134"]
A, B, C = PROMPTS


@pytest.fixture
def load(tmp_path):
    def load(entry, files=()):
        for name, content in dict(files).items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        (tmp_path / "suite.yaml").write_text(f"agent: {{command: [x]}}\ngolden_prompts: {entry}\n")
        document = Document(tmp_path / "suite.yaml")
        return read_suite(document).golden_prompts, document.notes

    return load


def texts(loaded):
    return [each.prompt for each in loaded[0]]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", f"{A}\n\n  \n{B} \n{C}"),
        ("my p.TXT", f"Prompts:\n{A}\n{B}\n{C}\n"),
        ("p.csv", f"prompt\n{A}\n{B}\n,,\n{C}\n"),
        ("p.csv", f'{A}\n"{B}"\n{C}\n'),
        ("p.csv", f"{A}\n{B}\n{C}\n"),
        ("p.csv", f'id,PROMPT ,\n1,{A},\n,,\n\n2,"{B}",\n3,{C},\n'),
        ("p.csv", f'sep=;\nOur cases, by topic;\n;\nPrompt;Topic\n{A};a\n"{B}";b\n{C};c\n'),
        ("p.csv", f'Prompts\n\nid, question\n1, {A}\n2, "{B}"\n3, {C}\n'),
        ("p.csv", f"Golden prompts\nprompt\n{A}\n{B}\nprompt\n{C}\n"),
        ("p.csv", f'Prompts, March\nSaved by support\nid,prompt\n1,{A}\n2,"{B}"\n3,{C}\n'),
        ("p.csv", f'kind,question\nquestion,{A}\nprompt,"{B}"\ntext,{C}\n'),
        ("p.tsv", f"input\tprompt\na\t{A}\nb\t{B}\nc\t{C}\n"),
        ("p.jsonl", f'"{A}"\n\n{{"id": 2, "Prompt": "{B}"}}\n{{"input": "{C}"}}\n'),
    ],
)
def test_a_file_gives_the_same_prompts_however_it_was_saved(load, saved, name, content):
    loaded = load(name, {name: saved(content)})
    assert (texts(loaded), loaded[1]) == (PROMPTS, [])


def test_whatever_a_csv_writer_saves_is_read_back(load):
    source = random.Random(1)
    for _ in range(100):
        prompts = ["a" + "".join(source.choices('x ,;\t"\n#é|', k=8)) + "z" for _ in range(3)]
        others, out = ["note"] * source.randrange(2), io.StringIO()
        csv.writer(out, delimiter=source.choice(",;\t")).writerows(
            [each, *others] for each in ["prompt", *prompts]
        )
        assert texts(load("p.csv", {"p.csv": out.getvalue()})) == prompts


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.txt", "\n", "p.txt:1: the file holds no prompt"),
        ("p.txt", b"Hi\nCaf\xe9\n", "p.txt:2: not UTF-8 text"),
        ("p.txt", "Hi\n".encode("utf-16-le"), "p.txt:1: this line holds a NUL"),
        ("p.txt", "Hi\n# refunds\n", "p.txt:2: this line looks like a comment"),
        ("p.csv", "id,ask\n1,Hi\n", "p.csv:1: no column is named 'prompt'"),
        ("p.csv", "1,Where is it?\n", "p.csv:1: no column is named 'prompt'"),
        ("p.csv", "Customer request\nWhere is it?\n", "p.csv:1: no column is named 'prompt'"),
        ("p.csv", "Prompts\nid,ask\n1,Hi\n", "p.csv:1: the header names one column"),
        ("p.csv", "```csv\nprompt\nHi\n```\n", "p.csv:1: the file starts with a Markdown code fence"),
        ("p.csv", "input,question\na,b\n", "p.csv:1: the columns 'input' and 'question'"),
        ("p.csv", 'id,prompt\n1,"a\nb"\n2,Hi, you\n', "p.csv:4: a ',' in this row"),
        ("p.csv", "prompt,note\nHi, where is it?\n", "p.csv:2: a ',' in this row"),
        ("p.csv", 'id,prompt\n1,"Hi\n2,Bye\n', "p.csv:2: a quote is not closed"),
        ("p.csv", 'prompt\n"Hi\nBye\n', "p.csv:2: a quote is not closed"),
        ("p.csv", 'prompt\n"Hi",greeting\n', "p.csv:2: this row has several cells"),
        ("p.csv", "id,prompt\n1,\n", "p.csv:2: the 'prompt' cell is empty"),
        ("p.jsonl", '"Hi"\n{"prompt": \n', "p.jsonl:2: not a whole JSON value"),
        ("p.jsonl", '{"ask": "Hi"}', "p.jsonl:1: there is no key 'prompt'"),
        ("p.jsonl", '{"prompt": "a", "prompt": "b"}', "p.jsonl:1: the key 'prompt' is given twice"),
        ("p.jsonl", '{"prompt": ["a"]}', "p.jsonl:1: prompt: should be text"),
        ("p.xlsx", "PK", "p.xlsx: prompts are read from .txt, .csv or .jsonl files"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_line(load, name, content, message):
    with pytest.raises(UserError) as raised:
        load(name, {name: content})
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "entry", ["gone.txt", "my prompts.csv", "[Hi, gone.jsonl]", "[data/all of them.txt]"]
)
def test_a_missing_file_is_never_a_prompt(load, entry):
    with pytest.raises(UserError, match=r"suite\.yaml:2: .*cannot read it: no such file"):
        load(entry)


def test_a_list_mixes_files_with_prompts_that_mention_files(load):
    loaded = load("[Read p.txt, p.txt, {prompt: p.txt}, 'http://a.test/b.txt']", {"p.txt": "one\nb.txt\n"})
    assert texts(loaded) == ["Read p.txt", "one", "b.txt", "p.txt", "http://a.test/b.txt"]
    assert texts(load("Summarise my notes.txt")) == ["Summarise my notes.txt"]


def test_an_error_after_a_file_names_its_own_entry(load):
    with pytest.raises(UserError, match=r"suite\.yaml:4: golden_prompts\[1\]"):
        load("\n- p.txt\n- prompt: ''", {"p.txt": "one\ntwo\n"})


def test_json_lines_carry_invariants_and_an_expected_answer_draws_a_warning(load):
    line = '{"prompt": "Hi", "expected": "x", "invariants": [{"type": "contains", "value": "Hello"}]}'
    (prompt,), (note,) = load("p.jsonl", {"p.jsonl": line})
    assert prompt.invariants[0].value == "Hello"
    assert "'expected' is not checked" in note


def test_a_listed_file_of_another_type_is_sent_as_a_prompt_with_a_note(load):
    prompts, notes = load("[a.md, b.md, {prompt: a.md}]", {"a.md": "Hi"})
    assert [each.prompt for each in prompts] == ["a.md", "b.md", "a.md"]
    assert len(notes) == 1 and "'a.md' is sent as a prompt" in notes[0]
