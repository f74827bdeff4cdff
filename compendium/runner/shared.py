"""What a worker needs to make some of a run's attempts, on this machine or on a cluster."""

from dataclasses import dataclass
from functools import cached_property

from compendium.runner.engines import LocalEngine
from compendium.runner.plan import Plan
from compendium.runtime.launch import Launch
from compendium.runtime.needs import Needs
from compendium.runtime.runtime import Runtime


@dataclass
class SharedRun:
    runtime: Runtime
    launch: Launch
    plan: Plan
    """As `Plan.portable` gives it."""
    needs: Needs

    @cached_property
    def engine(self) -> LocalEngine:
        """It is made in the worker, and binds the plan to that process's sandboxes."""
        engine = LocalEngine(self.runtime, self.launch)
        self.plan.compiler.bind = engine.bind
        return engine
