"""Runs the code blocks of a documentation page.

- A block introduced by a line that ends in "as `NAME`:" is saved under that name.
- Each line of an `sh` block is run by bash, and must exit 0 unless it ends in `# exits N`.
- A `python` block is run as a script.
- A `text` block straight after either is its output: each line must have been printed, and `...` stands
  for anything.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
_BLOCK_PATTERN = re.compile(
    r"(?P<prose>.*?)^```(?P<language>\w*)\n(?P<text>.*?)^```$", re.DOTALL | re.MULTILINE
)


@dataclass(frozen=True)
class CodeBlock:
    heading: str
    prose: str  # since the previous block
    language: str
    text: str

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines() if self.language == "sh" else []
        return [line.strip() for line in lines if line.strip() and not line.lstrip().startswith("#")]


def read_code_blocks(page):
    """`page` is a path from the project's root."""
    heading = ""
    for match in _BLOCK_PATTERN.finditer((ROOT / page).read_text(encoding="utf-8")):
        heading = [heading, *re.findall(r"^#+ (.*)", match["prose"], re.MULTILINE)][-1]
        yield CodeBlock(heading, match["prose"].strip(), match["language"], match["text"])


def run_page(page, directory, *, headings=None, skip=(), swap=None):
    """Returns what each command or script printed, by its text on the page.

    `headings` picks sections, `skip` lists prefixes of commands to skip, and `swap` replaces
    text, for example to shorten a run. An entry of any of them that matches nothing is an error.
    """
    swap, skip = swap or {}, tuple(skip)
    blocks = [block for block in read_code_blocks(page) if headings is None or block.heading in headings]
    commands = [command for block in blocks for command in block.commands]
    unmatched = [name for name in headings or () if not any(block.heading == name for block in blocks)]
    unmatched += [start for start in skip if not any(command.startswith(start) for command in commands)]
    unmatched += [old for old in swap if not any(old in block.text for block in blocks)]
    assert not unmatched, f"{page} no longer has {unmatched}"

    def apply_replacements(text):
        for old, new in swap.items():
            text = text.replace(old, new)
        return text

    outputs, latest_outputs = {}, {}
    for block in blocks:
        if name := re.search(r"as `([^`]+)`:$", block.prose):
            (directory / name[1]).write_text(apply_replacements(block.text), encoding="utf-8")
            latest_outputs = {}
        elif block.language == "python":
            latest_outputs = {
                block.text: _run_code([sys.executable, "-c"], apply_replacements(block.text), directory)
            }
        elif block.language == "text" and latest_outputs and not block.prose:
            _assert_printed(block.text, "".join(latest_outputs.values()))
        else:
            selected = (command for command in block.commands if not command.startswith(skip))
            latest_outputs = {
                command: _run_code(["bash", "-c"], apply_replacements(command), directory)
                for command in selected
            }
        outputs |= latest_outputs
    return outputs


def _run_code(interpreter, code, directory):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        [*interpreter, code],
        cwd=directory,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    expected = re.search(r"# exits (\d+)$", code)
    assert result.returncode == (int(expected[1]) if expected else 0), f"{code}\n{result.stdout}"
    return result.stdout


def _assert_printed(expected_text, output):
    for line in expected_text.splitlines():
        pattern = ".*".join(map(re.escape, line.strip().split("...")))
        assert re.search(pattern, output), f"the page shows {line!r}, but the output was:\n{output}"
