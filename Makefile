# Needs only Python 3.11+ and make. uv is installed into .tools, and everything else by uv from uv.lock.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked

.PHONY: demo docs test test-docs test-reports test-flows test-storage servers test-warehouses lowest newest resolve dbt lint wheel benchmark

demo: $(UV)
	$(RUN) --no-dev aavalid demo demo

docs: $(UV)
	$(RUN) python docs/reference.py

# The programs that tests need beyond Debian's are conda-forge's, where there is a micromamba. Azurite is npm's.
# A test skips without its program, or in CI fails.
PROGRAMS := $(addprefix $(CURDIR)/.tools/,actionlint/bin minio-server/bin azurite/node_modules/.bin trino-server/bin)
EMPTY :=
WITH_SERVERS := PATH="$(CURDIR)/.tools/mysql-server/bin:$$PATH:$(subst $(EMPTY) ,:,$(PROGRAMS)):/usr/sbin"
PYTEST := $(WITH_SERVERS) $(RUN) pytest --numprocesses 2 --dist loadscope
define install
for program in $(1); do \
	prefix="$(CURDIR)/.tools/$${program%=*}"; \
	! command -v micromamba >/dev/null || ls "$$prefix/conda-meta/$$(echo $$program | tr = -)"* >/dev/null 2>&1 || \
		micromamba create --yes --quiet --prefix "$$prefix" --override-channels --channel conda-forge "$$program" || exit; \
done
endef

test: $(UV)
	$(call install,actionlint)
	$(PYTEST) --ignore tests/test_docs.py --ignore tests/reports --ignore tests/flows --ignore tests/storage

test-docs: $(UV)
	$(RUN) pytest tests/test_docs.py

test-reports: $(UV)
	$(WITH_SERVERS) $(RUN) pytest tests/reports

test-flows: $(UV)
	$(call install,minio-server)
	$(PYTEST) tests/flows

test-storage: $(UV)
	$(call install,minio-server)
	! command -v npm >/dev/null || test -d .tools/azurite || npm install --silent --ignore-scripts --prefix .tools/azurite azurite@3
	$(PYTEST) tests/storage

SERVERS := mysql-server=9.6 trino-server=434
servers: $(UV)
	$(call install,$(if $(ONLY),$(filter $(ONLY)%,$(SERVERS)),$(SERVERS)))

# Needs PostgreSQL's and MariaDB's servers, and Java 17.
# In CI a missing engine fails, and so does a line or branch of a route that no test runs.
LOCAL_ROUTE_TESTS := $(addprefix tests/sources/warehouse/test_,connectors.py extract.py faults.py times.py)
test-warehouses: $(UV) servers
	$(WITH_SERVERS) $(RUN) --no-compile-bytecode --isolated --no-dev --group warehouses \
		pytest tests/conformance --numprocesses 2 --dist loadgroup \
		$(if $(ONLY),-k "$(ONLY)",$(LOCAL_ROUTE_TESTS) --cov $(if $(CI),--cov-fail-under 100))

# The oldest release of each dependency and driver that pyproject.toml allows. Needs what test-warehouses needs.
# Prefect 3.7 sets no bound on FastAPI, and its server doesn't start with today's.
# CI has no time to repeat every test, so these are the ones that lean most on each dependency.
CORE_TESTS := tests/flows/test_own_server.py::test_two_first_runs_at_once_end_cleanly_with_every_task_recorded \
	tests/stats/engine tests/analysis/test_combinations.py tests/sources/files tests/model tests/cli/test_check.py
DRIVER_TESTS := $(addprefix tests/conformance/test_,drivers.py columns.py::test_each_type_with_a_row_per_id \
	events.py::test_every_key_by_day_with_a_population)
LOWEST_TESTS := $(DRIVER_TESTS) tests/flows/test_news.py::test_a_regression_is_one_event_and_one_alert $(CORE_TESTS) \
	$(addprefix tests/history/test_,store.py format_1.py format_2.py) tests/alerts/test_message.py \
	$(addprefix tests/sources/,warehouse/test_sql_text.py test_tables.py test_event_tables.py) tests/catalog/imports/test_dbt.py
IN_NEW_FOLDER := folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && export VIRTUAL_ENV="$$folder/venv" PREFECT_HOME="$$folder/prefect"
TEST_TOOLS := hypothesis jsonschema openpyxl polars pytest pytest-xdist 'psycopg[binary]'
lowest: $(UV) servers
	$(IN_NEW_FOLDER) && $(UV) venv --quiet --python $(PYTHON) "$$VIRTUAL_ENV" && \
		$(UV) pip install -q --no-compile-bytecode --resolution lowest-direct --requirements pyproject.toml --all-extras --editable . && \
		$(UV) pip install -q --no-compile-bytecode 'fastapi<0.137' && \
		$(UV) pip freeze --exclude-editable > "$$folder/oldest.txt" && \
		$(UV) pip install -q --no-compile-bytecode --constraints "$$folder/oldest.txt" --group warehouses $(TEST_TOOLS) && \
		$(WITH_SERVERS) "$$VIRTUAL_ENV/bin/pytest" --quiet --numprocesses 2 --dist loadgroup $(LOWEST_TESTS)

# The newest Python that the dependencies support, with their newest releases. MetricFlow stops one version earlier.
NEWEST_PYTHON := 3.15
newest: $(UV)
	$(call install,python=$(NEWEST_PYTHON))
	$(IN_NEW_FOLDER) && PATH="$(CURDIR)/.tools/python/bin:$$PATH" $(UV) venv --quiet --python $(NEWEST_PYTHON) "$$VIRTUAL_ENV" && \
		$(UV) pip install -q --no-compile-bytecode --editable '.[postgres]' $(TEST_TOOLS) && \
		"$$VIRTUAL_ENV/bin/pytest" --quiet --numprocesses 2 --dist loadscope $(CORE_TESTS) -k "not dbt"

# Teams install aavalid beside their own pins, and on other machines. This only resolves: it installs nothing.
BESIDE := 'prefect==3.8.*' 'prefect==3.9.*' 'pyarrow==21.*' 'duckdb==1.4.*' dbt-metricflow==0.15.0
resolve: $(UV)
	for pin in $(BESIDE); do echo "$$pin" | $(UV) pip compile -q pyproject.toml - --extra dbt --extra postgres >/dev/null || exit; done
	$(UV) pip compile -q pyproject.toml --python-platform x86_64-apple-darwin --only-binary :all: >/dev/null

# dbt pins versions of our own dependencies, so it gets an environment of its own.
dbt: $(UV)
	AAVALID_TEST_DBT="$(CURDIR)/$(UV) tool run --python $(PYTHON) --from dbt-core==1.11.17 --with dbt-duckdb==1.12.0 --with duckdb==2.0.1 dbt" \
		$(RUN) pytest -m dbt tests/flows/test_dbt_example.py

# Static tools can't see through an editable install's import hook, so they check a real one.
lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) --no-compile-bytecode --isolated --no-editable --reinstall-package aavalid sh -c 'mypy -p aavalid && lint-imports --no-cache'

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
