"""Takes TaskTrove's delivery words out of a prompt."""

import re

from compendium.ingest.rejected import Rejected

_DELIVERY = re.compile(
    r"(?s)\AYou are answering a multiple-choice question\..*?\n---\n\n"
    r"|Answer the following multiple choice question\. The last line of your response should be in the following "
    r"format: .*?(?:\n\n|\Z)"
    r"|\n## Submitting (?:your answer \(IMPORTANT\)|the answer)\n.*"
    r"|To write the response from a shell.*?An empty or missing file scores 0\."
    r"|After you have completed your analysis[^\n]*?'response\.txt'[^\n.]*\.?"
    r"|Write your (?:concise )?final (?:answer|JSON) to `/app/(?:answer|response)\.txt`\."
    r"|Provide your answer in the file answer\.txt\.?"
    r"|Please place your final answer in a file named `/app/solution\.txt`\."
)
_REWORDED = {
    r"write your final answer (?:at|to) the path `/app/answer\.txt`": "give your final answer",
    r"write your full answer to the file `/app/response\.txt` inside the sandbox": "give your full answer",
    r"\b(?:the|your) answer file\b": "your answer",
}
_LEFT = re.compile(r"(?i)\b(?:answer|response|solution)\.txt|\bverifier\b")


def cleaned(prompt: str) -> str:
    prompt = _DELIVERY.sub("", prompt)
    for pattern, words in _REWORDED.items():
        prompt = re.sub(pattern, words, prompt)
    if found := _LEFT.search(prompt):
        raise Rejected("malformed_row", f"its prompt has delivery words in a form that is not known: {found[0]!r}")
    return prompt.strip()
