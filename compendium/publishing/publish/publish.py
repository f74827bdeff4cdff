"""`compendium publish`: a dataset becomes a folder, a bucket's prefix or a Hub repository that anyone can load."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from compendium.compiler.examples import Example, question_of
from compendium.compiler.lowering import Compiler
from compendium.compiler.targets.harbor.containers import DEFAULT_IMAGE
from compendium.errors import CompendiumError
from compendium.grading.encodings.source import SOURCE
from compendium.progress import progress_bar
from compendium.publishing.publish.card import CARD, card, warnings_of
from compendium.publishing.publish.destinations import Destination, Folder, manifest_hash
from compendium.publishing.publish.hub import Hub
from compendium.publishing.publish.layout import Layout
from compendium.publishing.publish.portable import check_image
from compendium.store.dataset import ORIGIN, SHARD_HASHES, Dataset, open_splits
from compendium.store.location import Location, PathLike, without_secrets
from compendium.store.manifest import MANIFEST, Manifest, new_manifest, write_manifest
from compendium.store.output import check_inputs
from compendium.store.seal import sealed


def _manifest(layout: Layout, splits: dict[str, Dataset], public_only: bool) -> Manifest:
    first = next(iter(splits.values()))
    # The splits of a published dataset are views of one folder, which has one table of rejections.
    reasons = layout.add_rejections({one.folder.path: one for one in splits.values()}.values())
    file_index = layout.finish_files()
    kept = ("name", "audit") if public_only else ORIGIN
    hashes = (known for one in splits.values() for known in one.manifest.get(SHARD_HASHES, ()))
    parts = {
        name: {"specs": one.manifest["specs"], "digest": layout.hashes[name].hexdigest()}
        | {"shards": layout.shards("specs", name)}
        for name, one in splits.items()
    }
    return new_manifest(
        "dataset",
        digest=layout.hash.hexdigest(),
        specs=sum(one.manifest["specs"] for one in splits.values()),
        rejections=sum(reasons.values()),
        rejections_by_reason=reasons,
        **{name: first.manifest[name] for name in kept if name in first.manifest},
        **({"public_only": True} if public_only else {SHARD_HASHES: list(dict.fromkeys(hashes))}),
        **({"splits": parts} if len(splits) > 1 else {}),
        **({"file_index": file_index} if file_index else {}),
        shards={table: layout.shards(table) for table in ("specs", "rejections")},
    )


def _check_no_gold_shown(compiler: Compiler, splits: dict[str, Dataset]) -> None:
    examples: dict[str, list[Example]] = {}
    for _, example in compiler.protocol.examples:
        examples.setdefault(question_of(example.step), []).append(example)
    for spec in (spec for split in splits.values() for spec in split.specs()):
        if any(one.gives_away(step) for step in spec.steps for one in examples.get(question_of(step), ())):
            raise CompendiumError(
                f"An example would show the answer of task {spec.id!r}, which --public-only withholds. Give "
                "--shots-from a dataset of other tasks."
            )


def publish(
    dataset: PathLike,
    destination: PathLike,
    *,
    public_only: bool = False,
    visibility: Literal["private", "public"] = "private",
    encoding: str | Sequence[str] | None = None,
    words: PathLike | None = None,
    vary: int | None = None,
    epoch: int | None = None,
    system: str | None = None,
    shots: int | None = None,
    shots_from: PathLike | None = None,
    shots_seed: int | None = None,
    harbor: bool = True,
    base_image: str | None = None,
    description: str = "",
    dry_run: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Write `dataset` with its lowerings, its Harbor tasks and a card to a folder, an fsspec URL or `hf://OWNER/NAME`.

    `public_only` leaves the private part out, and with it the Harbor tasks. `visibility` says who sees it on the
    Hub. Returns the files, and whether each had to be sent; `dry_run` sends none.
    """
    splits, url = open_splits(dataset), os.fspath(destination)
    first = next(iter(splits.values()))
    public_only = public_only or bool(first.manifest.get("public_only"))
    compiler = Compiler.for_dataset(first, encoding, words, vary=vary, epoch=epoch)
    compiler = compiler.under(system, shots, shots_from, shots_seed)
    if public_only and compiler.protocol.shots:
        _check_no_gold_shown(compiler, splits)
    if public_only and SOURCE in "/".join(compiler.encodings or ()).split("/"):
        raise CompendiumError("The encoding `source` is in the private part. Give --encoding others.")
    if visibility not in ("private", "public"):
        raise CompendiumError(f"--visibility is private or public, not {visibility!r}.")
    if (public := visibility == "public") and not url.startswith("hf://"):
        raise CompendiumError("--visibility is for the Hub. Leave it out. To leave out the golds, give --public-only.")
    image = None if public_only or not harbor else base_image or (first.export or {}).get("base_image") or DEFAULT_IMAGE
    check_image(image or DEFAULT_IMAGE, "The base image")
    place: Destination = (
        Hub(url, public).check(public_only) if url.startswith("hf://") else Folder(Location.of(url), public_only)
    )
    # The Hub's client has checked that destination, and its file system is needed only if an input is there too.
    if first.folder.fs or not url.startswith("hf://"):
        check_inputs(Location.of(url), [*(split.folder for split in splits.values()), words, shots_from])
    with tempfile.TemporaryDirectory(prefix="compendium-") as folder:
        layout = Layout(root := Path(folder), compiler, public_only, image)
        with progress_bar(progress, "specs", sum(one.manifest["specs"] for one in splits.values())) as bar:
            for name, source in splits.items():
                layout.add_split(name, source, bar.update)
        manifest = _manifest(layout, splits, public_only)
        lowered = compiler.settings() | ({"base_image": image} if image else {})
        manifest["published"] = {"lowered": lowered, "files": layout.files}
        manifest["published"]["sha256"] = manifest_hash(manifest)
        write_manifest(Location.of(root), manifest)
        address = without_secrets(url).rstrip("/") if "://" in url.removeprefix("file://") else None
        (root / CARD).write_bytes(sealed(card(layout, manifest, address, description).encode(errors="replace")))
        new = [name for name in layout.files if not place.has(name, root / name)]
        stale = [name for name in place.held() if name not in layout.files]
        place.check_room(layout.files)
        sizes, sent = (
            layout.files | {name: (root / name).stat().st_size for name in (CARD, MANIFEST)},
            {*new, CARD, MANIFEST},
        )
        with progress_bar(progress and not dry_run, "files", len(new)) as bar:
            if not dry_run:
                place.put(root, new, stale, bar.update)
    return {
        "destination": without_secrets(url),
        "dry_run": dry_run,
        **{name: manifest[name] for name in ("specs", "rejections")},
        "lowerings": layout.contents.encodings.total(),
        "harbor_tasks": layout.contents.counts["harbor_tasks"],
        "skipped": dict(layout.contents.skipped),
        "files": [{"path": name, "bytes": size, "sent": name in sent} for name, size in sizes.items()],
        "removed": stale,
        "warnings": warnings_of(layout),
    }
