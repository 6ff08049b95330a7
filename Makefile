# Every target sets up .venv first. uv goes into .tools unless it is on the PATH already.
BIN := .venv/bin
UV := $(shell command -v uv || echo .tools/bin/uv)
# With pyenv's other Pythons last on the PATH, uv finds 3.12+ where python3 is older.
PYENV_PYTHONS := $(shell ls -d "$$(pyenv root 2>/dev/null)"/versions/3.*/bin 2>/dev/null | tr '\n' :)

.PHONY: demo test lint docs bench calibrate fuzz

demo: .venv/.dev
	$(BIN)/bayes-gallery run coin-choice beta-binomial dirichlet-multinomial poisson-rate gaussian-mixture

test: .venv/.dev
	$(BIN)/pytest -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/sphinx-build -W --keep-going -b html docs docs/_build/html

# NETWORKS may name a folder of .bif files; without it, random networks are used.
# RELEASE may name a folder with an earlier release, against which the command is then timed.
bench: .venv/.bench
	$(BIN)/python -m benchmarks.exact
	$(BIN)/python -m benchmarks.textbook
	$(BIN)/python -m benchmarks.networks $(NETWORKS)
	$(BIN)/python -m benchmarks.sampling
	$(BIN)/python -m benchmarks.new_forms
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.command $(RELEASE)

calibrate: .venv/.dev
	$(BIN)/python -m benchmarks.calibrate
	$(BIN)/python -m benchmarks.errors

# Each program is written from its seed, so another SEED gives other programs.
SEED ?= 0
JOBS ?= 2
FUZZ = $(BIN)/python -m fuzz --first-seed $(SEED) --jobs $(JOBS)
fuzz: .venv/.dev
	@status=0; for run in exact:5000 sample:300 estimates:300 verdict:300 evidence:100; do \
		echo "== $${run%:*}"; $(FUZZ) --route $${run%:*} --count $${run#*:} || status=1; \
	done; exit $$status

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/pyvenv.cfg: | $(UV)
	PATH="$$PATH:$(PYENV_PYTHONS)" $(UV) venv --python ">=3.12" .venv

.venv/.dev .venv/.docs .venv/.bench: .venv/.%: pyproject.toml .venv/pyvenv.cfg | $(UV)
	$(UV) pip install --python .venv --editable . --group $*
	touch $@
