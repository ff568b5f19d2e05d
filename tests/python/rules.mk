.PHONY: test-python soak-python soak-dask-suites soak-dask-cluster

# $(call with_wheel,ENVIRONMENT) is that environment's Python, with the installed wheel.
with_wheel = PYTHONPATH="$(CURDIR)/target/python:$(CURDIR)/tests/python" "$$(tools/venv $(1))/bin/python"
PYTEST = -m pytest --quiet -p no:cacheprovider --timeout 300
# Dask's tests of clusters would serve HTTP on every address of the machine.
ISOLATED = DISABLE_IPV6=1 unshare --net --map-root-user sh -c 'ip link set lo up && exec env "$$@"' -
DASK_SUITES := $(addprefix dask.dataframe.tests.test_,shuffle multi groupby merge_column_and_index) \
	$(addprefix dask.dataframe.dask_expr.tests.test_,shuffle merge groupby distributed)

test-python: target/python/cutdeck ## Run the tests of the wheel, with Dask
	$(call with_wheel,python) $(PYTEST) tests/python
	$(call with_wheel,python-oldest) $(PYTEST) tests/python/test_dask.py -k 'not queries or join or keep'

soak: soak-python soak-dask-suites soak-dask-cluster
soak-python: target/python/cutdeck
	$(call with_wheel,python-oldest) $(PYTEST) tests/python/test_dask.py tests/python/test_dask_runs.py
	$(call with_wheel,python-local) $(PYTEST) tests/python/test_dask.py -k 'not cluster'

soak-dask-suites: target/python/cutdeck
	$(ISOLATED) $(call with_wheel,python) $(PYTEST) -p dask_suites --pyargs $(DASK_SUITES)

soak-dask-cluster: target/python/cutdeck
	$(call with_wheel,python) tests/python/soak_memory.py "$$(tools/dataset tpch)/lineitem.parquet"
	$(ISOLATED) $(call with_wheel,python) tests/python/soak_kills.py $(or $(KILLS),30)
