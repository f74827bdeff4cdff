"""Rows by their offsets, from the Hub's Dataset Viewer, which spares a download."""

import os
import time
from collections.abc import Callable
from typing import Any

from compendium.ingest.hub import Corpus

_PAGE, _TRIES = 100, 6


class _Unfit(Exception):
    """The viewer's rows would not be the files' own."""


def _page(base: str, corpus: Corpus, split: str, offset: int, length: int) -> dict[str, Any]:
    from huggingface_hub import get_session
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    query: dict[str, Any] = {"dataset": corpus.repo, "config": corpus.config or "default", "split": split}
    query |= {"offset": offset, "length": length}
    for tried in range(_TRIES):
        try:
            response = get_session().get(f"{base}/rows", params=query, headers=build_hf_headers(), timeout=60)
            if response.status_code != 429:
                page: dict[str, Any] = response.json()
                break
        except Exception:
            raise _Unfit from None
        wait = response.headers.get("retry-after", "")
        time.sleep(min(int(wait), 60) if wait.isdigit() else 2**tried)
    if response.status_code != 200 or response.headers.get("x-revision") != corpus.commit or page.get("partial"):
        raise _Unfit
    # It gives bytes as base64 and media as links.
    if any(word in str([one["type"] for one in page["features"]]) for word in ("binary", "Image", "Audio", "Video")):
        raise _Unfit
    return page


def viewed(corpus: Corpus, split: str, offsets: Callable[[int], list[int]]) -> dict[int, dict[str, Any]] | None:
    """None where it does not serve these rows whole, at this commit. `offsets` picks among so many rows."""
    # A mirror's token must not go to the public viewer.
    usual = None if "HF_ENDPOINT" in os.environ else "https://datasets-server.huggingface.co"
    if not (base := os.environ.get("COMPENDIUM_HUB_VIEWER", usual)) or not corpus.is_whole:
        return None
    found = {}
    try:
        left = offsets(_page(base, corpus, split, 0, 1)["num_rows_total"])
        while left:
            near = [offset for offset in left if offset < left[0] + _PAGE]
            page = {row["row_idx"]: row for row in _page(base, corpus, split, near[0], near[-1] - near[0] + 1)["rows"]}
            for offset in near:
                row = page[offset]
                if row["truncated_cells"] and len(page) > 1:  # Cells are cut to fit a page.
                    (row,) = _page(base, corpus, split, offset, 1)["rows"]
                if row["truncated_cells"]:
                    raise _Unfit
                found[offset] = row["row"]
            left = left[len(near) :]
    except (_Unfit, LookupError, ValueError):
        return None
    return found
