# Every target sets up .venv first.

PYTHON ?= python3
# The torch that development is pinned to. The package itself takes 2.11 or later.
TORCH ?= torch==2.13.0

BIN := .venv/bin
CSRC := $(shell find csrc -type f)
CXX_FILES := $(shell find csrc tests benchmarks -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test test-slow sanitize portability lint docs format bench clean

demo: .venv/installed
	$(BIN)/absa demo

test: lint docs
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal -m "not slow"

test-slow: .venv/installed
	$(BIN)/pytest -q -m slow

# The op suite on the CPU kernels under AddressSanitizer, UBSan and ThreadSanitizer.
sanitize: .venv/installed
	ABSA_TEST_BUILDS=asan,tsan $(BIN)/pytest -q tests/kernels -k "native-asan or native-tsan"

# The same on clang's build, at AVX-512's width, and on NEON.
# Needs Debian's clang, g++-aarch64-linux-gnu and qemu-user.
portability: .venv/installed
	ABSA_TEST_BUILDS=clang,lanes16,qemu $(BIN)/pytest -q tests/kernels \
		-k "native-clang or native-lanes16 or native-qemu"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

# The manual, with its generated references, in site/. A broken link fails it.
docs: .venv/installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

format: .venv/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_FILES)

bench: .venv/installed
	$(BIN)/pip install --quiet onnx onnxruntime openvino
	$(BIN)/pytest benchmarks/

clean:
	rm -rf .venv build dist site absa_kernels/lib *.egg-info

.venv/created:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)"
	touch $@

.venv/installed: .venv/created pyproject.toml setup.py $(CSRC)
	$(BIN)/pip install --quiet -e ".[test,lint,docs,encoders,examples]"
	touch $@
