"""How quickly optuna-dashboard shows a run of 200 trials, against the same trials as a plain Optuna study.

    python benchmarks/dashboard.py --out DIR

The plain study has the values, parameters and curves, but no notes, pictures, attributes or growth studies.
Each page is opened in a new headless Chromium tab, 5 times for each server in turn.
"""

import shutil
import statistics
import threading
import time
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

import optuna
import optuna_dashboard
from harness import absolute, command_line, print_machine, print_table, search
from playwright.sync_api import Browser, sync_playwright

N_TRIALS = 200
BRIEF = ("growth.min_steps=5", "refinement.min_steps=20", "refinement.epochs=1", "refinement.final_factor=0")
PAGES = {
    "The list of studies": ("", "text=1. digits"),
    "The study's history": ("studies/1", ".scatterlayer .point"),
    "The list of trials": ("studies/1/trials", "text=Trial 0"),
}


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


def serve(database: Path) -> str:
    store = optuna.artifacts.FileSystemArtifactStore(database.parent / "artifacts")
    server = make_server("127.0.0.1", 0, optuna_dashboard.wsgi(f"sqlite:///{database}", store), Server)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/dashboard/"


def copy_plainly(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    optuna.create_study(storage=f"sqlite:///{target}", study_name="digits").add_trials(
        optuna.trial.create_trial(
            state=trial.state,
            values=trial.values,
            params=trial.params,
            distributions=trial.distributions,
            intermediate_values=trial.intermediate_values,
        )
        for trial in optuna.load_study(storage=f"sqlite:///{source}", study_name="digits").trials
    )


def seconds_to_show(browser: Browser, address: str, selector: str) -> float:
    with browser.new_page() as page:
        page.route(lambda url: url.startswith("https:"), lambda route: route.abort())
        started = time.perf_counter()
        page.goto(address)
        page.wait_for_selector(selector)
        return time.perf_counter() - started


if __name__ == "__main__":
    parser = command_line(__doc__, out=False)
    parser.add_argument("--out", type=absolute, required=True, help="the run's folder; it is made once")
    out = parser.parse_args().out
    print_machine("optuna-dashboard")
    if not out.exists():
        search(out, "--study", "digits", "--trials", N_TRIALS, "--workers", 2, *(f"--set={s}" for s in BRIEF))
    copy_plainly(out / "optuna.db", out / "plain.db")
    servers = [serve(out / "optuna.db"), serve(out / "plain.db")]
    rows = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (path, selector) in PAGES.items():
            laps = [[seconds_to_show(browser, s + path, selector) for s in servers] for _ in range(5)]
            ours, plain = map(statistics.median, zip(*laps, strict=True))
            rows.append([name, f"{ours:.1f} s", f"{plain:.1f} s", f"{ours / plain:.2f}"])
    print_table(["Page", "The run", "Plain study", "Ratio"], rows)
