"""The real Whisper, on a synthetic voice and on a real one."""

import difflib
import re

import pytest

import framewire as fw
from framewire.decode.reader import default_reader
from framewire.understand.words import whisper
from framewire.understand.words.finding import WordFinder
from framewire.understand.words.options import WordOptions
from tests.support.clips import numbered_clip
from tests.support.needs import media, need_module
from tests.support.speech import WHISPER, need_whisper, spoken
from tests.support.subtitles import in_languages, subtitled

PHRASES = {12: "The key is under the red flower.", 47: "Tomorrow we meet in the library."}


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """Beside other tests, threads that wait for each other are slower than one."""
    torch = need_module("torch")
    threads = torch.get_num_threads()
    need_whisper()
    assert torch.get_num_threads() == threads
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    return spoken(numbered_clip(folder / "plain.mp4", 80, fps=1), folder / "talk.mp4", PHRASES)


def heard(source, start=None, end=None, limits=None, **options):
    options = WordOptions(transcribe=True, transcriber=WHISPER, **options)
    finder = WordFinder(
        reader=default_reader(),
        source=source,
        info=getattr(source, "info", None) or fw.probe(source),
        options=options,
        reading={"limits": limits},
    )
    return finder.find(start, end)


def words_of(text):
    return re.findall(r"\w+", text.lower())


def check(cues, phrases):
    assert [words_of(cue.text) for cue in cues] == list(map(words_of, phrases.values()))
    for cue, at in zip(cues, phrases, strict=True):
        assert (cue.start, cue.end) == (pytest.approx(at, abs=0.4), pytest.approx(at + 2.5, abs=1))


def test_phrases_keep_their_times_after_a_pause_and_across_reads(talk, monkeypatch):
    # The second phrase lies in the last half minute of the first read, and so goes to the next.
    monkeypatch.setattr(whisper, "_WINDOW_SECONDS", 65.0)
    check(heard(talk).cues, PHRASES)


def test_a_clips_own_audio_is_heard_on_the_videos_clock(talk):
    clip = fw.load_video(talk, start=40, end=60, num_frames=1, audio=True, sample_rate=44_100, channels=2)
    check(heard(clip, 40, 60, language="eng").cues, {47: PHRASES[47]})


def test_speech_stands_in_for_subtitles_of_another_language(talk, tmp_path):
    words = heard(in_languages(talk, tmp_path / "talk.mp4", deu=[(1, 2, "Hallo")]), 10, 20, language="en-GB")
    check(words.cues, {12: PHRASES[12]})
    assert "subtitles were not used" in words.notes[0]


def test_speech_stands_in_for_a_forced_track_and_another_language_is_noted(talk, tmp_path):
    flags = ["-disposition:s", "forced"]
    words = heard(subtitled(talk, tmp_path / "talk.mkv", [(11, 12, "A sign")], flags=flags), 10, 20)
    check(words.cues, {12: PHRASES[12]})
    assert "sounds like 'en', but was transcribed as 'de'" in heard(talk, 10, 20, language="de").notes[0]


def test_a_transcript_that_seems_to_loop_is_heard_again_in_halves_and_noted(tmp_path, monkeypatch):
    monkeypatch.setattr(whisper, "_LOOPING_RATIO", 0.1)
    phrases = {1: PHRASES[12], 5: PHRASES[47]}
    words = heard(spoken(numbered_clip(tmp_path / "a.mp4", 9, fps=1), tmp_path / "b.mp4", phrases))
    check(words.cues, phrases)
    assert ["repeats itself" in note for note in words.notes] == [True, True]


def test_a_real_narrator_is_heard_as_the_subtitles_have_it():
    video = media("nasa_13013.mp4")
    said = " ".join(cue.text for cue in heard(video, subtitles=False).cues)
    written = " ".join(cue.text for cue in fw.load_subtitles(video, end=12))
    assert difflib.SequenceMatcher(None, words_of(said), words_of(written)).ratio() > 0.85


@pytest.mark.parametrize("name", ["hdr10-av1.mp4", "firefox55nightly.webm", "hevc.ts"])
def test_no_words_are_made_up_for_music_or_noise(name):
    words = heard(media(name))
    assert (words.cues, words.notes[-1]) == ([], "No speech was heard, so the model got no words.")


def test_the_deadline_and_a_wrong_language_end_it(talk):
    with pytest.raises(fw.DeadlineExceeded):
        heard(talk, subtitles=False, limits=fw.Limits(deadline_seconds=0.2))
    with pytest.raises(fw.InvalidRequest, match="does not know the language 'tlh'"):
        heard(talk, language="tlh")


def test_a_model_that_is_not_whisper_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(fw.ModelError, match="It is a bert model"):
        whisper.Transcriber(str(tmp_path))
