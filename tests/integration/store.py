"""A bucket in the tests' MinIO, and a proxy that can cut the connection to it."""

import secrets
import select
import socket
import socketserver
import threading
from contextlib import suppress


class Bucket:
    def __init__(self, port, key, secret):
        import s3fs

        self.port, self.key, self.secret = port, key, secret
        self.name = f"bucket-{secrets.token_hex(4)}"
        self.url = f"s3://{self.name}"
        # A client of its own, so that it neither fills nor clears the caches of the one under test.
        self.fs = s3fs.S3FileSystem(**self.options(), skip_instance_cache=True, use_listings_cache=False)
        self.fs.mkdir(self.name)

    def options(self, port=None):
        return {"key": self.key, "secret": self.secret, "endpoint_url": f"http://127.0.0.1:{port or self.port}"}

    def delta_options(self):
        return {
            "aws_access_key_id": self.key,
            "aws_secret_access_key": self.secret,
            "aws_endpoint_url": self.options()["endpoint_url"],
            "aws_region": "us-east-1",
            "aws_allow_http": "true",
        }

    def dlt_keys(self, port=None):
        return {
            "bucket_url": f"{self.url}/lake",
            "credentials__aws_access_key_id": self.key,
            "credentials__aws_secret_access_key": self.secret,
            "credentials__endpoint_url": self.options(port)["endpoint_url"],
            "credentials__region_name": "us-east-1",
        }

    def put(self, name, content):
        self.fs.pipe_file(f"{self.name}/{name}", content)

    def upload(self, folder, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def read(self, name):
        return self.fs.cat_file(f"{self.name}/{name}")

    def names(self, prefix):
        return sorted(path.removeprefix(f"{self.name}/") for path in self.fs.find(f"{self.name}/{prefix}"))


class Proxy(socketserver.ThreadingTCPServer):
    """Forwards to one loopback port.

    `allowance(head)` is asked about each request, given its first line and headers. It returns None, or how many bytes
    of the `"request"` or of the `"response"` get through before the connection is cut. It may also just wait.
    """

    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target_port = target_port
        self.port = self.server_address[1]
        self.allowance = lambda head: None
        self.requests = []
        self.cuts, self.most_cuts = 0, float("inf")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def cut(self, method, word, side, after, times=float("inf")):
        def allowance(head):
            return (side, after) if head.startswith(method) and word in head else None

        self.allowance, self.most_cuts = allowance, times


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        with socket.create_connection(("127.0.0.1", proxy.target_port)) as store, suppress(ConnectionError):
            cut_side, left = None, 0
            while True:
                source = select.select([client, store], [], [])[0][0]
                side, target = ("request", store) if source is client else ("response", client)
                if not (data := source.recv(65536)):
                    return
                if source is client and data.startswith((b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")):
                    head = data.partition(b"\r\n\r\n")[0].decode()
                    proxy.requests.append(head)
                    cut_side, left = proxy.allowance(head) or (None, 0)
                if side == cut_side and not data.startswith(b"HTTP/1.1 100"):
                    if len(data) > left and proxy.cuts < proxy.most_cuts:
                        proxy.cuts += 1
                        target.sendall(data[:left])
                        return
                    left -= len(data)
                target.sendall(data)
