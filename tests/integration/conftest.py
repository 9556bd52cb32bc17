"""Real servers on the loopback interface, and an environment from which no client can reach any other."""

import os
import shutil
import sys
import tempfile
from contextlib import closing

import pytest

from benchmarks.minio import serve
from integration import postgres
from integration.killing import Killer
from integration.lakes import Lake
from integration.store import Bucket, Proxy
from pipeline.conftest import project  # noqa: F401 (a fixture)

# Here, not in a fixture: dlt, botocore and pyiceberg read some of these when they are imported.
for name in list(os.environ):
    if name.upper().startswith(("AWS_", "DESTINATION__", "SOURCES__", "RUNTIME__", "DLT_", "PYICEBERG_", "FSSPEC_")):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_METADATA_ENDPOINT="http://127.0.0.1:9",  # deltalake's client ignores the variable above
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_MAX_ATTEMPTS="1",
    RUNTIME__DLTHUB_TELEMETRY="false",
    SPARK_LOCAL_IP="127.0.0.1",
    PYSPARK_PYTHON=sys.executable,
    no_proxy="127.0.0.1",
)


@pytest.fixture(scope="session", autouse=True)
def _empty_home(tmp_path_factory):
    """So that nobody's own ~/.dlt or ~/.pyiceberg.yaml can send a test elsewhere."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """Gives the port, the access key and the secret key."""
    if shutil.which("minio") is None:
        pytest.fail("These tests need `minio` on the PATH, as from conda-forge's minio-server", pytrace=False)
    with serve(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.INSTALLED.exists():
        pytest.fail(f"These tests need conda-forge's postgresql in {postgres.INSTALLED}", pytrace=False)
    with postgres.serve() as server:
        yield server


@pytest.fixture
def bucket(minio):
    return Bucket(*minio)


@pytest.fixture
def proxy(bucket, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 2)  # five, with their pauses, would only slow the tests
    with Proxy(bucket.port) as proxy:
        yield proxy


@pytest.fixture
def destination(monkeypatch):
    """Configure a dlt destination as its users do, by environment variables. Gives the settings that choose it."""

    def configure(destination_type, **keys):
        for key, value in {"destination_type": destination_type, **keys}.items():
            monkeypatch.setenv(f"DESTINATION__LAKE__{key.upper()}", str(value))
        return {"use_destination": "lake"}

    return configure


@pytest.fixture
def lake(request, project, destination):  # noqa: F811 (the fixture above)
    kind = getattr(request, "param", "folder")
    url = postgres.new_database(request.getfixturevalue("postgres_server")) if kind == "postgres" else None
    return Lake(kind, project, destination, url)


@pytest.fixture(scope="session")
def killer():
    with closing(Killer()) as killer:
        yield killer


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The system's temporary folder, for this process and for any that is given its environment."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder
