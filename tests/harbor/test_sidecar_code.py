"""The sidecar's zip holds every module that the sidecar imports."""

import subprocess
import sys

from compendium.compiler.targets.harbor.task import _WHOLE_PACKAGE
from compendium.grading.bundle import grader_zip

PROGRAM = """
import importlib, pkgutil, sys
sys.path.insert(0, sys.argv[1])
from compendium.environments import sidecar, tools
for module in pkgutil.iter_modules(tools.__path__):
    importlib.import_module(f"{tools.__name__}.{module.name}")
print(sidecar.__file__)
"""


def test_the_sidecar_and_its_tools_import_from_the_zip_alone(tmp_path):
    (archive := tmp_path / "tools.zip").write_bytes(grader_zip(*_WHOLE_PACKAGE))
    done = subprocess.run([sys.executable, "-I", "-c", PROGRAM, archive], stdout=subprocess.PIPE, text=True, check=True)
    assert done.stdout.startswith(str(archive))
