# Every target installs what it needs on Debian or Ubuntu. docs/developing.md describes them.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# The demo brings an OpenCL driver of its own, which must stay out of the tests' environment.
DEMO := build/demo
INTEL := build/intel
# The toolkits take 1.6 GB, and napari adds plug-ins to pytest.
TOOLKITS := build/toolkits
OLDEST := build/oldest
LAYER := src/gfxbridge/_layer
FFI := src/gfxbridge/_ffi
WGPU := src/gfxbridge/_graphics/wgpu

# The tests start hundreds of Pythons, each of which would compile its modules again.
unexport PYTHONDONTWRITEBYTECODE

PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
PYTEST_OPTIONS = -q -o cache_dir=build/pytest/$@ $(ARGS)
PYTEST = $(BIN)/python -m pytest $(PYTEST_OPTIONS)
ON_INTEL := OCL_ICD_VENDORS=$(abspath $(INTEL)/vendors)
TOOLKIT_PYTEST = PYTHONPATH=src $(TOOLKITS)/bin/python -m pytest -p no:napari $(PYTEST_OPTIONS)
OLDEST_PYTEST = $(OLDEST)/bin/python -m pytest $(PYTEST_OPTIONS)
XVFB := xvfb-run --auto-servernum --server-args='-screen 0 1280x1024x24'
# One job a core, unless the caller has chosen.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,--jobs=$(shell nproc))

# PoCL links each kernel with gcc's tools. The one that pip brings builds nothing on a CPU newer than its compiler.
DEMO_PACKAGES := gcc libc6-dev libegl1 libgl1 libgl1-mesa-dri libvulkan1 pocl-opencl-icd
QT_PACKAGES := libdbus-1-3 libfontconfig1 libglib2.0-0 libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 \
	libxkbcommon-x11-0
TEST_PACKAGES := $(DEMO_PACKAGES) $(QT_PACKAGES) ffmpeg g++ git libegl-dev libgl-dev libgles2 libglu1-mesa \
	mesa-vulkan-drivers ocl-icd-opencl-dev python3-dev vulkan-validationlayers xauth xdotool xvfb

CUDA_TESTS := $(patsubst %,tests/contract/test_%.py,cuda cuda_standin other_accelerators handoffs conversions buffers \
	one_way parts video cuda_frames frames resolves repeated_writes kept_views twins growth cuda_contexts) \
	$(patsubst %,tests/reliability/test_%.py,one_way model interrupts)

# Each lower bound of the package and its extras, as an exact version. One environment holds one CUDA.
LOWER_BOUNDS = $(shell sed -n '/^cuda\(13\)\? =/d; /^dependencies/,/^\[project.scripts/p' pyproject.toml | \
	grep -oE '[a-z0-9-]+>=[0-9.]+' | sed 's/>=/==/')
OLDEST_PYTHON = $(shell sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)

OLDEST_LEAVES := $(patsubst %,tests/integrations/test_%.py,batch_renderer world_models pixel_observations shader \
	viewer viewer_drawing viewer_recording viewer_server)

# Longest first, so that the cores finish together.
SUITES := test-integrations test-reliability test-contract test-cli test-wgpu test-khronos test-release test-unit

.PHONY: demo doctor check check-contract check-fronts test $(SUITES) lint
.PHONY: test-profiles test-cuda test-browser test-installs test-oldest test-toolkits test-intel test-drivers test-windows test-dxvk test-gpu
.PHONY: python setup setup-demo setup-test setup-browser setup-oldest setup-toolkits setup-windows demo-packages test-packages

demo doctor: setup-demo
	$(DEMO)/bin/gfxbridge $@ $(ARGS)

check: PARTS = check-contract lint check-fronts
test: PARTS = $(SUITES)
check test:
	@$(MAKE) --no-print-directory $(JOBS) setup-test
	@$(MAKE) --no-print-directory $(JOBS) --keep-going --output-sync=target $(PARTS)

# Suites

$(SUITES) check-contract check-fronts test-profiles test-cuda test-installs test-intel test-drivers lint: setup-test

# The route that a GPU takes, and the hand-offs of the other kinds.
check-contract:
	$(PYTEST) tests/contract --sides opencl-external
	$(PYTEST) tests/contract/test_handoffs.py --sides cpu-mapped,opencl-staged,cuda-native

check-fronts:
	$(PYTEST) tests/unit tests/backends tests/compat $(addprefix tests/release/test_,import.py import_circles.py surface.py) \
		tests/integrations/test_moderngl.py tests/webgpu/test_buffers.py --sides cpu-mapped

test-unit:
	$(PYTEST) tests/unit tests/cuda tests/backends

test-contract:
	$(PYTEST) tests/contract --exhaustive

# A process keeps its CUDA driver for life, and this one is a stand-in.
test-cuda:
	$(PYTEST) $(CUDA_TESTS) --sides cuda-native,cuda-external,cuda-staged
	$(PYTEST) tests/reliability/test_faults.py::test_each_call_fails_in_turn --sides cuda-native
	$(PYTEST) tests/webgpu/test_order.py tests/webgpu/test_buffers.py --sides cuda-external
	$(PYTEST) tests/pycuda_gl --sides cuda

# Mesa reads its overrides once, so each kind of GL context has a process of its own.
test-profiles:
	$(PYTEST) tests/contract --gl-debug --profile compat --sides cpu-mapped,opencl-external
	$(PYTEST) tests/contract --exhaustive --profile gl33 --sides cpu-mapped,cpu-staged
	$(PYTEST) tests/contract --gl-debug --exhaustive --profile es --sides cpu-mapped,cpu-staged
	$(PYTEST) tests/contract/test_formats.py tests/contract/test_device_copies.py \
		--gl-debug --profile gl33+ --sides opencl-native
	$(XVFB) $(PYTEST) tests/contract --binding glx --sides cpu-mapped,opencl-staged
	$(PYTEST) $(patsubst %,tests/contract/test_%.py,handoffs one_way misuse) \
		--no-helper --sides opencl-native,opencl-external

test-khronos:
	POCL_DEVICES='pthread pthread' $(PYTEST) tests/khr tests/compat tests/layer
	$(XVFB) $(PYTEST) tests/khr --binding glx -k 'not test_objects and not test_services'

test-wgpu:
	$(PYTEST) tests/webgpu

test-reliability test-integrations test-cli: test-%:
	$(PYTEST) tests/$*

test-release:
	$(PYTEST) tests/release --ignore tests/release/test_installs.py

test-installs:
	$(PYTEST) tests/release/test_installs.py

test-browser: setup-browser
	$(PYTEST) tests/browser

# Left out: what an old PyAV cannot judge, since it ignores a frame's matrix, and the formats that wgpu has only from 0.32.
test-oldest: setup-oldest
	$(OLDEST_PYTEST) tests/contract tests/compat $(OLDEST_LEAVES) --sides cpu-mapped -k 'not test_tags_are_followed'
	$(OLDEST_PYTEST) $(patsubst %,tests/contract/test_%.py,awkward_input handoffs opencl cuda) \
		--sides opencl-external,cuda-external
	$(OLDEST_PYTEST) $(patsubst %,tests/webgpu/test_%.py,buffers order textures) --sides cpu-mapped \
		-k 'not (16unorm or 16snorm or as_people_bring or dtype_of_its_own)'

# A toolkit keeps its GL context for life, so each has a process of its own.
test-toolkits: setup-toolkits
	$(TOOLKIT_PYTEST) tests/toolkits/test_polyscope.py
	$(XVFB) env $(TOOLKIT_PYTEST) tests/toolkits/test_vtk.py
	$(XVFB) env $(TOOLKIT_PYTEST) tests/toolkits/test_panda3d.py
	$(TOOLKIT_PYTEST) tests/toolkits/test_examples.py

test-intel: $(INTEL)/vendors/intel.icd
	$(ON_INTEL) $(PYTEST) tests/contract tests/reliability/test_model.py --sides opencl-mapped,opencl-staged
	$(ON_INTEL) $(PYTEST) tests/khr tests/layer/test_client.py

test-drivers:
	tests/drivers/run $(ARGS)

# Each run of doctor starts many processes, which is slow under Wine, so it is shown only one broken route there.
test-windows:
	tests/windows/wine.sh setup
	tests/windows/wine.sh python -m pytest $(PYTEST_OPTIONS) --sides cpu-mapped,opencl-staged \
		--deselect 'tests/cli/test_doctor.py::test_a_route_that_loses_data_is_caught[write' \
		tests/windows tests/contract tests/cli/test_doctor.py tests/release/test_docs.py

# A second Direct3D, which has NV12 textures. Its packages move, so .ci/run leaves it out.
test-dxvk:
	tests/windows/wine.sh setup
	tests/windows/wine.sh dxvk -m pytest $(PYTEST_OPTIONS) $(addprefix tests/windows/test_, \
		planes.py packed_formats.py frames_and_parts.py new_textures_and_mipmaps.py back_buffers.py)

# Installs nothing: $(PYTHON) needs the test group, `.[cuda]`, and CUDA builds of torch, CuPy and JAX.
test-gpu:
	$(CC) -O2 -shared -fPIC -pthread $(LAYER)/layer.c -o $(LAYER)/libgfxbridge_layer.so -ldl
	$(CC) -O2 -shared -fPIC $(FFI)/replay.c -o $(FFI)/libgfxbridge_replay.so
	$(CC) -O2 -shared -fPIC -pthread $(WGPU)/layer.c -o $(WGPU)/libgfxbridge_vulkan.so
	PYTHON=$(PYTHON) scripts/test-gpu $(ARGS)

lint:
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir build/mypy-win32

# Set-up

setup: setup-test setup-browser setup-oldest setup-toolkits setup-windows $(INTEL)/vendors/intel.icd

python:
	@command -v $(PYTHON) >/dev/null && $(PYTHON) -c 'import ensurepip' 2>/dev/null || scripts/apt-install python3-venv
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 10) or \
		sys.exit("gfxbridge needs Python 3.10 or newer. Name one, as in: make PYTHON=python3.12")'

$(VENV)/pip.installed $(DEMO)/pip.installed $(TOOLKITS)/pip.installed: | python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) 'pip>=25.1'
	@touch $@

setup-demo: $(DEMO)/demo.installed

demo-packages:
	@scripts/apt-install $(DEMO_PACKAGES)

$(DEMO)/demo.installed: pyproject.toml | $(DEMO)/pip.installed demo-packages
	$(DEMO)/bin/python $(PIP_INSTALL) --editable '.[demo]'
	@touch $@

setup-test: $(VENV)/gfxbridge.installed

# Python first, so that pip works while these install.
test-packages: python
	@scripts/apt-install $(TEST_PACKAGES)

$(VENV)/groups.installed: pyproject.toml | $(VENV)/pip.installed
	$(BIN)/python $(PIP_INSTALL) --group test --group lint
	@touch $@

# This compiles the OpenCL layer, so it waits for the compiler.
$(VENV)/gfxbridge.installed: setup.py $(wildcard $(addsuffix /*.[ch],$(LAYER) $(FFI) $(WGPU))) $(VENV)/groups.installed | test-packages
	$(BIN)/python $(PIP_INSTALL) --editable .
	@touch $@

setup-browser: $(VENV)/browser.installed
	@command -v google-chrome >/dev/null || scripts/apt-install chromium

$(VENV)/browser.installed: $(VENV)/gfxbridge.installed
	$(BIN)/python $(PIP_INSTALL) --group browser
	@touch $@

# The tests take the C parts from src, where setup-test builds them.
setup-oldest: $(OLDEST)/bounds.installed setup-test

# conda-forge has old Pythons, and a torch for them that brings no CUDA.
$(OLDEST)/bounds.installed: pyproject.toml
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge \
		python=$(OLDEST_PYTHON) pip 'pytorch=*=cpu_generic*' 'numpy<2'
	$(@D)/bin/python $(PIP_INSTALL) $(LOWER_BOUNDS) \
		gymnasium hypothesis imageio matplotlib opencv-python-headless pytest pytest-timeout
	echo $(abspath src) > $(@D)/lib/python$(OLDEST_PYTHON)/site-packages/gfxbridge.pth
	@touch $@

setup-toolkits: $(TOOLKITS)/groups.installed test-packages

# pyrender asks for exactly PyOpenGL 3.1.0, which napari rules out, so the group lists what pyrender needs.
# Little of all this is ever imported, so compiling it in advance would only take time.
$(TOOLKITS)/groups.installed: pyproject.toml | $(TOOLKITS)/pip.installed
	$(TOOLKITS)/bin/python $(PIP_INSTALL) --no-compile --no-warn-conflicts --group toolkits
	$(TOOLKITS)/bin/python $(PIP_INSTALL) --no-deps pyrender
	@touch $@

setup-windows: | python
	@tests/windows/wine.sh setup

# Intel's CPU driver has image formats that PoCL lacks. Its licence is Intel's own, and it takes 900 MB.
$(INTEL)/vendors/intel.icd: | $(VENV)/groups.installed
	$(BIN)/python $(PIP_INSTALL) --ignore-installed --prefix $(INTEL) intel-opencl-rt intel-cmplr-lib-rt
	mkdir -p $(@D)
	echo $(abspath $(INTEL)/lib/libintelocl.so) > $@
