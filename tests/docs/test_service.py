from tests.docs.pages import run_page


def test_training_evaluating_and_resuming_work_as_the_page_says(tmp_path):
    replacements = {
        "train two-room": "train two-room --ticks 64",
        "--video runs/first/win.mp4": "--episodes 1",
        "--ticks 100000": "--ticks 128",
    }
    headings = ["Train and evaluate", "From Python", "Resume"]
    outputs = run_page("docs/service.md", tmp_path, headings=headings, swap=replacements)
    assert "Not solved in 128 ticks" in outputs["cairn resume runs/first --ticks 100000"]
