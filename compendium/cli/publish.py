"""Write a dataset with its card, prompts and Harbor tasks to a folder, a URL or the Hub. The same command resumes."""

from argparse import ArgumentParser
from typing import Any

from compendium.cli.flags import add_dataset, add_encodings, add_quiet
from compendium.cli.output import count, skips


def add_arguments(parser: ArgumentParser) -> None:
    add_dataset(parser)
    parser.add_argument("destination", metavar="DEST", help="a folder, an fsspec URL or hf://OWNER/NAME")
    parser.add_argument("--public-only", action="store_true", help="leave out the golds, verifiers and Harbor tasks")
    about = "who sees it on the Hub, golds and all (default: private)"
    parser.add_argument("--visibility", choices=("private", "public"), help=about)
    parser.add_argument("--dry-run", action="store_true", help="list the files, and send none")
    parser.add_argument("--description", metavar="TEXT", help="Markdown for the top of the card")
    add_encodings(parser)
    parser.add_argument("--no-harbor", dest="harbor", action="store_false", help="leave out the Harbor tasks")
    parser.add_argument("--base-image", metavar="IMAGE", help="of the Harbor tasks")
    add_quiet(parser)


def describe(result: dict[str, Any]) -> str:
    made = [count(result[name], noun) for name, noun in (("specs", "spec"), ("lowerings", "lowering"))]
    made += [count(result["harbor_tasks"], "Harbor task")] * bool(result["harbor_tasks"])
    is_dry, sent = result["dry_run"], [file for file in result["files"] if file["sent"]]
    lines = [
        f"{', '.join(made)} and {count(result['rejections'], 'rejection')} {'would go to' if is_dry else 'in'} "
        f"{result['destination']}: {len(sent):,} of {len(result['files']):,} files {'to send' if is_dry else 'sent'}"
    ]
    if is_dry:
        lines += [f"  send {file['path']} ({count(file['bytes'], 'byte')})" for file in sent]
        lines += [f"  remove {name}" for name in result["removed"]]
    return "\n".join([*lines, *skips(result["skipped"]), *(f"  warning: {text}" for text in result["warnings"])])
