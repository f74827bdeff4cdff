"""The example suite: `artifacts/sources/NAME/FILE`, where NAME is an importer or one of `artifacts/recipes/`."""

import compendium
from compendium.compiler.targets import TRAINERS
from tests.support.needs import ROOT

SOURCES = ROOT / "artifacts" / "sources"
EXAMPLES = sorted(f"{path.parent.name}/{path.name}" for path in SOURCES.glob("*/*.*"))
RECIPES = ROOT / "artifacts" / "recipes"


def import_example(example, output):
    importer, source = example.partition("/")[0], SOURCES / example
    options = {}
    if importer == "table":  # Its files are named for their answer kind.
        options = {"prompt": "question", "answer": "answer", "kind": source.stem}
        options |= {"choices": "choices"} if source.stem == "choice" else {}
    recipe = RECIPES / f"{importer}.yaml"
    return compendium.import_corpus(recipe if recipe.exists() else importer, source, output, **options)


def exported(dataset, output, target, encoding="all"):
    """None if the target can carry none of it."""
    try:
        compendium.lower(dataset, output, target=target, encoding=encoding, episodes=target in ("verl", "skyrl"))
    except compendium.CompendiumError as error:
        if target in TRAINERS and "can be lowered" in str(error):
            return None
        raise
    return output


CURATED = ("mixed", "composed")


def curated(name, output):
    parts = [
        import_example(f"table/{kind}.csv", f"{output}-{kind}")["dataset"] for kind in ("number", "choice", "text")
    ]
    compendium.mix(*parts, output=output if name == "mixed" else f"{output}-mixed", size=6, seed=3)
    if name == "composed":
        compendium.compose(f"{output}-mixed", output)
