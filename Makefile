PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
# Which of the reading benchmark's workloads to run, from A to O.
WORKLOADS ?= ABCDEFG
# Versions that uv can find, or paths of interpreters.
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.15
PYAV_VERSIONS ?= 16.1.0 18.1.1 19.1.0
BENCH := LD_LIBRARY_PATH="$(CURDIR)/.cache/ffmpeg/lib:$$LD_LIBRARY_PATH" $(BIN)/python
UV := $(BIN)/python -m uv --quiet
PYTEST := -m pytest -q --timeout 600 -n 2
# SLOW=1 adds the core's slow tests, which are otherwise left to `make test`.
CORE_TESTS := -m "not extras$(if $(SLOW),, and not slow)" tests/test_*.py tests/presets/test_plans.py tests/cli/test_reading.py \
	tests/workers/test_calls.py $(addprefix tests/,_core changes decode encode promises sampling sources)
# The floor of a package in pyproject.toml.
floor = $(shell grep -o '"$(1)>=[0-9.]*' pyproject.toml | cut -d= -f2)

# The installs compile nothing, and the tests start hundreds of interpreters.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-core test-versions test-lowest test-newest test-lowest-models check install-check
.PHONY: docs hosts-check vllm-check bench bench-reader bench-dataloader bench-pyav

demo: $(VENV)/.core
ifdef VIDEO
	$(BIN)/framewire sample "$$VIDEO" --num-frames 16 -o build/demo/sheet.jpg
else
	$(BIN)/python examples/make_clip.py build/demo/clip.mp4
	$(BIN)/framewire sample build/demo/clip.mp4 --num-frames 16 -o build/demo/sheet.jpg
endif

# The Ray tests run first and alone: a cluster needs both cores, and its nodes are forked from the test process.
test: check docs
	$(BIN)/pytest -q --timeout 400 tests/workers/ray/test_ray.py
	$(BIN)/python $(PYTEST) --dist loadfile --durations 10 --ignore tests/workers/ray/test_ray.py

test-core: $(VENV)/.test-core
	$(BIN)/python $(PYTEST) $(CORE_TESTS)

test-versions: test-lowest test-newest test-lowest-models

test-lowest: $(VENV)/.test-core
	$(UV) venv --clear --python $(OLDEST_PYTHON) .cache/lowest
	$(UV) pip install --python .cache/lowest --resolution lowest-direct -e ".[server]"
	$(UV) pip install --python .cache/lowest --group test-core openai safetensors
	.cache/lowest/bin/python $(PYTEST) $(CORE_TESTS) tests/client tests/server/media tests/server/telemetry

test-newest: $(VENV)/.test-core
	$(UV) venv --clear --python $(NEWEST_PYTHON) .cache/newest
	$(UV) pip install --python .cache/newest --upgrade --group test-core -e .
	.cache/newest/bin/python $(PYTEST) $(CORE_TESTS)

# The old packages lie in a folder that shadows the usual ones, which spares a second torch. The usual
# huggingface_hub has a pytest plugin that the old one lacks, so no plugin is loaded unasked.
test-lowest-models: $(VENV)/.test
	rm -rf .cache/lowest-models
	$(UV) pip install --target .cache/lowest-models "transformers[kernels]==$(call floor,transformers)"
	$(UV) pip install --target .cache/lowest-models --no-deps \
		$(foreach name,accelerate diffusers peft,$(name)==$(call floor,$(name)))
	FRAMEWIRE_TEST_TRANSFORMERS=$(call floor,transformers) PYTHONPATH=$(CURDIR)/.cache/lowest-models \
		PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(BIN)/python $(PYTEST) -p pytest_timeout -p xdist.plugin --dist loadfile \
		$(addprefix tests/presets/test_,handover.py hearing.py examples.py) \
		$(addprefix tests/generate/diffusers/test_,versions.py pipelines.py lora.py) \
		-k "presets or versions or half_precision or mp4_holds or sound_arrives or chunked_model or unmerging_restores"

check: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Open build/site/index.html.
docs: $(VENV)/.docs
	$(BIN)/python -m mkdocs build --strict

# FROM is wheel or git, ON an interpreter, and AV a version of PyAV.
install-check: $(VENV)/.core
	$(BIN)/python -m tests.check_install $(or $(FROM),wheel) $(if $(ON),--python $(ON)) $(if $(AV),--av $(AV))

# The hosts that INSTALL_HOSTS names are really installed.
hosts-check: $(VENV)/.test-core
	$(BIN)/python -m tests.check_hosts $(INSTALL_HOSTS)

vllm-check: $(VENV)/.core
	$(BIN)/python -m tests.integrations.vllm_engine

# RECORD=1 also rewrites those workloads' figures in the docs.
bench: $(VENV)/.bench .cache/peers/.done
	$(BENCH) -m benchmarks.read $(WORKLOADS) $(if $(RECORD),--record)

# READS names some of the rows, such as "frame clip-hevc".
bench-reader: $(VENV)/.bench
	$(BENCH) -m benchmarks.reader $(READS)

bench-dataloader: $(VENV)/.bench
	$(BENCH) -m benchmarks.dataloader

# ON is an interpreter for which every one of these versions has a wheel.
bench-pyav: $(VENV)/.bench $(VENV)/.test-core
	for version in $(PYAV_VERSIONS); do \
		$(UV) venv --clear --python $(or $(ON),3.13) .cache/av-$$version && \
		$(UV) pip install --python .cache/av-$$version -e . av==$$version || exit; done
	$(BENCH) -m benchmarks.read_pyav $(PYAV_VERSIONS:%=.cache/av-%/bin/python)

$(VENV)/.core: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	$(INSTALL) -e .
	touch $@

$(VENV)/.docs: $(VENV)/.core
	$(INSTALL) --group docs
	touch $@

$(VENV)/.test-core: $(VENV)/.core
	$(INSTALL) --group test-core uv
	touch $@

$(VENV)/.test: $(VENV)/.test-core
	$(INSTALL) --group torch
	$(INSTALL) --group test -e ".[cloud,enhance,models,nixl,ocr,ray,server]"
	$(INSTALL) --no-deps --group test-bare
	@# The plugin is tested against vLLM's source, which is read from its wheels and never installed.
	for version in 0.30.0 0.32.0 0.36.0; do \
		$(BIN)/python -m pip download --quiet --no-deps --only-binary :all: vllm==$$version -d .cache/vllm || exit; done
	@# Likewise LeRobot's, which needs a newer Python to install.
	$(BIN)/python -m pip download --quiet --no-deps --only-binary :all: --python-version 3.12 lerobot==0.7.1 -d .cache/lerobot
	touch $@

# torchcodec needs FFmpeg's shared libraries: conda-forge's newest if micromamba is here, or else the system's.
$(VENV)/.bench: $(VENV)/.core
	$(INSTALL) --group torch
	$(INSTALL) --group bench
	$(INSTALL) --no-deps --group bench-bare
	if command -v micromamba >/dev/null && [ ! -d .cache/ffmpeg ]; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/.cache/ffmpeg" --channel conda-forge ffmpeg; fi
	touch $@

.cache/peers/.done: $(VENV)/.test-core
	$(UV) venv --clear --python $(or $(ON),3.13) .cache/peers
	$(UV) pip install --python .cache/peers --group bench-apart -e .
	touch $@
