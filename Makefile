# Needs only Python 3.11+ and make. uv is installed into .tools, and everything else by uv from uv.lock.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked

.PHONY: demo test test-flows servers test-warehouses lowest dbt lint wheel benchmark

demo: $(UV)
	$(RUN) --no-dev aavalid demo demo

test: $(UV)
	$(RUN) pytest --numprocesses 2 --dist loadscope --ignore tests/flows

test-flows: $(UV)
	$(RUN) pytest --numprocesses 2 --dist loadscope tests/flows

# MySQL and Trino are conda-forge's, where there is a micromamba.
SERVERS := mysql-server=9.6 trino-server=434
WITH_SERVERS := PATH="$(CURDIR)/.tools/mysql-server/bin:$$PATH:$(CURDIR)/.tools/trino-server/bin:/usr/sbin"
servers:
	for server in $(if $(ONLY),$(filter $(ONLY)%,$(SERVERS)),$(SERVERS)); do \
		prefix="$(CURDIR)/.tools/$${server%=*}"; \
		! command -v micromamba >/dev/null || ls "$$prefix/conda-meta/$${server%=*}-$${server#*=}"* >/dev/null 2>&1 || \
			micromamba create --yes --quiet --prefix "$$prefix" --override-channels --channel conda-forge "$$server" || exit; \
	done

# Needs PostgreSQL's and MariaDB's servers, and Java 17.
# In CI a missing engine fails, and so does a line or branch of a route that no test runs.
LOCAL_ROUTE_TESTS := $(addprefix tests/sources/warehouse/test_,connectors.py extract.py faults.py times.py)
test-warehouses: $(UV) servers
	$(WITH_SERVERS) $(RUN) --no-compile-bytecode --isolated --no-dev --group warehouses \
		pytest tests/conformance --numprocesses 2 --dist loadgroup \
		$(if $(ONLY),-k "$(ONLY)",$(LOCAL_ROUTE_TESTS) --cov $(if $(CI),--cov-fail-under 100))

# The oldest release of each dependency and driver that pyproject.toml allows. Needs what test-warehouses needs.
LOWEST_TESTS := tests/conformance $(LOCAL_ROUTE_TESTS) tests/sources/warehouse/test_sql_text.py tests/sources/files \
	tests/sources/data tests/model tests/catalog/imports tests/history tests/alerts tests/cli/test_check.py tests/cli/test_setup.py
lowest: $(UV) servers
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && export VIRTUAL_ENV="$$folder/venv" && \
		$(UV) venv --quiet --python $(PYTHON) "$$VIRTUAL_ENV" && \
		$(UV) pip install -q --no-compile-bytecode --resolution lowest-direct --requirements pyproject.toml --all-extras --editable . && \
		$(UV) pip freeze --exclude-editable > "$$folder/oldest.txt" && \
		$(UV) pip install -q --no-compile-bytecode --constraints "$$folder/oldest.txt" --group warehouses jsonschema openpyxl polars && \
		"$$VIRTUAL_ENV/bin/aavalid" demo "$$folder/demo" >/dev/null && \
		$(WITH_SERVERS) "$$VIRTUAL_ENV/bin/pytest" --quiet --numprocesses 2 --dist loadgroup $(LOWEST_TESTS)

# dbt pins versions of our own dependencies, so it gets an environment of its own.
dbt: $(UV)
	AAVALID_TEST_DBT="$(CURDIR)/$(UV) tool run --python $(PYTHON) --from dbt-core==1.11.17 --with dbt-duckdb==1.12.0 --with duckdb==2.0.1 dbt" \
		$(RUN) pytest -m dbt tests/flows/test_dbt_example.py

# Static tools can't see through an editable install's import hook, so they check a real one.
lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) --isolated --no-editable --reinstall-package aavalid sh -c 'mypy -p aavalid && lint-imports --no-cache'

# Builds the sdist, builds the wheel from that, and runs the demo and `init` from the wheel, away from the checkout.
WHEEL_RUN = $(UV) tool run --directory "$$folder" --python $(PYTHON) --isolated --compile-bytecode --from "$(CURDIR)"/dist/*.whl
wheel: $(UV)
	rm -rf dist && $(UV) build --quiet
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && \
		$(WHEEL_RUN) sh -c 'aavalid demo demo && aavalid init new --warehouse duckdb:///demo/warehouse.duckdb' && \
		cmp prefect.yaml "$$folder/new/prefect.yaml"

benchmark: $(UV)
	$(RUN) python -m benchmarks $(ONLY)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv
