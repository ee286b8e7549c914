"""One line of the doctor's output."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class CheckResult:
    verdict: Literal["ok", "note", "FAIL"]
    label: str
    message: str

    def __str__(self) -> str:
        return f"{self.verdict:<5} {self.label:<11} {self.message}"


def make_result(has_passed: bool, label: str, message: str, remedy: str) -> CheckResult:
    return (
        CheckResult("ok", label, message)
        if has_passed
        else CheckResult("FAIL", label, f"{message}. {remedy}")
    )
