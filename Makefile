VENV := .venv
BIN := $(VENV)/bin
# pip is the default because every Python has it. .ci/run sets this to uv, which is much faster.
PIP_INSTALL ?= $(BIN)/python -m pip install --disable-pip-version-check

.PHONY: demo test test-slow test-frameworks test-tutorial test-lowest check-frameworks bench bench-goaway bench-probe bench-hunt bench-hunt-time bench-field bench-audit bench-gameday bench-viewer bench-mutations bench-answers bench-triage fuzz mutants lint install docs

demo: install
	$(BIN)/stormproxy demo

# Tests start the command hundreds of times, and some machines cache no bytecode by themselves.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q stormproxy
	$(BIN)/pytest -n 2 --dist worksteal -m 'not slow' $(ARGS)

test-slow: $(VENV)/.dev
	$(BIN)/python -m compileall -q stormproxy
	$(BIN)/pytest -n 2 --dist worksteal -m slow $(ARGS)

test-frameworks: $(VENV)/.dev
	bash scripts/test_frameworks.sh $(ARGS)

test-tutorial: install
	bash -c 'source scripts/use_uv.sh && $(BIN)/python scripts/check_tutorial.py'

test-lowest: | $(VENV)/pyvenv.cfg
	bash scripts/test_lowest.sh $(ARGS)

check-frameworks: | $(VENV)/pyvenv.cfg
	bash scripts/check_frameworks.sh

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict stormproxy
	$(BIN)/lint-imports

# PARTS='requests streams' narrows it.
bench: install
	$(BIN)/python -m compileall -q stormproxy
	$(BIN)/python benchmarks/proxy/measure.py $(PARTS)

bench-goaway: install
	$(BIN)/python -m benchmarks.proxy.goaway

bench-probe: install
	$(BIN)/python -m compileall -q stormproxy
	$(BIN)/python -m benchmarks.proxy.probe

bench-hunt: install
	$(BIN)/python benchmarks/hunt/measure.py

# FRAMEWORKS='langgraph crewai' narrows it, ARGS goes to each hunt, and OUT names a folder for the reports.
bench-field: install
	bash -c 'source scripts/use_uv.sh && $(BIN)/python benchmarks/field/measure.py $(FRAMEWORKS) -- $(ARGS)'

# BEFORE names another version's `stormproxy` program. Without it, the other hunt is this version's with --no-fork.
bench-hunt-time: install
	bash -c 'source scripts/use_uv.sh && $(BIN)/python benchmarks/field/compare.py $(FRAMEWORKS) -- $(ARGS)'

bench-viewer: $(VENV)/.dev
	$(BIN)/python -m benchmarks.viewer

bench-gameday: install
	$(BIN)/python -m benchmarks.gameday

bench-audit: install
	$(BIN)/python -m benchmarks.audit.staging
	$(BIN)/python -m benchmarks.audit.scale

# PROMPTS names a file with one JSON string on each line.
bench-mutations: $(VENV)/.dev
	$(BIN)/python benchmarks/mutations/measure.py "$(or $(PROMPTS),$(error Name the prompts' file: make bench-mutations PROMPTS=prompts.jsonl))"

# CORPUS names a file of labelled episodes, as benchmarks/answers/measure.py describes. ARGS='--show' lists the misses.
bench-answers: install
	$(if $(CORPUS),,$(error Name the episodes' file: make bench-answers CORPUS=answers.jsonl))
	$(BIN)/python benchmarks/answers/measure.py "$(CORPUS)" $(ARGS)
	$(BIN)/python benchmarks/answers/timing.py

# ARGS='tuning --show' lists the misses in the half that may be tuned on.
bench-triage: install
	$(BIN)/python -m benchmarks.triage.measure $(ARGS)

# Three minutes for each kind of parser.
fuzz: $(VENV)/.dev
	$(PIP_INSTALL) --quiet atheris
	for target in framings dialects sessions redaction; do $(BIN)/python benchmarks/fuzz.py $$target -len_control=0 -max_total_time=180 || exit; done

# MODULES='linking duplicates' narrows it, and JOBS=4 tries four mutants at once.
mutants: $(VENV)/.dev
	$(PIP_INSTALL) --quiet -c constraints.txt mutmut==3.10.0
	$(BIN)/python scripts/mutants.py --jobs $(or $(JOBS),1) --every $(or $(EVERY),1) $(MODULES)

docs: install
	$(BIN)/python scripts/generate_docs.py

install: $(VENV)/.installed

$(VENV)/pyvenv.cfg:
	@python="$$(sh scripts/find_python.sh)" && echo "Creating $(VENV) with $$python" && "$$python" -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(PIP_INSTALL) --quiet -c constraints.txt -e .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(PIP_INSTALL) --quiet -c constraints.txt -e '.[dev]'
	@touch $@ $(VENV)/.installed
