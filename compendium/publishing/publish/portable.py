"""What would work on the publisher's machine alone."""

import re
from collections.abc import Iterator

from compendium.errors import CompendiumError
from compendium.spec import blobs
from compendium.spec.files import File
from compendium.spec.public import Workspace
from compendium.spec.task import TaskSpec

_HOST = r"(?:localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\]|[\w.-]+\.(?:local|localhost)|host\.docker\.internal)"
_LOCAL_IMAGE = re.compile(rf"(?i)(?:sha256:)?[0-9a-f]{{12,64}}(?:@.*)?$|(?:sha256)?@|(?:local|{_HOST})(?::\d+)?/")
_LOCAL_FILE = re.compile(rf"(?i)(?!\w+://)|(?:file|local|memory)://|\w+://{_HOST}[:/]|.*::")
_WITH_SECRET = re.compile(r"://[^/]*@|\?.*(?i:token|signature|sig|key|secret)=")
_BASES = re.compile(r"(?im)^[ \t]*FROM[ \t]+(?:--\S+[ \t]+)*(\S+)|^[ \t]*COPY[ \t]+.*?--from=(\S+)")
_PUSH = "Push it to a registry and name it as NAME@sha256:DIGEST, or give the task a Dockerfile that starts from one"


def _images(workspace: Workspace) -> Iterator[str]:
    yield from filter(None, [workspace.image])
    for file in (file for file in workspace.build_context if file.path == "Dockerfile"):
        yield from map("".join, _BASES.findall(file.read().decode(errors="replace")))


def check_image(image: str, whose: str) -> None:
    if _LOCAL_IMAGE.match(image):
        raise CompendiumError(f"{whose} names the image {image}, which only this machine has. {_PUSH}.")


def check_images(spec: TaskSpec) -> None:
    if workspace := spec.requirements.workspace:
        for image in _images(workspace):
            check_image(image, f"Task {spec.id!r}")


def check_file(file: File, task_id: str) -> None:
    if file.uri in (None, blobs.URI):
        return
    whose = f"Task {task_id!r} keeps its file {file.path!r}"
    way_out = "Embed the file, or put it at a public URL."
    if _WITH_SECRET.search(str(file.uri)):
        raise CompendiumError(f"{whose} at a URL that holds a secret. {way_out}")
    if _LOCAL_FILE.match(str(file.uri)):
        raise CompendiumError(f"{whose} at {file.uri}, which only this machine has. {way_out}")
