import pytest

from framewire import InvalidRequest
from framewire.batch.lists import read_list


@pytest.fixture
def read(tmp_path):
    def read(name, text, column=None, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return list(read_list(tmp_path / name, column))

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "# clips\na.mp4\n\n  sub/é b.mp4  \n"),
        ("l.jsonl", '"a.mp4"\r\n\r\n{"Video_Path": "sub/é b.mp4", "fps": 29.97}'),
        ("l.json", '[\n "a.mp4",\n {"path": "sub/é b.mp4"}\n]'),
        ("l.csv", 'a.mp4\n"sub/é b.mp4"\n'),
        ("l.csv", '\ufefflabel,Path\r\n"cat, grey",a.mp4\r\n,\r\n"two\nlines", sub/é b.mp4\r\n'),
        ("l.csv", "sep=;\nMy clips;;\n\nn;Video Path;\n1,5;a.mp4;\nn;Video Path;\n2;sub/é b.mp4;\n"),
        ("l.tsv", "url\tpath\r\ta.mp4\r\tsub/é b.mp4\r"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_spelling_of_a_list_gives_the_same_sources(read, tmp_path, name, text, encoding):
    entries = read(name, text, encoding=encoding)
    assert [entry.source for entry in entries] == [f"{tmp_path}/a.mp4", f"{tmp_path}/sub/é b.mp4"]
    assert [next(entry.output_names()) for entry in entries] == ["a.npz", "sub/é b.npz"]
    assert not any(entry.span or entry.id for entry in entries)


def test_spans_are_seconds_or_clock_times(read):
    entries = read("l.csv", "path;start;end\na.mp4;1,5;1:02.5\na.mp4;NA;01:00:00\na.mp4;2e1;\n")
    assert [entry.span for entry in entries] == [{"start": 1.5, "end": 62.5}, {"end": 3600}, {"start": 20}]
    assert [next(e.output_names()) for e in entries] == ["a-1.5-62.5.npz", "a-0-3600.npz", "a-20-end.npz"]


def test_a_path_that_is_not_beside_the_list_is_looked_for_from_the_current_folder(
    read, tmp_path, monkeypatch
):
    (tmp_path / "here" / "sub").mkdir(parents=True)
    (tmp_path / "here" / "sub" / "a.mp4").touch()
    monkeypatch.chdir(tmp_path / "here")
    assert read("l.txt", "sub\\a.mp4")[0].source == f"{tmp_path}/here/sub/a.mp4"


def test_names_stay_inside_the_output_folder_and_labels_hold_no_secret(read):
    lines = [
        '{"id": "../../x", "url": "a.mp4"}',
        f'{{"id": "{"é" * 300}", "url": "a.mp4"}}',
        '"https://me:secret@media.example/a/..%2F..%2Fb.mp4?token=secret"',
        '"../../c.mp4"',
    ]
    entries = read("l.jsonl", "\n".join(lines))
    assert [next(e.output_names()) for e in entries] == ["_._.._x.npz", "é" * 100 + ".npz", "b.npz", "c.npz"]
    assert entries[2].label == "https://media.example/a/..%2F..%2Fb.mp4"


def test_a_column_can_be_named(read):
    assert read("l.csv", "source,Clip URI\nyoutube,s3://b/a.mp4\n", "clip uri")[0].source == "s3://b/a.mp4"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("l.csv", "clip,label\na.mp4,cat\n", "line 1: No column.*'clip', 'label'.*--column"),
        ("l.csv", "source,path\nyoutube,a.mp4\n", "line 2: Either of source and path"),
        ("l.csv", "path,label\na.mp4,cat\n,dog\n", "line 3: path must be"),
        ("l.csv", "path\na,b.mp4\n", "line 2: It has 2 values"),
        ("l.csv", 'path,label\na.mp4,"cat\nb.mp4,dog\n', "quote that is not closed"),
        ("l.csv", "path,path\na.mp4,b.mp4\n", "Two columns"),
        ("l.csv", 'path,start\na.mp4,"1,500"\n', "line 2: start must be seconds"),
        ("l.csv", "path,start,end\na.mp4,5,2\n", "line 2: end .* must come after"),
        ("l.jsonl", '"a.mp4"\n{"path": "b.mp4"\n', "line 2: It is not JSON"),
        ("l.jsonl", '{"path": 7}', "line 1: path must be"),
        ("l.jsonl", '["a.mp4", "cat"]\n["b.mp4", "dog"]', "It is not JSON"),
    ],
)
def test_a_doubtful_list_is_refused_with_its_line(read, name, text, words):
    with pytest.raises(InvalidRequest, match=words):
        read(name, text)


def test_an_unknown_encoding_is_not_guessed(read):
    with pytest.raises(InvalidRequest, match="Save it as UTF-8"):
        read("l.csv", "path\né.mp4\n", encoding="cp1252")
