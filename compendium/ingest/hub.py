"""Corpora on the Hugging Face Hub: `hf://owner/name`, pinned to a commit, and read one file at a time."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from importlib.util import find_spec
from itertools import count, islice
from typing import Any

from compendium.errors import CompendiumError, clip, nearest
from compendium.ingest.sources import SourceFile, is_data, opened, split_in
from compendium.store.location import Location, PathLike, hub_endpoint

_URL = re.compile(r"hf://(?:datasets/)?([\w.-]+/[\w.-]+)(?:@(refs/\w+/\w+|[^/]+))?(?:/(.*))?")
_NOT_ROWS = re.compile(r"(?:^|/)(?:dataset_infos?|dataset_dict|state|croissant)\.json$")
_SPOOLED_ROWS = 10_000


def is_on_hub(source: PathLike) -> bool:
    return os.fspath(source).startswith("hf://")


@contextmanager
def reaching(repo: str) -> Iterator[None]:
    if find_spec("huggingface_hub") is None:
        raise CompendiumError(f"hf://{repo} needs the Hub's client. Install Compendium with its `hub` extra.")
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        way_out = "Accept its terms on its page, and put a token in HF_TOKEN"
        raise CompendiumError(f"hf://{repo} is gated. {way_out}.") from None
    except errors.RevisionNotFoundError:
        raise CompendiumError(f"hf://{repo} has no such revision. Give a branch, a tag or a commit.") from None
    except errors.RepositoryNotFoundError:
        raise CompendiumError(f"hf://{repo} does not exist, or is private. Check its name, and HF_TOKEN.") from None
    except CompendiumError:
        raise
    except Exception as error:  # The client and `datasets` raise their HTTP library's errors, and many more.
        raise CompendiumError(f"hf://{repo} cannot be read ({clip(error, 160)}). Check the network.") from None


def _one_of(what: str, given: str | None, names: list[str], repo: str) -> None:
    if given not in names:
        hint = nearest(given, names) if given else ""
        problem = f"has no {what} {given!r}" if given else f"has several {what}s"
        raise CompendiumError(f"hf://{repo} {problem}. Give --{what}, one of: {', '.join(names[:30])}.{hint}")


def _patterns(config: dict[str, Any]) -> list[tuple[str | None, str]]:
    """Each split that a card's config declares, with each pattern of its files."""
    given = config.get("data_files") or [{"split": None, "path": f"{config.get('data_dir', '')}/*".lstrip("/")}]
    given = [{"split": split, "path": path} for split, path in given.items()] if isinstance(given, dict) else given
    listed = [given] if isinstance(given, str) else given
    entries = (one if isinstance(one, dict) else {"split": "train", "path": one} for one in listed)
    return [(e["split"], p) for e in entries for p in ([e["path"]] if isinstance(e["path"], str) else e["path"])]


def _fits(name: str, pattern: str) -> bool:
    return any(fnmatchcase(name, one.removeprefix("./")) for one in (pattern, pattern.replace("**/", "")))


@dataclass(frozen=True)
class Corpus:
    repo: str
    commit: str
    config: str | None
    license: str | None
    splits: dict[str, str]
    """The split of each file that was asked for."""
    is_whole: bool
    """False if the URL names only some of its files."""

    @classmethod
    def find(cls, url: str, config: str | None, split: str | None, revision: str | None) -> "Corpus":
        if not (parts := _URL.fullmatch(url)):
            raise CompendiumError(f"{url} names no dataset. Write hf://OWNER/NAME.")
        with reaching(repo := parts[1]):
            from huggingface_hub import HfApi

            info = HfApi(hub_endpoint()).dataset_info(repo, revision=revision or parts[2])
            card: Any = info.card_data or {}
            configs = {one["config_name"]: one for one in card.get("configs") or ()}
            if configs and not (parts[3] and not config):
                defaults = [name for name, one in configs.items() if one.get("default") or name == "default"]
                config = config or next(iter(defaults if len(configs) > 1 else configs), None)
            if config or (configs and not parts[3]):
                _one_of("config", config, list(configs) or ["default"], repo)
            patterns = _patterns(configs.get(config, {}))
        names = sorted(file.rfilename for file in info.siblings or () if not _NOT_ROWS.search(file.rfilename))
        inside = [n for n in names if not parts[3] or _fits(n, parts[3]) or n.startswith(f"{parts[3].rstrip('/')}/")]
        splits = {n: s or split_in(n) or "train" for n in inside for s, pattern in patterns if _fits(n, pattern)}
        splits = {name: of for name, of in splits.items() if not re.search(r"(?:^|/)\.|\.md$|^LICENSE", name)}
        if not splits:
            raise CompendiumError(f"{url} holds no data file. Check its name, config and revision.")
        if split:
            _one_of("split", split, sorted(set(splits.values())), repo)
        license = card.get("license")
        license = " AND ".join(license) if isinstance(license, list) else license
        wanted = {name: of for name, of in splits.items() if split in (None, of)}
        return cls(repo, str(info.sha), config, license, wanted, not parts[3])

    def origin(self, split: str | None) -> dict[str, Any]:
        return {"revision": self.commit, "config": self.config, "split": split}

    def files(self, wanted: str | None) -> Iterator[SourceFile]:
        plain = [name for name in self.splits if is_data(name, wanted)]
        if not plain:
            yield from (file for split in dict.fromkeys(self.splits.values()) for file in self._streamed(split))
        for name in [name for name in plain if wanted and re.search(wanted, name)] or plain:
            with reaching(self.repo), tempfile.TemporaryDirectory(prefix="compendium-") as folder:
                from huggingface_hub import HfFileSystem, hf_hub_download

                where: dict[str, Any] = {"repo_type": "dataset", "revision": self.commit, "endpoint": hub_endpoint()}
                path, label = hf_hub_download(self.repo, name, local_dir=folder, **where), f"hf://{self.repo}/{name}"
                place = Location(
                    f"datasets/{self.repo}@{self.commit}/{name}", label, HfFileSystem(endpoint=hub_endpoint())
                )
                for file in opened(name, Location(str(path), label), wanted):
                    yield replace(file, place=file.place and place, origin=self.origin(self.splits[name]))

    def _streamed(self, split: str) -> Iterator[SourceFile]:
        """What is not plain files, such as Arrow or text, is read by `datasets`."""
        with reaching(self.repo), tempfile.TemporaryDirectory(prefix="compendium-") as folder:
            import datasets

            rows = iter(
                datasets.load_dataset(self.repo, self.config, split=split, revision=self.commit, streaming=True)
            )
            for part in count():
                if not (lines := [json.dumps(row, default=str) for row in islice(rows, _SPOOLED_ROWS)]):
                    return
                with open(path := os.path.join(folder, "rows"), "w") as spool:
                    spool.write("\n".join(lines))
                yield SourceFile(f"{split}-{part}.jsonl", f"hf://{self.repo}", path, origin=self.origin(split))
