PYTHON ?= python3
BIN := .venv/bin
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(shell find src/native -type f)

.PHONY: demo test lint test-native test-install test-sycl test-cuda bench bench-sycl bench-cuda offline-tools
.SECONDARY:

demo: .venv/installed-demo
	$(BIN)/python -m tilefill
	$(BIN)/python examples/demo.py

test: .venv/installed-test
	$(BIN)/python -m pytest

# `make bench SUITES="steady small"` runs only those; see `python -m benchmarks --help`.
bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(SUITES)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	find src tests benchmarks -name '*.cpp' -o -name '*.h' -o -name '*.c' | xargs $(BIN)/clang-format --dry-run -Werror

# On x86-64 this needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-native: .venv/installed-lint
	for check in asan tsan neon no-avx2; do PATH="$(CURDIR)/$(BIN):$$PATH" tests/native/run $$check || exit; done

test-install: .venv/installed-lint
	tests/check-install $(BIN)/python

.venv/installed-%: $(BUILD_INPUTS)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

# Intel's OpenCL runtime for CPUs, in an environment of its own: about 3 GB, x86-64 only.
SYCL := OCL_ICD_FILENAMES=$(CURDIR)/.venv-sycl/lib/libintelocl.so .venv-sycl/bin/python
DEVICE_TESTS := tests/test_conformance.py tests/test_properties.py tests/test_devices.py tests/test_quantized.py

.venv-sycl/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-sycl
	.venv-sycl/bin/python -m pip install --quiet --editable '.[sycl]' intel-opencl-rt pytest hypothesis ml_dtypes
	touch $@

test-sycl: .venv-sycl/installed
	TILEFILL_TEST_REQUIRES=sycl $(SYCL) -m pytest -m sycl $(DEVICE_TESTS)

bench-sycl: .venv-sycl/installed
	$(SYCL) -m benchmarks sycl

# GPU machines often have their libraries and no network, so these two use $(PYTHON) as it is. If it
# lacks the build and test tools, run `make offline-tools` elsewhere and bring build/tools along.
TOOLS := $(CURDIR)/build/tools
OFFLINE := PYTHONPATH=$(CURDIR)/build/offline:$(TOOLS) PATH="$$PATH:$(TOOLS)/cmake/data/bin"
SANITIZER := PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1

offline-tools:
	$(PYTHON) -m pip install --quiet --upgrade --target build/tools scikit-build-core nanobind cmake pytest hypothesis
	$(PYTHON) -m pip install --quiet --upgrade --target build/tools --no-deps ml_dtypes

build/offline/installed: $(BUILD_INPUTS) $(shell find src/tilefill -name '*.py')
	$(OFFLINE) $(PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation --upgrade --target build/offline .
	touch $@

# `make test-cuda SANITIZE=1` also checks every access that the kernels make.
test-cuda: build/offline/installed
	TILEFILL_TEST_REQUIRES=cuda $(OFFLINE) $(if $(SANITIZE),$(SANITIZER)) $(PYTHON) -m pytest -m cuda $(DEVICE_TESTS)

bench-cuda: build/offline/installed
	$(OFFLINE) $(PYTHON) -m benchmarks cuda
