"""The Understand tab: grading."""

import csv
import json
from pathlib import Path

import framewire as fw
from framewire.understand.backends.remote import RemoteBackend
from framewire.understand.grading.grades import csv_report
from tests.server.helpers import completion, passing_first_step, shown_numbers
from tests.server.page.actions import MARKUP, beside_player, download, drop, expect, in_player, open_video
from tests.support.server import eventually
from tests.understand.workbooks import workbook


def test_clicking_a_graded_step_jumps_to_its_evidence(page, upstream, slides):
    upstream.replies = [completion(passing_first_step)]
    drop(page, slides)
    page.fill("[name=rubric]", f"1. Show two\n2. {MARKUP}")
    page.click("#grade .start")
    expect(page, "#grade-summary").to_have_text("1 of 2 completed")
    expect(page, "#steps li:last-child").to_contain_text(MARKUP)
    expect(page, "#steps p").to_have_text(["Completed. <i>seen</i>", "Not completed. <i>seen</i>"])
    assert beside_player(page) == 341
    page.get_by_role("button", name="Evidence for step 1").click()
    expect(page, "#shown-caption").to_contain_text("Evidence for step 1")
    eventually(lambda: in_player(page) == beside_player(page) == 682)

    upstream.requests.clear()
    page.route("**/v1/media/frames", lambda route: None)
    page.fill("[name=start]", "1.2")
    page.click("#grade .start")
    expect(page, "#grade-facts").to_contain_text("From 0:01.20 to 0:02.00")
    assert {number for request in upstream.requests for number in shown_numbers(request["body"])} == {682}


def test_a_rubric_may_be_a_workbook_and_a_weak_model_is_named_as_such(page, upstream, slides, tmp_path):
    yes = {str(number): {"notes": "", "status": "done", "picture": 2} for number in (1, 2, 3)}
    upstream.replies = [completion(lambda body: json.dumps(yes))]
    (tmp_path / "r.xlsx").write_bytes(workbook(Steps=[["Step", "Task"], [1, "Show two"], [2, "Sing"]]))
    open_video(page, slides)
    drop(page, tmp_path / "r.xlsx", "r.xlsx")
    page.click("#grade .start")
    expect(page, "#grade-summary").to_have_text("No score: 2 could not be told")
    expect(page, "#steps li:last-child").to_contain_text("2. Sing")
    expect(page, "#steps strong").to_have_text(["Cannot tell."] * 2)
    expect(page, "#grade-notes").to_contain_text("needs a larger vision-language model")


def test_grades_outlast_a_refusal_and_the_other_tabs_and_save_as_the_librarys_files(
    page, upstream, slides, tmp_path
):
    upstream.replies, steps = [completion(passing_first_step)], ["Show two", '=HYPERLINK("x"), café']
    (tmp_path / "r.json").write_text(json.dumps(steps))
    open_video(page, slides, "@take 2.mp4")
    page.set_input_files("#grade [name=file]", tmp_path / "r.json")
    page.click("#grade .start")
    expect(page, "#grade-summary").to_have_text("1 of 2 completed")
    page.fill("[name=rubric]", " ")
    page.click("#grade .start")
    expect(page, "#grade .error").to_be_visible()
    for tab in ("api", "generate", "understand"):
        page.click(f"#tab-{tab}")
    drop(page, Path(__file__), "notes.mp4")
    expect(page, "#read-error").to_contain_text("notes.mp4")
    expect(page, "#grade .earlier").to_have_text("This is about @take 2.mp4, which was open before.")
    expect(page, "#steps li:visible").to_have_count(2)
    expect(page, "#steps button").to_be_hidden()

    grades = fw.grade(slides, steps, backend=(backend := RemoteBackend(upstream.url)))
    backend.close()
    assert download(page, "#save-json") == ("@take 2-grades.json", grades.to_json().encode())
    name, table = download(page, "#save-csv")
    assert (name, table) == (
        "@take 2-grades.csv",
        csv_report([("@take 2.mp4", grades)], []).encode("utf-8-sig"),
    )
    row = list(csv.DictReader(table.decode("utf-8-sig").splitlines()))[-1]
    assert (row["video"], row["description"], row["version"]) == ("'@take 2.mp4", f"'{steps[1]}", "1")
    open_video(page, slides)
    expect(page, "#grade .result").to_be_hidden()
