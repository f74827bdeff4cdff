import pytest

import compendium
from tests.support.examples import CURATED, EXAMPLES, curated, import_example
from tests.support.needs import program, reasoning_gym
from tests.support.server import fair_judge


@pytest.fixture(scope="session", params=[*EXAMPLES, *CURATED])
def example(request):
    return request.param


@pytest.fixture(scope="session")
def dataset(example, tmp_path_factory):
    folder = tmp_path_factory.mktemp("example") / "dataset"
    (curated if example in CURATED else import_example)(example, folder)
    spec = next(compendium.read_specs(folder))
    if "nemo" in example:
        reasoning_gym()
    if spec.steps[0].answer_kind == "code" or spec.requirements.capabilities or spec.requirements.tools:
        program("bwrap")
    if "browser" in spec.requirements.capabilities:
        program("chromium")
    return folder


@pytest.fixture
def judge(example, serve, request):
    """Its `judging` has all that grading an example needs from the launch, and `running` all that a model does."""
    server = serve(fair_judge)
    server.judging |= {"servers": {"game": request.getfixturevalue("openenv_server")}} if "openenv" in example else {}
    user = serve(lambda request: "###STOP###")
    server.running = (
        server.judging | {"user_model": "user", "user_base_url": user.url} if "tau" in example else server.judging
    )
    return server
