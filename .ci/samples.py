"""Runs the Python samples of each Markdown page given, in order and in one namespace a page."""

import re
import sys
from pathlib import Path

SAMPLE = re.compile(r"(?<!<!-- needs a GPU -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)

for page in map(Path, sys.argv[1:]):
    text, names = page.read_text("utf-8"), {"__name__": "sample"}
    for sample in SAMPLE.finditer(text):
        print(f"{page.name}, line {(line := text.count(chr(10), 0, sample.start(1))) + 1}", flush=True)
        exec(compile("\n" * line + sample[1], page, "exec"), names)
