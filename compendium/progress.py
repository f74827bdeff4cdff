"""Progress, on stderr."""

import sys
from typing import TYPE_CHECKING, NoReturn, cast

if TYPE_CHECKING:
    from tqdm import tqdm

_WITH_STATE = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_noinv_fmt}, {postfix}]"


def progress_bar(
    show: bool, unit: str, total: int | None = None, done: int = 0, state: object = None
) -> "tqdm[NoReturn]":
    """A live bar on a terminal; in a log file, a line now and then. Quick work shows nothing.

    `state` is turned into text only when the bar is drawn.
    """
    from tqdm import tqdm

    live = sys.stderr.isatty()
    interval = 0.2 if live else 10
    return tqdm(
        total=total,
        initial=done,
        unit=f" {unit}",
        disable=not show,
        mininterval=interval,
        maxinterval=max(interval, 10),
        miniters=1,
        delay=0.5 if live else 2,
        postfix=cast(str, state),
        bar_format=None if state is None else _WITH_STATE,
        smoothing=0.05,
        dynamic_ncols=live,
    )
