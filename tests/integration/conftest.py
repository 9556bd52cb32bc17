"""Real servers on the loopback interface, and an environment from which no client can reach any other."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import pytest

from integration.store import Bucket, Proxy
from pipeline.conftest import project  # noqa: F401 (a fixture)

# Here, not in a fixture: dlt, botocore and pyiceberg read some of these when they are imported.
for name in list(os.environ):
    if name.upper().startswith(("AWS_", "DESTINATION__", "SOURCES__", "RUNTIME__", "DLT_", "PYICEBERG_", "FSSPEC_")):
        del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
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
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key, secret = f"key{secrets.token_hex(8)}", f"secret{secrets.token_hex(16)}"
    folder = tmp_path_factory.mktemp("minio")
    settings = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with (folder / "log").open("w") as log:
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
        server = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while not _is_ready(port):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.1)
        yield port, key, secret
    finally:
        server.kill()
        server.wait()


def _is_ready(port):
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/minio/health/cluster", timeout=5).close()
    except OSError:
        return False
    return True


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
