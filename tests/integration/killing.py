"""Runs that are killed at a chosen step.

`python -m integration.killing` imports the libraries once, and forks a child for each order on its standard input.
The test's own process cannot fork them: its libraries have started threads.
"""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

import cdm_jsonl as cj

_WRITES = {"os.rename", "os.link", "os.remove"}
_SQL = ("INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "COMMIT", "ALTER")


class Killer:
    def __init__(self):
        command, folder = [sys.executable, "-m", "integration.killing"], Path(__file__).parents[1]
        self._server = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, settings, step, under):
        """Kill the run before its nth change in the folder `under` or in DuckDB. False if it has fewer."""
        pickle.dump((dict(os.environ), settings, step, str(under)), self._server.stdin)
        self._server.stdin.flush()
        code = pickle.load(self._server.stdout)
        assert code in (0, -signal.SIGKILL)
        return code != 0

    def close(self):
        self._server.communicate()


def _run(environment, settings, step, under):
    from dlt.destinations.impl.duckdb.sql_client import DuckDbSqlClient

    os.environ.update(environment)
    tempfile.tempdir = None
    steps, lock = itertools.count(), threading.Lock()

    def count_step():
        with lock:
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, arguments):
        if event in _WRITES and any(str(path).startswith(under) for path in arguments[:2]):
            count_step()

    def counted(method, is_step):
        def call(self, *arguments, **options):
            if is_step(*arguments):
                count_step()
            return method(self, *arguments, **options)

        return call

    client = DuckDbSqlClient
    client.execute_query = counted(client.execute_query, lambda query, *_: query.lstrip().startswith(_SQL))
    client.commit_transaction = counted(client.commit_transaction, lambda: True)
    sys.addaudithook(audit)
    cj.run_jsonlines_pipeline(cj.JsonlJsonschemaIngestSettings(**settings))


def _serve():
    import dlt.common.libs.pyiceberg
    import dlt.destinations.impl.duckdb.duck  # noqa: F401

    import cdm_jsonl.integrations.dlt_destination  # noqa: F401

    while sys.stdin.buffer.peek(1):
        order = pickle.load(sys.stdin.buffer)
        if (child := os.fork()) == 0:
            try:
                _run(*order)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        pickle.dump(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
