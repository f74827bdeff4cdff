"""No answer travels: the state that the agent leaves is the submission."""

from __future__ import annotations

from compendium.grading.reply import Decoded, NoAnswer, Reply


class FinalState:
    kinds = frozenset({"state"})

    def encode(self, answer: str, kind: str) -> Reply:
        return Reply(state=answer)

    def decode(self, reply: Reply, kind: str) -> Decoded | NoAnswer:
        return NoAnswer("no_state") if reply.state is None else Decoded(reply.state)


FINAL_STATE = FinalState()
