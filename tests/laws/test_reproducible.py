"""The same inputs give the same bytes, in another process and folder."""

import os
import subprocess
import sys

from compendium.compiler.targets import TARGETS
from tests.support.examples import EXAMPLES
from tests.support.files import tree
from tests.support.needs import ROOT

BUILD = """
import sys, compendium
from compendium.compiler.targets import TARGETS
from tests.support.examples import EXAMPLES, curated, exported, import_example

for example in EXAMPLES:
    import_example(example, f"{sys.argv[1]}/{example}/dataset")
    for target in TARGETS.bundled:
        folder = f"{sys.argv[1]}/{example}"
        exported(f"{folder}/dataset", f"{folder}/{target}", target)
curated("composed", folder := f"{sys.argv[1]}/composed")
compendium.lower(folder, f"{folder}-varied", target="harbor", vary=1, epoch=2)
compendium.audit(folder, f"{folder}-audit")
"""


def test_datasets_and_exports(tmp_path):
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-c", BUILD, tmp_path / seed], cwd=ROOT, env=environment, check=True)
    first = tree(tmp_path / "1")
    for target in TARGETS.bundled:  # A trainer's carries only some of the examples.
        assert sum(path.endswith(f"/{target}/manifest.json") for path in first) > len(EXAMPLES) / 2
    assert first == tree(tmp_path / "2")
