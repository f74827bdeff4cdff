"""Fuzzes one target with atheris: python -m tests.fuzz TARGET SECONDS. Add what it finds to found.json, in base64."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["compendium"]):
    from tests.fuzz.targets import TARGETS, seeds

    for seed in seeds(sys.argv[1]):  # Loads what is imported on use.
        TARGETS[sys.argv[1]](seed)

corpus = tempfile.mkdtemp(prefix="fuzz-")
for number, seed in enumerate(seeds(sys.argv[1])):
    Path(corpus, str(number)).write_bytes(seed)
flags = [f"-max_total_time={sys.argv[2]}", "-timeout=10", "-seed=1", f"-artifact_prefix={corpus}-"]
atheris.Setup([sys.argv[0], corpus, *flags], TARGETS[sys.argv[1]])
atheris.Fuzz()
