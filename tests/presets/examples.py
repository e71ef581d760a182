"""The examples of docs/guides/models.md, as they stand in the page."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "guides" / "models.md"


def examples(language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)


def example(text, language="python"):
    """The one example that holds `text`."""
    (found,) = [code for code in examples(language) if text in code]
    return found


def run_example(text):
    """Run that example in the working directory, and give its variables."""
    variables = {"__name__": "__main__"}
    exec(compile(example(text), str(PAGE), "exec"), variables)
    return variables
