# Needs only Python 3.11+ and make. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo serve install test check wheel floors soak real-servers bench-power bench-speed bench-service constraints

demo: $(INSTALLED)
	$(BIN)/rowleak demo

serve: $(INSTALLED)
	$(BIN)/rowleak serve

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[all,xgboost-cpu,dev]'
	touch $@

# A third process uses the cores while the others wait for servers. Page faults are slow in a
# virtual machine, so glibc is told to keep freed memory and to use large pages.
test: export GLIBC_TUNABLES = glibc.malloc.hugetlb=1:glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p rowleak
	$(BIN)/lint-imports

wheel: $(INSTALLED)
	bash .ci/wheel

floors: $(INSTALLED)
	bash .ci/floors

soak: $(INSTALLED)
	$(BIN)/python -m benchmarks.soak

real-servers: $(INSTALLED)
	$(BIN)/python -m benchmarks.real_servers

bench-power: $(INSTALLED)
	$(BIN)/python -m benchmarks.power

bench-speed: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed features
	$(BIN)/python -m benchmarks.speed audits

bench-service: $(INSTALLED)
	$(BIN)/python -m benchmarks.service

# Pins what .venv holds now.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt
