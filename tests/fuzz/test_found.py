import pytest

from tests.fuzz.targets import TARGETS, found, seeds


@pytest.mark.parametrize("name", TARGETS)
def test_what_fuzzing_starts_from_and_has_found_is_read_or_refused(name):
    for data in [*seeds(name), *found(name)]:
        TARGETS[name](data)
