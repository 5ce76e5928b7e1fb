# Every target sets up what it needs. `make sim DESIGN=gemm ARGS="-p macs=64"` passes options on.
PYTHON ?= python3
DESIGN ?= gemm
ARGS ?=

BIN := $(CURDIR)/.venv/bin
READY := .venv/.ready
SOURCES := cli errors flow formats generators hdl hls sim soc synth toolchain
# Static tools cannot follow the folder mapping in pyproject.toml, so they get a link named like the package.
LINKED := .cache/types

.PHONY: demo test test-full soak lint bench manual dist verilog sim synth clean

demo: $(READY)
	"$(BIN)/tilewright" run gemm -o build/demo

test: $(READY)
	"$(BIN)/tilewright" tools --install
	"$(BIN)/pytest" -n 2 -q $(ARGS)

test-full: $(READY)
	"$(BIN)/tilewright" tools --install
	"$(BIN)/pytest" -n 2 --dist worksteal -q -m "not soak" $(ARGS)

soak: $(READY)
	"$(BIN)/tilewright" tools --install
	"$(BIN)/pytest" -n 2 --dist worksteal -q -m soak $(ARGS)

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	mkdir -p $(LINKED) && ln -sfn ../.. $(LINKED)/tilewright
	cd $(LINKED) && "$(BIN)/mypy" --config-file ../../pyproject.toml $(SOURCES:%=-p tilewright.%)
	cd $(LINKED) && "$(BIN)/lint-imports" --config ../../pyproject.toml --no-cache

bench: $(READY)
	"$(BIN)/python" -m benchmarks $(ARGS)

manual: $(READY)
	"$(BIN)/python" -m mkdocs build

dist: $(READY)
	"$(BIN)/python" -m build

verilog: $(READY)
	"$(BIN)/tilewright" generate $(DESIGN) -o build/verilog $(ARGS)

sim synth: $(READY)
	"$(BIN)/tilewright" $@ $(DESIGN) $(ARGS)

clean:
	rm -rf build dist .cache .hypothesis .pytest_cache .ruff_cache

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --editable ".[dev]"
	touch $@
