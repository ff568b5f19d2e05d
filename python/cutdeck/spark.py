"""The Spark plugin, for PySpark."""

import os
from pathlib import Path
from typing import Any, TypeVar

from .errors import InvalidOptionError, InvalidStateError, UnsupportedError

MANAGER_KEY = "spark.shuffle.manager"
MANAGER = "org.apache.spark.shuffle.cutdeck.CutdeckShuffleManager"

Builder = TypeVar("Builder")


def jar() -> Path:
    """The plugin's jar, for `spark-submit --jars` or Spark's `jars` folder."""
    path = Path(__file__).with_name("cutdeck-spark.jar")
    if not path.exists():
        raise UnsupportedError(
            "this installation of cutdeck was built without the Spark plugin: "
            "run `make wheel`, which needs a JDK and Maven, and install the wheel in dist/"
        )
    return path


def configure(builder: Builder) -> Builder:
    """Makes a `SparkSession.builder` start its session with cutdeck's shuffle, and returns it.

    Its other jars, class paths and extensions are kept, whether they are set before or after this call.
    """
    ours: Any = builder
    plugin = jar()
    _check(ours._options)

    def get_or_create() -> Any:
        _check(ours._options)
        _add_jar(ours, plugin)
        return type(ours).getOrCreate(ours)

    ours.config(MANAGER_KEY, MANAGER).getOrCreate = get_or_create
    return builder


def _check(options: dict[str, Any]) -> None:
    from pyspark import SparkContext

    if (chosen := options.get(MANAGER_KEY, MANAGER)) != MANAGER:
        raise InvalidOptionError(f"{MANAGER_KEY} is set to {chosen}, and Spark has only one shuffle manager")
    if _uses_connect(options):
        raise UnsupportedError("a Spark Connect client cannot choose the shuffle: give the plugin to its server")
    context = SparkContext._active_spark_context
    if context is not None and context.getConf().get(MANAGER_KEY) != MANAGER:
        raise InvalidStateError(
            "a Spark session is already open, and Spark chooses its shuffle only at the start: "
            "call spark.stop() first, then cutdeck.spark.configure"
        )


def _uses_connect(options: dict[str, Any]) -> bool:
    mode = options.get("spark.api.mode", os.environ.get("SPARK_API_MODE", ""))
    by_environment = "SPARK_REMOTE" in os.environ or "SPARK_CONNECT_MODE_ENABLED" in os.environ
    return "spark.remote" in options or by_environment or mode.lower() == "connect"


def _add_jar(builder: Any, plugin: Path) -> None:
    from pyspark import SparkConf, SparkContext

    # Start the JVM now, since only it knows which jars spark-defaults.conf and spark-submit have set. Its settings
    # become the defaults of later sessions, which would lack the jar, so the shuffle manager is not among them.
    settings = [(key, value) for key, value in builder._options.items() if key != MANAGER_KEY]
    SparkContext._ensure_initialized(conf=SparkConf(loadDefaults=False).setAll(settings))
    jvm, launched = SparkContext._jvm, SparkConf()
    jvm.Thread.currentThread().getContextClassLoader().addURL(jvm.java.io.File(str(plugin)).toURI().toURL())

    def append(key: str, separator: str, *added: str) -> None:
        present = (builder._options.get(key) or launched.get(key, "")).split(separator)
        builder.config(key, separator.join(filter(None, dict.fromkeys([*present, *added]))))

    append("spark.jars", ",", plugin.as_uri())
    # The executors of Spark 3.5 make their shuffle manager before they fetch any jar.
    append("spark.executor.extraClassPath", ":", str(plugin))
