"""Serving optuna-dashboard with a run's pictures."""

from collections.abc import Callable
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import optuna_dashboard

from ant_nas.common.errors import InputError
from ant_nas.report.dashboard.notes import artifact_store
from ant_nas.search.run.run import Run


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def serve(run: Run, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` gets the address of the outer study once it can be opened."""
    application = optuna_dashboard.wsgi(run.database.backend, artifact_store=artifact_store(run))
    try:
        server = make_server(host, port, application, _Server, _QuietHandler)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"The dashboard cannot listen on {host}:{port}: {error}. Give another --port."
        ) from None
    with server:
        announce(f"http://{host}:{server.server_port}/dashboard/studies/{run.outer.id}")
        server.serve_forever()
