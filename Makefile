# Needs only Python 3.11+ and make. uv is installed into .tools, and everything else by uv from uv.lock.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked

.PHONY: demo test lint wheel benchmark

demo: $(UV)
	$(RUN) --no-dev aavalid demo demo

test: $(UV)
	$(RUN) pytest --numprocesses 2 --dist loadscope

# Static tools can't see through an editable install's import hook, so they check a real one.
lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) --isolated --no-editable --reinstall-package aavalid sh -c 'mypy -p aavalid && lint-imports --no-cache'

# Builds the sdist, builds the wheel from that, and runs the demo from the wheel, away from the checkout.
wheel: $(UV)
	rm -rf dist && $(UV) build --quiet
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
		$(UV) tool run --directory "$$folder" --python $(PYTHON) --isolated --compile-bytecode --from "$(CURDIR)"/dist/*.whl aavalid demo

benchmark: $(UV)
	$(RUN) python -m benchmarks $(ONLY)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv
