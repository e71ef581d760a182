"""A real engine that is too old for our loader."""

import pytest

from tests.integrations.vllm_engine.environment import OLD_VERSION, OLD_VLLM
from tests.integrations.vllm_engine.prompts import answered, chat
from tests.integrations.vllm_engine.server import Engine
from tests.support.needs import media
from tests.support.server import ServerEnded

OLD = {"PYTHONPATH": str(OLD_VLLM)}
COMPLAINT = f"needs vLLM 0.32 or newer, and this is vLLM {OLD_VERSION}"


def test_it_does_not_start_with_the_loader(hub, documented_command):
    with pytest.raises(ServerEnded, match=COMPLAINT):
        Engine(hub, *documented_command, env=OLD).close()


def test_it_answers_with_its_own_loader_and_refuses_a_request_for_ours(hub, model):
    with Engine(hub, model, env=OLD) as engine:
        assert engine.http.get("/version").json()["version"].startswith(OLD_VERSION)
        assert answered(chat(engine.http, media("bikes.mp4"))).visual_tokens > 0
        response = chat(engine.http, media("bikes.mp4"), video_backend="framewire")
        assert (response.status_code, COMPLAINT in response.text) == (400, True)
