"""Checks one lot of tasks, in any process."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass

from compendium.compiler.lowering import Compiler
from compendium.curation.audit.findings import NO_JUDGE, Finding
from compendium.curation.audit.prober import Prober
from compendium.curation.audit.progress import Progress
from compendium.curation.audit.tasks import TaskAudit
from compendium.environments.sandboxes import open_sandbox
from compendium.errors import CompendiumError
from compendium.runner.attempts import attempts
from compendium.runner.binding import Binder
from compendium.runner.grading import GradingOptions, Needs, grading
from compendium.runner.loop import allow_open_files, in_parallel, run_to_end
from compendium.store.dataset import Dataset, Part
from compendium.workers import Workers

Lot = tuple[Part, list[int]]
"""The positions to check in one part."""
Checked = tuple[int, list[Finding]]


def lots(dataset: Dataset, done: Progress, workers: Workers) -> Iterator[Lot]:
    size = workers.lot_size(dataset.manifest["specs"] - done.resumed, 2_000)
    for part in dataset.parts():
        left = [position for position in range(part.first, part.first + part.rows) if not done.is_done(position)]
        yield from ((part, left[at : at + size]) for at in range(0, len(left), size))


def _at_hand(needs: Needs, options: GradingOptions) -> tuple[Needs, dict[str, str]]:
    """What can be had, and why the rest cannot. A task that needs the rest is reported, and the others are checked."""
    services, lacking = dict(needs.services), {}
    if not options.judge and "judge" in services:
        del services["judge"]
        lacking["no_judge"] = NO_JUDGE
    if "sandbox" in services:
        try:
            open_sandbox(options.sandbox, options.hosts.image, needs.packages, options.hosts.private).close()
        except CompendiumError as error:
            del services["sandbox"]
            lacking["no_sandbox"] = str(error)
    return Needs(services, {}, needs.packages), lacking


@dataclass(frozen=True)
class Checking:
    dataset: Dataset
    options: GradingOptions
    servers: Mapping[str, tuple[str, str | None]]
    compiler: Compiler
    repeats: int | None
    concurrency: int
    take: Callable[[int, list[Finding]], None] | None
    """In the command's own process, each task's findings go here at once. Elsewhere a lot's are returned."""

    def __call__(self, lot: Lot) -> list[Checked]:
        (part, positions), needs, options, checked = lot, Needs(), self.options.anew(), list[Checked]()
        rows = self.dataset.rows_in(part)
        specs = [self.dataset.spec_of(rows[position - part.first]) for position in positions]
        for spec in specs:
            needs.add(spec, "plain")
            needs.add_tools(spec)
        left, take = zip(positions, specs, strict=True), self.take or (lambda *one: checked.append(one))

        async def work() -> None:
            for position, spec in left:
                take(position, await check(spec))
                if refusal := graders.refusal:
                    raise refusal
                await asyncio.sleep(0)  # Lets Ctrl-C in.

        async def work_together() -> None:
            try:
                await in_parallel(work, self.concurrency)
            finally:
                await maker.worlds.browser.close()

        allow_open_files(8 * self.concurrency + 256)
        binder, (available, lacking) = Binder(options.hosts, None, self.servers, "oracle"), _at_hand(needs, options)
        with (
            closing(options.hosts),
            grading(options, available, self.concurrency) as graders,
            attempts(binder, graders, self.servers, self.concurrency) as maker,
        ):
            compiler = Compiler(self.compiler.encodings, self.compiler.words.table, binder)
            check = TaskAudit(Prober(maker, self.repeats), compiler, lacking)
            run_to_end(work_together())
        return checked
