PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(shell find src/native -type f)

# The checks build the same core many times. ccache shares that work, since every build folder is
# two levels below its source.
ifneq ($(shell command -v ccache),)
export CMAKE_CXX_COMPILER_LAUNCHER := ccache
export CCACHE_BASEDIR := /
endif

.PHONY: demo wheel quick test test-all lint test-native test-install test-portable test-portable-quick test-sycl test-cuda bench bench-sycl bench-cuda offline-tools
.SECONDARY:

demo: .venv/installed-demo
	$(BIN)/python -m tilefill
	$(BIN)/python examples/demo.py
	$(BIN)/python examples/data_loader.py

# A file's tests stay in one process, so that they share what they import and compile.
PYTEST := -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The tests that need no other array library, with fewer draws for each property.
QUICK := api/test_properties batch/test_batches batch/test_lists batch/test_packing batch/test_placement \
	batch/test_ragged kernels_api/test_bind kernels_api/test_conformance kernels_api/test_kernels libraries/test_quantized \
	native/test_layouts native/test_routes plan/test_planner project/test_structure run/test_back_ends run/test_registry values/test_values

quick: .venv/tools-quick .venv/built
	TILEFILL_TEST_EFFORT=0.15 $(BIN)/python $(PYTEST) --quiet -m 'not (cuda or sycl or simulated)' $(QUICK:%=tests/%.py)

test: .venv/installed-test .venv/torchvision
	$(BIN)/python $(PYTEST)

# Every case of the large grids, and every draw of each property.
test-all: .venv/installed-test .venv/torchvision
	TILEFILL_TEST_EFFORT=1 $(BIN)/python $(PYTEST)

# `make bench SUITES="steady small"` runs only those; see `python -m benchmarks --help`.
bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(SUITES)

lint: .venv/tools-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	find src tests benchmarks -name '*.cpp' -o -name '*.h' -o -name '*.c' | xargs $(BIN)/clang-format --dry-run -Werror

# On x86-64 this needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-native: .venv/installed-test
	for check in asan tsan neon no-avx2; do PATH="$(CURDIR)/$(BIN):$$PATH" tests/native/run $$check || exit; done

# Other Pythons and compilers come from conda-forge.
CONDA = rm -rf $@ && micromamba create --yes --quiet --override-channels --channel conda-forge --prefix $(CURDIR)/$@
MACHINE := $(shell uname -m)
CONDA_MACHINE := linux-$(MACHINE:x86_64=64)
PYTHONS := $(addprefix build/python,3.12 3.13 3.14 3.15 3.14t)

build/python%:
	$(CONDA) pip $(if $(filter %t,$*),python-freethreading=$(*:t=),python=$*) || \
		echo 'conda-forge has no Python $* for this machine'

# The compiler's specs would have the wheel look for libraries in this folder.
build/manylinux:
	$(CONDA) pip python=3.12 gxx_impl_$(CONDA_MACHINE)=14 sysroot_$(CONDA_MACHINE)=2.28
	rm $@/lib/gcc/*/*/specs

# For glibc 2.28 and every Python from 3.12 that has a GIL, by way of the sdist. It has its own
# libstdc++, hidden, since the compiler's is newer than such a system's.
wheel: export PATH := $(CURDIR)/build/manylinux/bin:$(PATH)
wheel: | build/manylinux
	rm -rf dist build/unaudited
	python -m pip install --quiet --group wheel
	CXX=$(MACHINE)-conda-linux-gnu-g++ LDFLAGS='-static-libstdc++ -Wl,--exclude-libs,ALL' \
		SKBUILD_BUILD_DIR=build/wheel python -m build --outdir build/unaudited
	auditwheel repair --only-plat --plat manylinux_2_28_$(MACHINE) --wheel-dir dist build/unaudited/*.whl
	abi3audit --strict dist/*.whl
	cp build/unaudited/*.tar.gz dist

# Without micromamba it builds a wheel for this machine alone, and skips each Python that it lacks.
HAS_CONDA := $(shell command -v micromamba)
test-install: .venv/tools-package $(if $(HAS_CONDA),wheel $(PYTHONS))
	PATH="$(subst : ,:,$(PYTHONS:%=$(CURDIR)/%/bin:))$$PATH" tests/check-install $(BIN)/python $(if $(HAS_CONDA),dist/*.whl)

# Other systems and versions, in a few minutes and then in about half an hour.
test-portable-quick: .venv/installed-test
	rm -rf build/own
	$(BIN)/python -m pip wheel --quiet --no-deps --no-build-isolation -Cbuild-dir=.venv/build --wheel-dir build/own .
	WHEEL=$$(echo build/own/*.whl) tests/check-pytorch oldest quick
	for target in macos-arm64 windows; do tests/check-systems $$target --compile || exit; done

test-portable: build/python3.14t
	tests/check-threads $</bin/python
	for version in oldest newest; do tests/check-pytorch $$version || exit; done
	for target in linux-arm64 linux-arm64-clang windows macos-arm64 macos-x86-64; do tests/check-systems $$target || exit; done

.venv/created:
	$(PYTHON) -m venv .venv
	$(INSTALL) 'pip>=25.1'
	touch $@

# One of the dependency groups in pyproject.toml.
.venv/tools-%: pyproject.toml .venv/created
	$(INSTALL) --group $*
	touch $@

# Apart from the rest, since it does not import beside every build of PyTorch, and transformers
# would try. One test looks for it here.
.venv/torchvision: pyproject.toml .venv/created
	$(INSTALL) --no-deps --upgrade --target $@ --group vision
	touch $@

# The build folder is kept, so that only changed C++ is compiled again. Python files are used where
# they lie, but the install lists them, so it is repeated when a folder's contents change.
EDITABLE := $(INSTALL) --no-build-isolation -Cbuild-dir=.venv/build --editable
EDITABLE_INPUTS := .venv/tools-build $(BUILD_INPUTS) $(shell find src/tilefill -type d ! -name __pycache__)

.venv/built: $(EDITABLE_INPUTS)
	$(EDITABLE) .
	touch $@

# With one of the package's extras.
.venv/installed-%: $(EDITABLE_INPUTS)
	$(EDITABLE) '.[$*]'
	touch $@

# Intel's OpenCL runtime for CPUs, in an environment of its own: about 3 GB, x86-64 only.
SYCL := OCL_ICD_FILENAMES=$(CURDIR)/.venv-sycl/lib/libintelocl.so .venv-sycl/bin/python
DEVICE_TESTS := $(patsubst %,tests/%.py,api/test_conversion api/test_properties backends/test_devices \
	batch/test_packing batch/test_placement batch/test_ragged kernels_api/test_conformance libraries/test_quantized)

.venv-sycl/tools: pyproject.toml
	$(PYTHON) -m venv .venv-sycl
	.venv-sycl/bin/python -m pip install --quiet 'pip>=25.1'
	.venv-sycl/bin/python -m pip install --quiet --group build --group quick --group sycl
	touch $@

.venv-sycl/installed: .venv-sycl/tools $(BUILD_INPUTS)
	.venv-sycl/bin/python -m pip install --quiet --no-build-isolation -Cbuild-dir=.venv-sycl/build --editable '.[sycl]'
	touch $@

test-sycl: .venv-sycl/installed
	TILEFILL_TEST_REQUIRES=sycl $(SYCL) $(PYTEST) -m sycl $(DEVICE_TESTS)

bench-sycl: .venv-sycl/installed
	$(SYCL) -m benchmarks sycl

# GPU machines often have their libraries and no network, so test-cuda and bench-cuda use $(PYTHON) as
# it is. If that lacks build or test tools, run `make offline-tools FOR_PYTHON=3.12` elsewhere, and
# bring build/wheels along. Only the wheels of what is missing are installed.
FOR_PYTHON ?= 3.12
FOR_MACHINE ?= x86_64
DOWNLOAD := $(PYTHON) -m pip download --quiet --dest build/wheels --only-binary :all: --python-version $(FOR_PYTHON) \
	--platform manylinux_2_28_$(FOR_MACHINE) --platform manylinux2014_$(FOR_MACHINE)
OFFLINE := PYTHONPATH="$(CURDIR)/build/offline:$$PYTHONPATH"
ADD := $(PYTHON) -m pip install --quiet --no-index --no-deps --upgrade --target build/offline
# The bindings ask the driver for calls that it may not have, which is no error.
SANITIZER := PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 --report-api-errors no

offline-tools:
	rm -rf build/wheels
	$(DOWNLOAD) scikit-build-core nanobind cmake pytest hypothesis
	$(DOWNLOAD) --no-deps ml_dtypes

build/offline/installed: $(BUILD_INPUTS) $(shell find src/tilefill -name '*.py')
	for wheel in $(notdir $(wildcard build/wheels/*.whl)); do \
		$(OFFLINE) $(PYTHON) -m pip show $${wheel%%-*} >/dev/null 2>&1 || $(ADD) build/wheels/$$wheel || exit; done
	$(OFFLINE) $(ADD) --no-build-isolation .
	touch $@

# `make test-cuda SANITIZE=1` also checks every access that the kernels make.
test-cuda: build/offline/installed
	TILEFILL_TEST_EFFORT=1 TILEFILL_TEST_REQUIRES=cuda $(OFFLINE) $(if $(SANITIZE),$(SANITIZER)) $(PYTHON) -m pytest -m cuda $(DEVICE_TESTS) tests/backends/test_gpu.py

bench-cuda: build/offline/installed
	$(OFFLINE) $(PYTHON) -m benchmarks cuda
