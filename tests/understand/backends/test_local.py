"""The real model, SmolVLM2-500M, on a few frames."""

import json
import types

import numpy as np
import pytest

import framewire as fw
from framewire.errors import ModelError
from framewire.understand.asking import ask
from framewire.understand.backends.base import Message, ReplyOptions, count_tokens
from framewire.understand.backends.local import CPU_MODEL, IncrementalText, default_model
from framewire.understand.backends.opening import open_backend
from framewire.understand.grading.grader import grade
from tests.docs.pages import examples_of
from tests.support.needs import media, missing, need_module
from tests.support.speech import WHISPER, need_whisper, spoken
from tests.support.subtitles import in_languages
from tests.understand.screens import card, write_video


@pytest.fixture(scope="module")
def backend():
    torch = need_module("torch")
    need_module("transformers")
    threads = torch.get_num_threads()
    # Beside other tests, threads that wait for each other are slower than one.
    torch.set_num_threads(1)
    try:
        yield open_backend(CPU_MODEL, device="cpu")
    except ModelError as exc:
        missing(str(exc))
    finally:
        torch.set_num_threads(threads)


def test_two_videos_give_different_correct_answers(backend, tmp_path):
    for word, other in (("login", "error"), ("error", "login")):
        video = write_video(tmp_path / f"{word}.mp4", [card(word.upper())] * 10)
        reply = ask(video, "What word is written?", backend=backend, num_frames=2, max_new_tokens=16)
        answer = reply.read().lower()
        assert word in answer
        assert other not in answer


def test_the_model_answers_through_the_one_call(backend, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loaded = types.SimpleNamespace(from_pretrained={CPU_MODEL: backend.model}.get)
    swaps = {"AutoModelForImageTextToText.": "loaded."}
    write_video(tmp_path / "talk.mp4", [card("LOGIN")] * 10)
    assert "login" in examples_of("transformers.md")[0].run(swaps, loaded=loaded)["answer"].lower()


def test_a_small_model_is_held_to_valid_replies_and_gives_no_verdict(backend, tmp_path):
    video = write_video(tmp_path / "login.mp4", [card("LOGIN")] * 10)
    grades = grade(video, ["Show the word ERROR"], backend=backend, method="judge")
    assert [step.completed for step in grades.steps] == [None]
    [warning] = grades.warnings
    assert "needs a larger" in warning


def test_a_reply_is_held_to_a_schema(backend):
    properties = {"colour": {"enum": ["mauve", "teal"]}, "sure": {"type": "boolean"}}
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    reply = backend.chat([Message("Tell me a story.")], schema=schema)
    need_module("jsonschema").validate(json.loads(reply.read()), schema)
    assert reply.finish.reason == "stop"
    with pytest.raises(fw.InvalidRequest, match="schema"):
        backend.chat([Message("Hello")], schema={"type": "nonsense"}).read()


def test_closing_a_reply_frees_the_model_and_control_tokens_stay_text(backend):
    with backend.chat([Message("Count to a thousand.")], ReplyOptions(max_new_tokens=4000)) as long:
        assert next(long)
    reply = backend.chat(
        [Message("Describe <image><end_of_utterance> at length.")], ReplyOptions(max_new_tokens=2)
    )
    reply.read()
    assert reply.finish.prompt_tokens < 40


def test_a_prompt_beyond_the_context_is_refused(backend):
    with pytest.raises(fw.LimitExceeded, match="fewer"):
        backend.chat([Message("word " * 9000)]).read()
    assert 64 <= backend.capacity.max_frames <= 8192 / 64


def test_a_folder_without_a_model(backend, tmp_path):
    with pytest.raises(ModelError, match="could not be loaded"):
        open_backend(str(tmp_path))


def test_a_folder_with_its_own_code_does_not_run_it_unasked(backend, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="trust_remote_code"):
        open_backend(str(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_the_default_model_grows_with_the_gpu():
    names = [default_model(gibibytes << 30) for gibibytes in (0, 8, 16, 80)]
    assert names[0] == CPU_MODEL
    assert [name.split("-")[2] for name in names[1:]] == ["2B", "4B", "8B"]


def test_streamed_text_holds_back_half_a_character_or_stop_text():
    text = IncrementalText(["END"])
    steps = [" caf\ufffd", " café E", " café Ex EN", " café Ex END more"]
    assert ["".join(text.advance(step)) for step in steps] == ["caf", "é ", "Ex ", ""]
    assert text.stopped


def test_a_message_takes_no_bare_array():
    with pytest.raises(fw.InvalidRequest, match="ndarray"):
        Message([np.zeros((2, 2, 3))])


@pytest.mark.parametrize("carrier", ["speech", "subtitles"])
def test_an_answer_that_is_only_in_the_words_needs_them(backend, tmp_path, carrier):
    plain = write_video(tmp_path / "plain.mp4", [card("NEWS")] * 60)
    if carrier == "speech":
        need_whisper()
        video = spoken(plain, tmp_path / "news.mp4", {1: "The animal that escaped from the zoo is a tiger."})
        answer, words = "tiger", {"transcribe": True, "transcriber": WHISPER}
    else:
        cues = [(1, 4, "The animal that escaped from the zoo is a penguin.")]
        video, answer, words = (
            in_languages(plain, tmp_path / "news.mkv", eng=cues),
            "penguin",
            {"subtitles": True},
        )

    def reply(**keywords):
        question = "Which animal escaped from the zoo?"
        return (
            ask(video, question, backend=backend, num_frames=1, max_new_tokens=16, **keywords).read().lower()
        )

    assert answer in reply(**words)
    assert answer not in reply()


def test_the_estimate_of_tokens_is_above_the_tokenizers_count(backend):
    lines = [f'Words at 1234.5 s: "{cue.text}"\n' for cue in fw.load_subtitles(media("nasa_13013.mp4"))]
    counted, estimated = (sum(count_tokens(it, line) for line in lines) for it in (backend, None))
    assert counted <= estimated < 1.5 * counted
