import pytest

import tiercel as ti
from tiercel.ui.gpu import NoDriverError


@pytest.fixture(autouse=True)
def _off_screen(monkeypatch, tmp_path):
    """No test opens a window on the developer's desktop, or writes into the project."""
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def gpu_driver():
    try:
        ti.ui.check_ggui_availability()
    except (ModuleNotFoundError, NoDriverError) as error:
        pytest.skip(str(error))
