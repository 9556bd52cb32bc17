"""A MinIO server on the loopback interface, for the benchmark and the integration tests."""

import os
import secrets
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def serve(folder: Path) -> Iterator[tuple[int, str, str]]:
    """Gives the port, the access key and the secret key. `minio` must be on the PATH."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key, secret = f"key{secrets.token_hex(8)}", f"secret{secrets.token_hex(16)}"
    settings = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    with (folder / "log").open("w") as log:
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", str(folder / "data")]
        server = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while not _is_ready(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"MinIO did not start: {(folder / 'log').read_text()}")
            time.sleep(0.1)
        yield port, key, secret
    finally:
        server.kill()
        server.wait()


def _is_ready(port: int) -> bool:
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/minio/health/cluster", timeout=5).close()
    except urllib.error.HTTPError as error:
        error.close()
        return False
    except OSError:
        return False
    return True
