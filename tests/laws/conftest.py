import pytest

from tests.support.examples import EXAMPLES, import_example


@pytest.fixture(scope="session", params=EXAMPLES)
def example(request):
    return request.param


@pytest.fixture(scope="session")
def dataset(example, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / "dataset"
    import_example(example, folder)
    return folder
