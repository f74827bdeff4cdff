"""How the code that reads a row says that it cannot become a task."""

from compendium.spec.task import Reason


class Rejected(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason: Reason = reason
        self.detail = detail
