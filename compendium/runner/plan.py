"""The attempts of a run, in an order that depends only on its inputs, so that a position names one attempt."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from compendium.compiler.lowering import Compiler, nothing_to_lower
from compendium.runner.grading import Needs
from compendium.spec.lowering import Lowering
from compendium.spec.task import TaskSpec
from compendium.store.dataset import Dataset


class Planned(NamedTuple):
    position: int
    spec: TaskSpec
    lowering: Lowering
    sample: int


class Survey(NamedTuple):
    attempts: int
    skipped: dict[str, int]
    needs: Needs


@dataclass(frozen=True)
class Plan:
    dataset: Dataset
    compiler: Compiler
    samples: int
    limit: int | None
    check: Callable[[TaskSpec], None]
    """Refuses a task that cannot run."""

    @cached_property
    def _held(self) -> list[TaskSpec]:
        return list(islice(self.dataset.specs(), self.limit))

    def _specs(self) -> Iterable[TaskSpec]:
        """The plan is gone through twice. A dataset of one shard is small enough to be read once and held."""
        if len(self.dataset.manifest["shards"]["specs"]) == 1:
            return self._held
        return islice(self.dataset.specs(), self.limit)

    def survey(self) -> Survey:
        """Goes through the whole plan, so that what cannot work is refused before any model is called."""
        skipped: Counter[str] = Counter()
        lowerings, needs = 0, Needs()
        for spec in self._specs():
            if encodings := self.compiler.encodings_of(spec, skipped):
                self.check(spec)
                needs.add_tools(spec)
            for encoding in encodings:
                lowerings += 1
                self.compiler.check(spec, encoding)
                needs.add(spec, encoding)
        if not lowerings:
            raise nothing_to_lower(self.dataset, skipped)
        return Survey(lowerings * self.samples, dict(skipped), needs)

    def remaining(self, done: bytearray) -> Iterator[Planned]:
        """`done` has a non-zero byte at the position of each attempt that is not to be made again."""
        start = 0
        for spec in self._specs():
            encodings = self.compiler.encodings_of(spec)
            end = start + len(encodings) * self.samples
            if done.find(0, start, end) >= 0:
                digest = spec.digest
                for number, encoding in enumerate(encodings):
                    lowering, first = self.compiler.lower(spec, encoding, digest), start + number * self.samples
                    for sample in range(self.samples):
                        if not done[first + sample]:
                            yield Planned(first + sample, spec, lowering, sample)
            start = end
