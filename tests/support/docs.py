"""The pages of the manual, and the code in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in sorted((ROOT / "docs").glob("*.md"))}
PAGES |= {"README.md": ROOT / "README.md", "docs/README.md": ROOT / "docs/README.md"}
ARDUINO = """
#include <stdio.h>
enum { A0, A1 };
int analogRead(int pin) { return 1023 * pin; }
void delay(int) {}
unsigned long micros() { return 0; }
struct {
  operator bool() { return true; }
  void begin(int) {}
  void print(unsigned long number) { printf("%lu", number); }
  void println(const char *text) { puts(text); }
  void println(float number) { printf("%f\\n", number); }
} Serial;
"""
"""A stand-in for the Arduino core."""


def snippets(page, language):
    """A comment on the line before a block says why it is not run."""
    return re.findall(
        rf"(?<!-->\n)^```{language}\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE
    )


def commands(page):
    """The arguments of each call of ant-nas in the page's shell blocks."""
    text = "".join(snippets(page, "sh")).replace("\\\n", "")
    text = re.sub(r"^(python -m ant_nas\.|scripts/)search", "ant-nas search", text, flags=re.MULTILINE)
    return [
        shlex.split(line, comments=True) for line in re.findall(r"^ant-nas ([^>\n]+)", text, re.MULTILINE)
    ]
