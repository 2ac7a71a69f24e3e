"""Follows a printed tree by hand, on raw cells. It knows the text, and nothing of ant-nas."""

import json
import math
import re

import numpy as np
import pandas as pd

TEXT = r'"(?:[^"\\]|\\.)*"|[^"]+?'


def unquoted(text):
    return json.loads(text) if text.startswith('"') else text


def number(text):
    if isinstance(text, pd.Timestamp) or re.match(r"\d{4}-\d\d-\d\d", str(text)):
        return pd.Timestamp(text).timestamp() / 86_400
    if re.fullmatch(r"\d+:\d\d:\d\d", str(text)):
        return pd.Timedelta(text).total_seconds()
    text = str(text).replace("−", "-").replace(",", "").removesuffix(" kg")
    return float(text[:-1] + "e-2") if text.endswith("%") else float(text)


def numbers(text):
    return np.array([number(each) for each in text.strip("()").split("; ")])


class Reader:
    def __init__(self, text):
        self.subject, *lines = text.split("\n")
        self.body = [re.sub(r"  # leaf [LR]+, .*$", "", line) for line in lines if line.startswith(" ")]
        self.notes = " ".join(line for line in lines if not line.startswith(" "))
        fills = re.search(r"A missing cell counts as: (.*?)\.( Dates| Times|$)", self.notes)
        self.fills = fills[1].split("; ") if fills else []

    def outputs(self, row):
        """Return the sums of the row's leaf, and how many conditions and terms were read for them."""
        lines, n_read = self.body, 0
        while question := re.fullmatch(r"( +)(?:else )?if (.*):", lines[0]):
            n_read += 1
            other = next(n for n, line in enumerate(lines) if n and line.startswith(question[1] + "else"))
            if self.holds(question[2], row):
                lines = lines[1:other]
            else:
                lines = lines[other + lines[other].endswith("else:") :]
        total = numbers(lines[0].strip())
        for line in lines[1:]:
            sign, size, kind, rest = re.fullmatch(r" +([+−]) (\(.*?\)|\S+) (×|if) (.*)", line).groups()
            value = self.holds(rest, row) if kind == "if" else self.factor(rest, row)
            total = total + (1 if sign == "+" else -1) * numbers(size) * value
        if bounds := re.search(r"kept between (.*?) and (.*?)\.( |$)", self.notes):
            total = total.clip(numbers(bounds[1]), numbers(bounds[2]))
        return total, n_read + len(lines) - 1

    def answer(self, row):
        total, _ = self.outputs(row)
        if self.subject.startswith("log-odds"):
            return np.array([1 / (1 + math.exp(total[0])), 1 / (1 + math.exp(-total[0]))])
        return np.exp(total) / np.exp(total).sum() if self.subject.startswith("scores") else total

    def cell(self, name, row):
        if pd.notna(row[unquoted(name)]):
            return row[unquoted(name)]
        return next((fill[len(name) + 1 :] for fill in self.fills if fill.startswith(name + " ")), None)

    def holds(self, condition, row):
        name, relation, rest = re.fullmatch(f"({TEXT}) (≤|>|is not|is) (.*)", condition).groups()
        if relation in "≤>":
            return (number(self.cell(name, row)) > number(rest)) == (relation == ">")
        listed = re.findall(f"({TEXT})(?:, | or |$)", rest)
        is_missing = "missing" in listed and pd.isna(row[unquoted(name)])
        named = [unquoted(each) for each in listed if each != "missing"]
        return (is_missing or str(self.cell(name, row)) in named) == (relation == "is")

    def factor(self, text, row):
        if hinge := re.fullmatch(r"max\(0, (.*)\)", text):
            return max(0, self.factor(hinge[1], row))
        text = text[1:-1] if text.startswith("(") else text

        def operand(text):
            is_name = unquoted(text) in row
            return number(self.cell(text, row) if is_name else text)

        if parts := re.fullmatch(f"({TEXT}) ([+−]) ({TEXT})", text):
            return operand(parts[1]) + (1 if parts[2] == "+" else -1) * operand(parts[3])
        return operand(text)
