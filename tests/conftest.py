import json
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from compendium.cli import main
from compendium.environments.pool import SandboxPool
from compendium.grading.context import Services
from tests.support.cluster import cluster  # noqa: F401
from tests.support.harbor import with_plugins
from tests.support.needs import ROOT, program, sandbox_options
from tests.support.processes import listening
from tests.support.server import ModelServer

os.environ |= {
    "HARBOR_TELEMETRY": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "RAY_USAGE_STATS_ENABLED": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "GRADIO_ANALYTICS_ENABLED": "False",
}
# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:  # So it is under `nohup`. A handler is not inherited.
    signal.signal(signal.SIGHUP, lambda *_: None)
os.environ.pop("OPENAI_API_KEY", None)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that tests/slow.txt names")


def pytest_collection_modifyitems(config, items):
    lines = (ROOT / "tests" / "slow.txt").read_text().splitlines()
    slow = re.compile("|".join(line for line in lines if line and not line.startswith("#")))
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if slow.search(item.nodeid)])
        items[:] = [item for item in items if not slow.search(item.nodeid)]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, *words):
        """Exit 2 with one line that holds these words."""
        assert (self.code, self.out, self.err.count("\n")) == (2, "", 1), self
        assert [word for word in words if word not in self.err] == [], self.err


@pytest.fixture
def cli(capsys):
    def call(*argv):
        capsys.readouterr()
        return Outcome(main([str(word) for word in argv]), *capsys.readouterr())

    return call


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def services():
    """Gives what a grader needs to run programs in the sandbox of a name."""
    opened = {}

    def services_in(name="bubblewrap"):
        if name not in opened:
            opened[name] = SandboxPool(name, sandbox_options(name).get("sandbox_image"))
        return Services(opened[name].executor_for)

    yield services_in
    for each in opened.values():
        each.close()


@pytest.fixture(scope="session")
def openenv_server():
    python = Path(program("openenv")).resolve().with_name("python")
    with listening(python, ROOT / "artifacts" / "servers" / "guess.py") as url:
        yield url


@pytest.fixture
def serve():
    servers = []

    def start(script):
        servers.append(ModelServer(script))
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def plugins(monkeypatch):
    """The engine finds a Harbor that has our plug-ins."""
    (folder := Path(tempfile.mkdtemp())).joinpath("harbor").symlink_to(with_plugins())
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    yield {"engine": "harbor"}
    shutil.rmtree(folder)
