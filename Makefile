BIN := .venv/bin
UV := .cache/uv/bin/uv
INSTALL := $(UV) pip install --quiet --python .venv --constraints requirements/dev.txt

# Tests start hundreds of processes, which would each compile every import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench chaos soak pins

demo: .venv/.core
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/python -m tests.servers
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m tests.chaos.soak $(ARGS)

pins: $(UV)
	$(UV) pip compile --quiet --upgrade --no-header --no-annotate --all-extras --group dev \
		pyproject.toml --output-file requirements/dev.txt

$(UV):
	python3 -c 'import ensurepip' 2>/dev/null || scripts/need python3-venv
	python3 -m venv .cache/uv
	.cache/uv/bin/pip install --quiet uv

.venv/.core: pyproject.toml requirements/dev.txt | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(INSTALL) --editable .
	touch $@

# mysqlclient has no wheel. Without its build tools, its tests are skipped.
.venv/.dev: .venv/.core
	grep -v '^mysqlclient=' requirements/dev.txt | $(INSTALL) --requirements -
	-scripts/need gcc pkg-config libmariadb-dev && $(INSTALL) mysqlclient
	touch $@
