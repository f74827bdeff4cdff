"""The example suite: `artifacts/sources/IMPORTER/FILE`. The laws run over every file in it."""

import compendium
from tests.support.needs import ROOT

SOURCES = ROOT / "artifacts" / "sources"
EXAMPLES = sorted(f"{path.parent.name}/{path.name}" for path in SOURCES.glob("*/*"))


def import_example(example, output):
    importer, source = example.partition("/")[0], SOURCES / example
    options = {}
    if importer == "table":  # Its files are named for their answer kind.
        options = {"prompt": "question", "answer": "answer", "kind": source.stem}
        options |= {"choices": "choices"} if source.stem == "choice" else {}
    return compendium.import_corpus(importer, source, output, **options)
