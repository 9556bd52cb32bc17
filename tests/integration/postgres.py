"""A PostgreSQL server on the loopback interface."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

INSTALLED = Path(__file__).parents[2] / ".tools" / "postgres"


@contextmanager
def serve():
    """Gives its URL, without a database."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        programs, user = INSTALLED, None
        if os.geteuid() == 0:  # it refuses to run as root, and no other user may be able to enter the checkout
            programs, user = shutil.copytree(INSTALLED, Path(folder, "programs"), symlinks=True), "nobody"
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / "bin" / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=lab", "--auth=trust", "--no-sync", "--no-locale", "--encoding=UTF8")
        options = f"-p {port} -k {folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield f"postgresql://lab:{secrets.token_hex(8)}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")


def execute(url, statement):
    import psycopg2.extras

    with closing(psycopg2.connect(url)) as connection:
        connection.autocommit = True
        cursor = connection.cursor(cursor_factory=psycopg2.extras.RealDictCursor)
        cursor.execute(statement)
        return list(map(dict, cursor)) if cursor.description else None


def new_database(server):
    name = f"base_{secrets.token_hex(4)}"
    execute(f"{server}/postgres", f"create database {name}")
    return f"{server}/{name}"
