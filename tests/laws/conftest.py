import pytest

import compendium
from tests.support.examples import EXAMPLES, import_example
from tests.support.needs import program
from tests.support.server import fair_judge


@pytest.fixture(scope="session", params=EXAMPLES)
def example(request):
    return request.param


@pytest.fixture(scope="session")
def dataset(example, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / "dataset"
    import_example(example, folder)
    if next(compendium.read_specs(folder)).steps[0].answer_kind == "code":
        program("bwrap")
    return folder


@pytest.fixture
def judge(serve):
    return serve(fair_judge)
