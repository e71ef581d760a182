PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
# Which of the reading benchmark's workloads to run, from A to O.
WORKLOADS ?= ABCDEFG

.PHONY: demo test check install-check bench

demo: $(VENV)/.core
ifdef VIDEO
	$(BIN)/framewire sample "$$VIDEO" --num-frames 16 -o build/demo/sheet.jpg
else
	$(BIN)/python examples/make_clip.py build/demo/clip.mp4
	$(BIN)/framewire sample build/demo/clip.mp4 --num-frames 16 -o build/demo/sheet.jpg
endif

# The Ray tests run first and alone: a cluster needs both cores, and its nodes are forked from the test process.
test: check
	$(BIN)/pytest -q --timeout 400 tests/scale/test_ray.py
	$(BIN)/pytest -q --timeout 400 -n 2 --dist loadfile --durations 10 --ignore tests/scale/test_ray.py

check: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# FROM is wheel or git.
install-check: $(VENV)/.core
	$(BIN)/python -m tests.check_install $(or $(FROM),wheel)

bench: $(VENV)/.bench
	LD_LIBRARY_PATH="$(CURDIR)/.cache/ffmpeg/lib:$$LD_LIBRARY_PATH" $(BIN)/python -m benchmarks.read $(WORKLOADS)

$(VENV)/.core: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	$(INSTALL) -e .
	touch $@

$(VENV)/.test: $(VENV)/.core
	$(INSTALL) --group torch
	$(INSTALL) --group test -e ".[cloud,enhance,models,nixl,ray,server]"
	$(INSTALL) --no-deps --group test-bare
	@# The plugin is tested against vLLM's source, which is read from its wheel and never installed.
	$(BIN)/python -m pip download --quiet --no-deps --only-binary :all: vllm==0.35.0 -d .cache/vllm
	touch $@

# torchcodec needs FFmpeg's shared libraries: conda-forge's newest if micromamba is here, or else the system's.
$(VENV)/.bench: $(VENV)/.core
	$(INSTALL) --group torch
	$(INSTALL) --group bench
	if command -v micromamba >/dev/null && [ ! -d .cache/ffmpeg ]; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/.cache/ffmpeg" --channel conda-forge ffmpeg; fi
	touch $@
