"""The dataset card: a header for the Hub and `datasets`, and a page for people."""

import re
import shlex
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from compendium.publishing.publish.layout import Layout
from compendium.store.manifest import Manifest

CARD = "README.md"
_OPEN = {"mit", "apache-2.0", "bsd", "bsd-2-clause", "bsd-3-clause", "isc", "cc0-1.0", "unlicense", "odc-by", "pddl"}
_OPEN |= {"cc-by-2.0", "cc-by-2.5", "cc-by-3.0", "cc-by-4.0", "cdla-permissive-1.0", "cdla-permissive-2.0"}
_TERMS = {
    r"cc-by-nc(?:-sa|-nd)?-[34]\.0": "forbids commercial use",
    r"cc-by-nd-4\.0": "forbids changed copies",
    r"cc-by-sa-[34]\.0|a?gpl-3\.0|gpl-2\.0|lgpl-(?:2\.1|3\.0)|odbl|mpl-2\.0|cdla-sharing-1\.0": (
        "asks that what is made from it has the same licence"
    ),
}
"""With `_OPEN`, the ids that the Hub knows and that we can say something of."""
_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B")
_MOST_LISTED = 30


def _parts(license: str | None) -> list[str]:
    return [part.strip().lower() for part in (license or "unknown").split(" AND ")]


def _terms(license: str) -> str | None:
    return next((terms for pattern, terms in _TERMS.items() if re.fullmatch(pattern, license)), None)


def warnings_of(layout: Layout) -> list[str]:
    found = []
    for name, _, license in layout.contents.sources:
        for part in (part for part in _parts(license) if part not in _OPEN):
            terms = f"has the licence {part}, which {_terms(part) or 'may limit its use'}"
            found.append(
                f"{name} {'has no stated licence, so it may not be free to use' if part == 'unknown' else terms}."
            )
    if count := layout.contents.counts["unlowered"]:
        found.append(f"{count:,} of its tasks fit none of its encodings, and so have no lowering.")
    return list(dict.fromkeys(found))


def _as_text(value: object) -> str:
    """Markdown and HTML would act on these."""
    return re.sub(r"[\\`*_\[\]<>|#&!~$]", r"\\\g<0>", " ".join(str(value).split()))


def _header(layout: Layout, manifest: Manifest) -> dict[str, Any]:
    given = {part for _, _, license in layout.contents.sources for part in _parts(license)}
    licenses = sorted({one if one in _OPEN or one == "unknown" or _terms(one) else "other" for one in given})
    configs = [
        {"config_name": table, "data_files": [{"split": split, "path": paths} for split, paths in splits.items()]}
        | ({"default": True} if table == "specs" else {})
        for table in ("specs", "lowerings", "rejections")
        # `datasets` cannot load a table with no rows.
        if (splits := layout.tables[table]) and manifest.get(table, 1)
    ]
    return {
        "pretty_name": manifest["name"],
        "license": licenses if licenses[1:] else licenses[0],
        "tags": ["compendium", *["harbor"] * ("harbor" in layout.tables)],
        "size_categories": [_SIZES[min(max(0, len(str(manifest["specs"])) - 3), len(_SIZES) - 1)]],
        "configs": configs,
    }


def card(layout: Layout, manifest: Manifest, url: str | None, description: str) -> str:
    """A folder's path is left out, so that its bytes are the same wherever it is."""
    templates = Environment(
        loader=PackageLoader("compendium.publishing", "publish"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"text": _as_text, "number": "{:,}".format, "shell": shlex.quote}
    sources: dict[tuple[str, str | None], dict[str, Any]] = {}
    for (name, revision, license), count in layout.contents.sources.items():
        listed = sources.setdefault((name, license), {"name": name, "license": license, "revisions": [], "tasks": 0})
        listed["revisions"].append(revision)
        listed["tasks"] += count
    counts = layout.contents.coverage.summary()["coverage"]["counts"]
    commonest = {name: sorted(found.items(), key=lambda pair: -pair[1]) for name, found in counts.items()}
    return templates.get_template("card.md.j2").render(
        header=yaml.safe_dump(_header(layout, manifest), sort_keys=False, allow_unicode=True),
        manifest=manifest,
        layout=layout,
        description=description,
        url=url or "PATH",
        repo=(url or "PATH").removeprefix("hf://").removeprefix("datasets/"),
        sources=list(sources.values()),
        warnings=warnings_of(layout),
        coverage=commonest,
        most=_MOST_LISTED,
    )
