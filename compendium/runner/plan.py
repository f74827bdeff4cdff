"""The attempts of a run, in an order that depends only on its inputs, so that a position names one attempt."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from compendium.compiler.lowering import Compiler, nothing_to_lower
from compendium.errors import CompendiumError
from compendium.process import lasting_objects
from compendium.runtime.needs import Needs
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec
from compendium.store.dataset import Dataset, Part

_AT_A_TIME = 64
_Task = tuple[TaskSpec, str, list[str]]
"""A spec, its digest and its encodings."""


class Planned(NamedTuple):
    position: int
    spec: TaskSpec
    lowering: Lowering
    sample: int


class Survey(NamedTuple):
    by_part: list[int]
    """How many attempts each part of the dataset has, so that a resumed run reads only those with some left."""
    skipped: dict[str, int]
    needs: Needs


class Span(NamedTuple):
    """Attempts at the tasks of one part."""

    part: Part
    start: int
    """The position of the part's first attempt."""
    done: bytes
    """From there on, a non-zero byte for each attempt that is not to be made."""

    def positions(self) -> Iterator[int]:
        """Yield the positions of the attempts that are to be made."""
        at = -1
        while (at := self.done.find(0, at + 1)) >= 0:
            yield self.start + at

    def slices(self, size: Callable[[], int]) -> Iterator["Span"]:
        """Yield spans that share out its attempts. `size` is asked for the most that the next one may have."""
        first = self.done.find(0)
        while first >= 0:
            end = first + size()
            yield self._replace(done=(b"\1" * first + self.done[first:end]).ljust(len(self.done), b"\1"))
            first = self.done.find(0, end)


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    compiler: Compiler
    samples: int
    limit: int | None
    _held: dict[Part, list[_Task]] = field(default_factory=dict)
    """The plan is gone through twice. A dataset of one shard is small enough to be read once and held."""

    def portable(self) -> "Plan":
        """Return the plan for another process. This one's compiler is bound to this process's sandboxes."""
        own = self.compiler
        compiler = Compiler(own.encodings, own.words.table, varying=own.varying, protocol=own.protocol)
        return Plan(self.dataset, compiler, self.samples, self.limit)

    @cached_property
    def _parts(self) -> list[Part]:
        return [part for part in self.dataset.parts() if part.first < (self.limit or part.first + 1)]

    def _tasks(self, part: Part, skipped: Counter[str] | None = None) -> list[_Task]:
        if part not in self._held:
            if next(iter(self._held), part).shard != part.shard or len(self.dataset.shards("specs")) > 1:
                self._held.clear()
            with lasting_objects():
                specs = islice(self.dataset.with_digests(part), self.limit and self.limit - part.first)
                self._held[part] = [(spec, digest, self.compiler.encodings_of(spec, skipped)) for spec, digest in specs]
        return self._held[part]

    def survey(self, check: Callable[[TaskSpec], None]) -> Survey:
        """Go through the whole plan, so that what cannot work is refused before any model is called."""
        skipped = Counter[str]()
        by_part = []
        needs = Needs()
        for part in self._parts:
            tasks = self._tasks(part, skipped)
            by_part.append(self.samples * sum(len(encodings) for _, _, encodings in tasks))
            for spec, _, encodings in (task for task in tasks if task[2]):
                check(spec)
                needs.add_tools(spec)
                for encoding in encodings:
                    self.compiler.check(spec, encoding)
                    needs.add(spec, encoding)
        if not any(by_part):
            raise nothing_to_lower(self.dataset, skipped)
        return Survey(by_part, dict(skipped), needs)

    def lowerings(self) -> Iterator[tuple[int, TaskSpec, Lowering]]:
        """Yield each lowering, with the position of its first sample."""
        position = 0
        for part in self._parts:
            for spec, digest, encodings in self._tasks(part):
                for encoding in encodings:
                    yield position, spec, self.compiler.lower(spec, encoding, digest)
                    position += self.samples

    def spans(self, by_part: Sequence[int], done: bytearray) -> Iterator[Span]:
        """Yield the spans that have an attempt left."""
        start = 0
        for part, count in zip(self._parts, by_part, strict=True):
            if done.find(0, start, start + count) >= 0:
                yield Span(part, start, bytes(done[start : start + count]))
            start += count

    def specs_in(self, span: Span) -> Iterator[TaskSpec]:
        """Yield the specs that have an attempt left."""
        return (task[0] for task, _ in self._left(span))

    def _left(self, span: Span) -> Iterator[tuple[_Task, int]]:
        at = 0
        for task in self._tasks(span.part):
            if span.done.find(0, at, end := at + len(task[2]) * self.samples) >= 0:
                yield task, at
            at = end

    def attempts_in(self, span: Span) -> Iterator[Planned]:
        """Yield the attempts that are left. Several are made at a time, while the processor's caches are warm."""
        several: list[Planned] = []
        try:
            for planned in self._attempts_in(span):
                several.append(planned)
                # Images are large, and may have to be fetched.
                if len(several) == _AT_A_TIME or any(step.images for step in planned.spec.steps):
                    yield from several
                    several = []
        except CompendiumError:
            yield from several  # Else a resumed run would never get to these.
            raise
        yield from several

    def _attempts_in(self, span: Span) -> Iterator[Planned]:
        for (spec, digest, encodings), start in self._left(span):
            for number, encoding in enumerate(encodings):
                lowering = self.compiler.lower(spec, encoding, digest)
                first = start + number * self.samples
                for sample in range(self.samples):
                    if not span.done[first + sample]:
                        yield Planned(span.start + first + sample, spec, lowering, sample)
