import pytest

import framewire as fw
from tests.support.clips import numbered_clip, paint
from tests.support.http import FileServer
from tests.support.needs import need_module
from tests.support.upstream import upstream as scripted_upstream


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Sixty numbered frames at 30 a second."""
    return numbered_clip(tmp_path_factory.mktemp("clip") / "clip.mp4")


@pytest.fixture(scope="session")
def slides(tmp_path_factory):
    """One second of the number 341, and then one of 682."""
    frames = [paint(number, (384, 216)) for number in (341, 682) for _ in range(10)]
    fw.save_video(frames, path := tmp_path_factory.mktemp("slides") / "slides.mp4", fps=10)
    return path


@pytest.fixture(scope="session")
def web():
    with FileServer() as files:
        yield files


@pytest.fixture(scope="session")
def _upstream():
    with scripted_upstream() as model:
        yield model


@pytest.fixture
def upstream(_upstream):
    """The model behind `server`. Unless a test says otherwise, it lists the numbers that it is shown."""
    from tests.server.helpers import completion, shown_numbers

    _upstream.requests.clear()
    _upstream.replies = [completion(lambda body: f"I see {shown_numbers(body)}")]
    return _upstream


@pytest.fixture(scope="session")
def server(tmp_path_factory, web, _upstream):
    """One process with a key, the puppet and a gateway, for every test that leaves it as it was."""
    from tests.server.helpers import KEY, PuppetServer

    folder = tmp_path_factory.mktemp("server")
    for name in ("weights", "outputs"):
        (folder / name).mkdir()
    flags = {
        "--upstream": _upstream.url,
        "--upstream-key": "upstream-secret",
        "--allow-hosts": web.host,
        "--allow-origins": "https://app.example",
        "--allow-weights": folder / "weights",
        "--allow-outputs": folder / "outputs",
    }
    with PuppetServer(folder, *(part for pair in flags.items() for part in pair), key=KEY) as running:
        yield running
        assert "Unexpected failure" not in running.log, running.log[-5000:]


@pytest.fixture(scope="session")
def bare(tmp_path_factory):
    """No model and no key, and tight limits."""
    from tests.server.helpers import Server

    limits = {
        "MAX_UPLOAD_BYTES": 1 << 20,
        "MAX_JSON_BYTES": 100_000,
        "MAX_HELD_BYTES": 30 << 20,
        "MAX_OUTPUT_FRAMES": 50,
        "STALL_SECONDS": 3,
        "WORKERS": 1,
    }
    env = {f"FRAMEWIRE_{name}": str(value) for name, value in limits.items()}
    with Server(tmp_path_factory.mktemp("bare"), env=env) as running:
        yield running


@pytest.fixture
def sdk(server):
    from tests.server.helpers import KEY

    with need_module("openai").OpenAI(base_url=f"{server.url}/v1", api_key=KEY) as client:
        yield client
