#!/bin/bash
# Installs the wheel in a new environment outside the checkout, and runs its command and its three entry points.
. tests/install/common.sh
wheel=$root/${1:?usage: wheel.sh WHEEL SPARK_VERSION SPARK_MASTER}
spark=$(tools/spark-home "$2")
peers=$(echo "$(tools/venv python)"/lib/*/site-packages)
cp tests/install/{entry_points.py,UserExtension.java} "$work"
cd "$work"
javac -J-XX:TieredStopAtLevel=1 -proc:none -cp "$spark/jars/*" UserExtension.java
python3 -m zipfile --create from-defaults.jar UserExtension.class
rm UserExtension.*

python3 -m venv --without-pip venv
python3 -m pip --python venv/bin/python install --quiet --disable-pip-version-check "$wheel"
venv/bin/cutdeck --version
venv/bin/python -c 'import cutdeck; cutdeck.shuffle, cutdeck.dask.enable, cutdeck.spark.configure'

export SPARK_HOME=$spark SPARK_LOCAL_IP=127.0.0.1 SPARK_CONF_DIR=$work PYSPARK_PYTHON=$work/venv/bin/python
PYTHONPATH=$peers:$spark/python:$(echo "$spark"/python/lib/py4j-*.zip) venv/bin/python entry_points.py "$3" 2>log ||
    { cat log >&2 && exit 1; }
