"""Workers for a search that start at once, since they were forked with the libraries already imported.

They are forked before the search has threads, locks or a database. Each is a child of the search, runs the
worker's own program, and talks through pipes of its own, as a worker from `subprocess` does.
"""

import os
import pickle
import runpy
import signal
import subprocess
import sys
from types import SimpleNamespace

from ant_nas.search.workers import processes


def keep_spare_workers(n_spares):
    """Have the search in this process take its next workers from so many spares."""
    spares = []
    for _ in range(n_spares):
        spares.append(_Spare(siblings=spares))

    def start(command, env, **_):
        return spares.pop().run(command[command.index("-m") + 1 :], env)

    processes.subprocess = SimpleNamespace(Popen=start, PIPE=subprocess.PIPE)


class _Spare:
    """It has as much of `subprocess.Popen` as a search uses."""

    returncode = None

    def __init__(self, siblings):
        its_input, to_it = os.pipe()
        from_it, its_output = os.pipe()
        self.stdin = os.fdopen(to_it, "wb")
        self.stdout = os.fdopen(from_it, "rb")
        self.pid = os.fork()
        if self.pid == 0:
            try:
                for spare in [self, *siblings]:  # or they would not see the search end
                    spare.stdin.close()
                    spare.stdout.close()
                _await_a_program(its_input, its_output)
            finally:
                os._exit(1)
        os.close(its_input)
        os.close(its_output)

    def run(self, arguments, environment):
        pickle.dump((arguments, environment), self.stdin)
        self.stdin.flush()
        return self

    def poll(self, options=os.WNOHANG):
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, options)
            if pid:
                self.returncode = os.waitstatus_to_exitcode(status)
        return self.returncode

    def wait(self):
        return self.poll(options=0)

    def kill(self):
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)


def _await_a_program(its_input, its_output):
    os.dup2(its_output, sys.stdout.fileno())
    os.close(its_output)
    sys.stdin = os.fdopen(its_input)
    sys.argv, environment = pickle.load(sys.stdin.buffer)
    os.environ.update(environment)
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
