"""Real web and FTP servers on the loopback interface."""

import http.server
import re
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress


@contextmanager
def web_server(handler):
    """Gives its URL."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def answering(answer):
    """A handler that asks `answer(request)` for the status, the headers and the body. None omits a header."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    if value is not None:
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    return Handler


@contextmanager
def ftp_server(folder):
    """Gives its URL, with the user `me` and the password `hunter2`."""
    command = [sys.executable, "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", "0", "-d", folder, "-w"]
    with subprocess.Popen([*command, "-u", "me", "-P", "hunter2"], stderr=subprocess.PIPE, text=True) as server:
        log = threading.Thread(target=server.stderr.read)
        try:
            port = next(found[1] for line in server.stderr if (found := re.search(r"127\.0\.0\.1:(\d+)", line)))
            log.start()  # or a full pipe would stall the server
            yield f"ftp://me:hunter2@127.0.0.1:{port}"
        finally:
            server.kill()
            if log.is_alive():
                log.join()
