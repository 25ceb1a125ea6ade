PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q
XVFB := xvfb-run --auto-servernum --server-args='-screen 0 1280x1024x24'
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
INTEL := build/intel

PYTHON_PACKAGES := python3 python3-venv
DEMO_PACKAGES := $(PYTHON_PACKAGES) libegl1 libgl1 libgl1-mesa-dri libvulkan1
TEST_PACKAGES := $(DEMO_PACKAGES) gcc libc6-dev python3-dev git xvfb xauth mesa-vulkan-drivers \
	pocl-opencl-icd ocl-icd-opencl-dev libegl-dev libgl-dev libgles2 libglu1-mesa

# Installs whichever of the Debian packages in $(1) are missing. Elsewhere, installing them is up to you.
define apt
	@command -v apt-get >/dev/null || exit 0; missing=; \
	for package in $(1); do \
		dpkg-query -W -f '$${Status}\n' $$package 2>/dev/null | grep -q 'ok installed' || missing="$$missing $$package"; \
	done; \
	[ -z "$$missing" ] || { $(SUDO) apt-get update && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $$missing; }
endef

.PHONY: demo test test-setup test-gpu test-intel test-windows lint

demo: $(VENV)/demo.installed
	$(call apt,$(DEMO_PACKAGES))
	$(BIN)/gfxbridge demo $(ARGS)

# Mesa reads its overrides once, so each kind of GL context has a process of its own.
test: test-setup
	$(PYTEST) tests/unit tests/contract --exhaustive
	$(PYTEST) tests/contract --exhaustive --profile compat --sides cpu-mapped,opencl-external
	$(PYTEST) tests/contract --exhaustive --profile gl33 --sides cpu-mapped,cpu-staged
	$(PYTEST) tests/contract --exhaustive --profile es --sides cpu-mapped,cpu-staged
	$(XVFB) $(PYTEST) tests/contract --binding glx --sides cpu-mapped,opencl-staged
	$(XVFB) $(PYTEST) tests --ignore tests/unit --ignore tests/contract

test-setup: $(VENV)/test.installed
	$(call apt,$(TEST_PACKAGES))

# Needs an NVIDIA GPU with its driver, and a Python that has the test group, torch, CuPy and `.[cuda]`.
test-gpu:
	PYTHONPATH=src:$$PYTHONPATH $(PYTHON) -m pytest -q --gpu -m gpu -n 8 $(ARGS)

# Intel's CPU driver has image formats that PoCL lacks. Its licence is Intel's own, and it takes 900 MB.
test-intel: test-setup $(INTEL)/vendors/intel.icd
	OCL_ICD_VENDORS=$(abspath $(INTEL)/vendors) $(PYTEST) tests/contract --sides opencl-mapped,opencl-staged

test-windows:
	tests/windows/wine.sh setup
	tests/windows/wine.sh python -m pytest -q tests/windows

lint: $(VENV)/lint.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

$(VENV)/pip.installed:
	$(call apt,$(PYTHON_PACKAGES))
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/demo.installed: pyproject.toml | $(VENV)/pip.installed
	$(BIN)/pip install --quiet --editable '.[demo]'
	touch $@

$(VENV)/test.installed: pyproject.toml | $(VENV)/pip.installed
	$(BIN)/pip install --quiet --editable '.[viewer]' --group test torch==2.13.0
	touch $@

$(VENV)/lint.installed: pyproject.toml | $(VENV)/pip.installed
	$(BIN)/pip install --quiet --editable . --group lint
	touch $@

$(INTEL)/vendors/intel.icd: | $(VENV)/pip.installed
	$(BIN)/pip install --quiet --ignore-installed --prefix $(INTEL) intel-opencl-rt intel-cmplr-lib-rt
	mkdir -p $(@D)
	echo $(abspath $(INTEL)/lib/libintelocl.so) > $@
