PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# One thread in each test process, since there is a process for each core.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal
OLD_FRAMEWORKS := spikingjelly==0.0.0.0.12 spikingjelly==0.0.0.0.14 snntorch==0.5.3 snntorch==0.7.0

.PHONY: demo test quick lint oracles wheel

demo: .venv/installed
	$(BIN)/snnaudit check sample_checkpoints/sketch-fair.pt --hw spinnaker

test: .venv/installed-for-tests
	$(PYTEST)

quick: .venv/installed-for-tests
	$(PYTEST) -m "not slow"

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# What the remaining tests compare against: the vendors' simulators and old framework releases.
oracles: .venv/installed-for-tests
	$(BIN)/snnaudit verify --install --hw loihi2 $(if $(PYTHON_3_10),--python $(PYTHON_3_10))
	$(BIN)/snnaudit verify --install --hw spinnaker
	"$$($(BIN)/python -c 'from snnaudit.hardware.oracles.environment import *; print(python_in(folder_of("spinnaker")))')" \
		-m pip install --quiet --disable-pip-version-check 'sPyNNaker==1!7.4.1'
	for old in $(OLD_FRAMEWORKS); do \
		test -d .venv/old/$$old || $(PIP) --no-deps --target .venv/old/$$old $$old || exit; \
	done

wheel: .venv/installed
	.ci/wheel

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --constraint constraints.txt --editable .
	touch $@

.venv/installed-for-tests: .venv/installed tests/frameworks.txt
	$(PIP) --constraint constraints.txt --editable '.[test]'
	$(PIP) --no-deps --requirement tests/frameworks.txt
	touch $@
