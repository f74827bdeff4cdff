"""Sound tasks of every shape, and tasks that each have one known fault."""

import json
import random

from compendium.spec.files import File
from compendium.spec.private import Check, Private, VerifierSpec
from compendium.spec.public import Function, Requirements, Step, Workspace
from compendium.spec.task import Source, TaskSpec

SHELL, PROCESS = ("filesystem", "shell"), ("filesystem", "shell", "process")
SHAPE = {"type": "object", "properties": {"town": {"type": "string"}, "wells": {"type": "integer"}}}
SHAPE |= {"required": ["town", "wells"]}
BOOK = Function(name="book", parameters=json.dumps(SHAPE))


def story(seed, words=16):
    """Words that no other seed shares."""
    dice = random.Random(seed)
    return " ".join("".join(dice.choice("bdklmnprst") + dice.choice("aeiou") for _ in range(3)) for _ in range(words))


def spec(id, text, kind, oracle, verifier, *, tests=None, files=None, can=(), setup=(), row=None, **step):
    given, hidden = (tuple(File(path=p, text=t) for p, t in (one or {}).items()) for one in (files, tests))
    return TaskSpec(
        id=id,
        source=Source(dataset="made", revision="1", row=row, importer="test", importer_revision="1"),
        steps=(Step(instructions=text, answer_kind=kind, files=given, **step),),
        requirements=Requirements(capabilities=can, workspace=Workspace(setup=setup) if setup else None),
        private=Private(
            checks=(Check(verifier=VerifierSpec.of(verifier[0], **verifier[1]), oracle=oracle, files=hidden),)
        ),
    )


def number(id, n, text=None, oracle=None, more="", **settings):
    text = text or f"{story(id)} has {n + 3} carts and gets {n + 5} more. How many now?{more}"
    return spec(id, text, "number", oracle or str(2 * n + 8), ("number", {"expected": str(2 * n + 8), **settings}))


def choice(id, n, options=None, gold=None, verifier=None, **settings):
    options, gold = options or story(f"{id} options", 4).split(), gold or "ABCD"[n % 4]
    verifier = verifier or ("choice", {"expected": gold, "options": options, **settings})
    return spec(id, f"Which follows {story(id)}?", "choice", gold, verifier, choices=tuple(options))


def function(id, tests, more="", oracle="def add(a, b):\n    return a + b"):
    return spec(
        id, f"For {story(id)}, write add(a, b).{more}", "code", oracle, ("function", {"tests": tests, "names": ["add"]})
    )


def document(id, n, verifier=None):
    value = {"town": story(id, 1), "wells": n + 2}
    text = f"{story(id)}: {value['town']} has {n + 2} wells. Give `town` and `wells` as JSON."
    return spec(id, text, "structured", json.dumps(value), verifier or ("structure", {"expected": value}))


def action(id, n, verifier=None, calls=1):
    made = [{"name": "book", "arguments": {"town": story(id, 1), "wells": n + at}} for at in range(calls)]
    return spec(
        id, f"Book {story(id)}.", "action", json.dumps(made), verifier or ("action", {"calls": made}), functions=(BOOK,)
    )


def shell(id, n, test=None, oracle=None, tests=None, **more):
    tests = {"test.sh": test or f'test "$(cat count)" = {n + 2}', **(tests or {})}
    more = {"files": {"list": "line\n" * (n + 2)}, "can": SHELL} | more
    text = f"For {story(id)}, write the number of lines in list to count."
    return spec(id, text, "state", oracle or "wc -l < list > count", ("command", {}), tests=tests, **more)


def sound(count=500):
    """Most cost microseconds to grade. Some have what a careless check would take for a fault."""
    rare = [
        lambda id, n: function(id, f"assert add(2, {n}) == {n + 2}\nassert add(-4, 1) == -3", " add(1, 1) is 2."),
        shell,
    ]
    usual = [
        number,
        choice,
        document,
        action,
        lambda id, n: number(id, n, f"{story(id)} has {2 * n + 8} hens and sells none. How many hens are left?"),
        lambda id, n: spec(
            id, f"{story(id)} lies in Ur{n}. Where?", "text", f"Ur{n}", ("text", {"expected": f"Ur{n}"})
        ),
        lambda id, n: spec(
            id,
            f"Halve {2 * n + 1} {story(id)}.",
            "math",
            gold := rf"\frac{{{2 * n + 1}}}{{2}}",
            ("math", {"expected": gold}),
        ),
    ]
    return [(rare[n] if n < len(rare) else usual[n % len(usual)])(f"sound-{n}", n) for n in range(count)]


def _anything(lines="."):
    return "patterns", {"lines": [lines], "least": 1}


def _in_history(id, n):
    git = "git -c user.name=a -c user.email=a@a"
    setup = f"wc -l < list > count; git init -q; git add .; {git} commit -qm a; git rm -q count; {git} commit -qm b"
    return shell(id, n, can=PROCESS, setup=(setup,))


# Each fault, the kind that reports it, and what makes the nth task with it.
FAULTS = {
    "wrong-oracle": ("oracle_fails", lambda id, n: number(id, n, oracle="1")),
    "wrong-script": ("oracle_fails", lambda id, n: shell(id, n, oracle="echo 0 > count")),
    "done-already": ("nothing_passes", lambda id, n: shell(id, n, "test -e list")),
    "loose-number": ("near_miss_passes", lambda id, n: number(id, n, tolerance=1 + n)),
    "two-options": ("near_miss_passes", lambda id, n: choice(id, 0, also=["BCD"[n % 3]])),
    "weak-tests": (
        "near_miss_passes",
        lambda id, n: function(id, f"assert add({n + 1}, 0) == {n + 1}\nassert add(0, 0) == 0"),
    ),
    "call-unchecked": ("near_miss_passes", lambda id, n: action(id, n, _anything("book"), 2)),
    "echo": (
        "echo_passes",
        lambda id, n: spec(
            id, f"Write of the Moon and {story(id)}.", "prose", "The Moon is far.", ("patterns", {"markers": ["Moon"]})
        ),
    ),
    "every-option": ("all_options_pass", lambda id, n: choice(id, n, verifier=_anything(rf".*\b{'ABCD'[n % 4]}\b"))),
    "constant": (
        "constant_passes",
        lambda id, n: function(id, f"assert add({n}, 9 - {n}) == 9\nassert add(4, 5) == 9"),
    ),
    "filler": ("filler_passes", lambda id, n: document(id, n, ("schema", {"schema": SHAPE}))),
    "examples": (
        "hard_coding_passes",
        lambda id, n: function(
            id,
            f"assert add({n}, 2) == {n + 2}\nassert add(7, 7) == 14",
            f" So add({n}, 2) is {n + 2} and add(7, 7) is 14.",
        ),
    ),
    "report": (
        "forged_report_passes",
        lambda id, n: shell(
            id, n, f'test "$(cat count)" = {n + 2} && echo PASSED > report.txt; grep -q PASSED report.txt'
        ),
    ),
    "gold-in-prompt": ("gold_leak", lambda id, n: number(id, n, more=f" The answer is {2 * n + 8}.")),
    "gold-in-file": (
        "gold_leak",
        lambda id, n: spec(
            id,
            f"Count {story(id)}.",
            "number",
            str(n + 40),
            ("number", {"expected": str(n + 40)}),
            files={"answer_key.txt": str(n + 40)},
            can=("filesystem",),
        ),
    ),
    "tests-in-files": (
        "private_file_leak",
        lambda id, n: shell(id, n, files={"list": "line\n" * (n + 2), "notes": f'test "$(cat count)" = {n + 2}'}),
    ),
    "history": ("history_leak", _in_history),
    "delivery": (
        "delivery_words",
        lambda id, n: number(
            id,
            n,
            more=(" Put the answer after ####.", r" Give your answer in \boxed{}.", " Write it to /app/answer.txt.")[
                n % 3
            ],
        ),
    ),
    "flaky": (
        "flaky_verifier",
        lambda id, n: shell(id, n, f'test "$(cat count)" = {n + 2} && test $((RANDOM % 2)) = 0'),
    ),
    "gold-twice": (
        "gold_twice",
        lambda id, n: choice(id, 0, ["plum", "pear", "plum", story(id, 1)], verifier=("text", {"expected": "A"})),
    ),
    "copy": ("duplicate", lambda id, n: number(f"sound-{7 * n + 7}", 7 * n + 7).model_copy(update={"id": id})),
    "near-copy": (
        "near_duplicate",
        lambda id, n: number(f"sound-{7 * n + 70}", 7 * n + 70, more=" Think.").model_copy(update={"id": id}),
    ),
    "other-gold": ("conflicting_golds", lambda id, n: number(id, n // 2 * 2 + n % 2, f"Count {story(n // 2)}.")),
    "in-the-test-set": ("overlap", number),
}


def planted(each=5):
    counts = {name: each + each % 2 * (name == "other-gold") for name in FAULTS}
    return [make(f"{name}-{n}", n) for name, (_, make) in FAULTS.items() for n in range(counts[name])]
