# Every target sets up what it needs in $(VENV), given Python 3.11 or later and a C++17 compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
# CMake and Ninja, unless the system has them.
MISSING_TOOLS := import scikit_build_core.build as backend; print(*backend.get_requires_for_build_editable())
# Every lower bound of pyproject.toml as an exact version. The extra `gpu` needs a later PyTorch than `torch` does.
OLDEST := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	extras = [need for name in ("fleet", "onnx", "torch") for need in project["optional-dependencies"][name]]; \
	print(*(need.replace(">=", "==") for need in project["dependencies"] + extras), sep="\n")
EDITABLE := --no-build-isolation --config-settings=build-dir=build/dev --editable
NATIVE := $(shell find native/src -name '*.cpp' -o -name '*.h')

.PHONY: install demo benchmark-gpu benchmark-server test test-oldest bench lint format clean

install: $(VENV)/tunery.stamp
	@$(BIN)/python -m compileall -q client native proto server store workers

# Unless all kernels have been compiled before, it compiles only those that this processor runs best.
demo: $(if $(wildcard $(VENV)/tunery.stamp),install,$(VENV)/demo.stamp)
	$(BIN)/tunery tune examples/small_network.txt --seconds 2

benchmark-gpu: install
	$(PIP) install $(EDITABLE) '.[gpu]'
	$(BIN)/python -m benchmarks.gpu

# Under 10 minutes once installed, on an idle machine. For example: make benchmark-server BENCH_ARGS=--threads=32
benchmark-server: install
	$(PIP) install $(EDITABLE) '.[torch]'
	$(BIN)/python -m benchmarks.server $(BENCH_ARGS)

test: install $(VENV)/tools.stamp
	$(BIN)/python -m pytest -n auto --dist worksteal $(PYTEST_ARGS)

test-oldest:
	$(PYTHON) -m venv --clear build/oldest/venv
	$(PYTHON) -c '$(OLDEST)' > build/oldest/requirements.txt
	build/oldest/venv/bin/pip --disable-pip-version-check --quiet install --requirement build/oldest/requirements.txt \
		--config-settings=build-dir=build/oldest/native --editable '.[test]'
	build/oldest/venv/bin/python -m pytest -n auto --ignore=tests/gpu $(PYTEST_ARGS)

# About 15 minutes, on an idle machine. BENCH_ARGS may pick cases: make bench BENCH_ARGS=vgg
bench: install
	$(BIN)/python benchmarks/onednn/compare.py $(BENCH_ARGS) | tee build/onednn.txt
	$(BIN)/python benchmarks/onednn/report.py build/onednn.txt --chart build/onednn.svg

lint: $(VENV)/tools.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PYTHON=$(PYTHON) proto/generate_stubs --check
	$(BIN)/python native/tools/generate_params.py --check
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: $(VENV)/tools.stamp
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)

clean:
	rm -rf $(VENV) build dist

# The build tools live in the environment, so that build/dev stays valid and a change recompiles only what it touches.
$(VENV)/build.stamp:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install scikit-build-core pybind11
	$(BIN)/python -c '$(MISSING_TOOLS)' | xargs --no-run-if-empty $(PIP) install
	@touch $@

$(VENV)/demo.stamp: export TUNERY_BUILDS = host
$(VENV)/demo.stamp $(VENV)/tunery.stamp: $(VENV)/build.stamp pyproject.toml native/CMakeLists.txt $(NATIVE)
	$(BIN)/python -m pip --disable-pip-version-check --verbose install --no-deps $(EDITABLE) .
	$(PIP) install $(EDITABLE) .
	@touch $@

$(VENV)/tools.stamp: pyproject.toml | $(VENV)/tunery.stamp
	$(PIP) install $(EDITABLE) '.[fleet,lint,test]'
	@touch $@
