import pytest


@pytest.fixture
def files(tmp_path):
    """Lists the files that hold data under the test's directory."""
    return lambda: [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]
