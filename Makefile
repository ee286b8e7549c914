PYTHON_VERSION := $(shell cat .python-version)
PRINT_PATH := -c 'import sys; print(sys.executable)'
# python3 is looked up outside the project, where pyenv does not insist on .python-version.
PYTHON ?= $(shell python$(PYTHON_VERSION) $(PRINT_PATH) 2>/dev/null || (cd / && python3 $(PRINT_PATH)))
CHECK_VERSION := -c 'import sys; sys.exit(0 if sys.version_info >= (3, 14) else "Cairn needs Python 3.14 or newer")'
BIN := .venv/bin
# Compiling every module of torch in advance would take longer than the rest of the installation.
PIP_INSTALL := $(BIN)/pip install --no-compile --constraint constraints.txt
# Without cached bytecode, every process would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test constraints

install: .venv/.installed-all

.venv/.installed-core: pyproject.toml constraints.txt
	@$(BIN)/python $(CHECK_VERSION) 2>/dev/null || { "$(PYTHON)" $(CHECK_VERSION) && "$(PYTHON)" -m venv --clear .venv; }
	$(if $(TORCH_INDEX),$(PIP_INSTALL) --no-deps --index-url $(TORCH_INDEX) torch)
	$(PIP_INSTALL) --editable .
	@touch $@

.venv/.installed-all: .venv/.installed-core
	$(PIP_INSTALL) --editable ".[minecraft,play,cluster,dashboard,export,dev]"
	@# Only for its copy of Malmo's schemas, which tests read. Its dependencies conflict with ours.
	$(BIN)/pip install --no-compile --no-deps --upgrade --target .venv/malmo-schemas minedojo==0.1
	@touch $@

demo: .venv/.installed-core
	run=runs/demo-$$(date +%Y%m%d-%H%M%S) && \
	$(BIN)/cairn train two-room --out $$run && \
	$(BIN)/cairn eval $$run --video $$run/win.mp4

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@# Many tests wait for a real-time game or a child process, so a third worker keeps two cores busy.
	$(BIN)/pytest --numprocesses 3 --dist worksteal

# Pins whatever is in .venv now. A local suffix such as +cpu would rule out every other build.
constraints:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
