import shutil

import pytest

from ..helpers.home import BIN, WINDOWS
from ..helpers.live import Live
from ..helpers.model import Model
from ..helpers.opencode import BINARIES, OpenCode
from ..helpers.processes import end_processes_of


@pytest.fixture
def live(home):
    """A scratch home in which nothing is set up yet, and in which no process outlives the test."""
    yield Live(home)
    end_processes_of(home)


@pytest.fixture(params=BINARIES)
def opencode(request, live):
    model = Model()
    yield OpenCode(request.param, live.home, model)
    end_processes_of(live.home)
    model.close()
    assert model.refused == [], "OpenCode tried to reach the network"


@pytest.fixture
def no_schedulers(home, tmp_path):
    """The only folder on the PATH. A real crontab belongs to the user, whatever HOME says."""
    folder = tmp_path / "programs"
    folder.mkdir()
    shutil.copy(BIN / f"mempalace-opencode{'.exe' * WINDOWS}", folder)
    home.env["PATH"] = str(folder)
    return folder
