"""Write the pages that follow from the code and from the tests' own lists.

python -m tests.generated_docs
"""

import inspect
import re
from pathlib import Path

import robustarray as ra
from robustarray._core.result import Result
from tests.methods import EVERY_METHOD

DOCS = Path(__file__).parents[1] / "docs"
START, END = "<!-- table: python -m tests.generated_docs -->\n", "<!-- end of table -->\n"
AREAS = {
    "One variable": ra.univariate,
    "Location and scatter": ra.scatter,
    "Components": ra.components,
    "Clusters": ra.cluster,
    "Discriminant analysis": ra.discriminant,
    "Regression": ra.regression,
    "Smoothing": ra.smoothing,
    "Association": ra.dependence,
    "Influence": ra.sensitivity,
    "Books": ra.book,
    "`robustarray.plot`": ra.plot,
    "`robustarray.sklearn`": ra.sklearn,
    "`robustarray.theory`": ra.theory,
    "`robustarray.datasets`": ra.datasets,
}


def backends_page():
    kinds = {}
    for method in EVERY_METHOD:
        kinds.setdefault((method.jit, method.grad), []).append(f"`{method.name}`")
    lines = ["| Runs on | `jit`, `vmap` | `grad` | Functions |", "|---|---|---|---|"]
    for (jit, grad), names in sorted(kinds.items(), reverse=True):
        where, words = "Every backend" if jit else "The host", ("No", "Yes")
        lines.append(f"| {where} | {words[jit]} | {words[grad]} | {', '.join(names)} |")
    before, rest = (DOCS / "backends.md").read_text().split(START)
    return before + START + "\n".join(lines) + "\n" + END + rest.split(END)[1]


def signature(name, function):
    own = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in own])
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", str(bare))


def prose(documented):
    """Turn a docstring, less its examples, into Markdown."""
    text = re.split(r"\n+Examples\n-+\n", inspect.cleandoc(documented.__doc__ or ""))[0]
    opening, *sections = re.split(r"\n+(\w+)\n-+\n", text.replace("``", "`"))
    lines = [opening]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        lines.append(f"\n{title}:\n")
        for entry in re.split(r"\n+(?=\S)", body):
            head, *rest = entry.splitlines()
            names, _, kind = head.partition(" : ")
            shown = head if title == "Returns" else f"`{names}`" + f": {kind}." * bool(kind)
            lines.append(" ".join(["-", shown, *filter(None, map(str.strip, rest))]))
    return "\n".join(lines)


def entry(name, thing):
    is_result = inspect.isclass(thing) and not hasattr(thing, "get_params")
    call = "" if is_result else f"`{signature(name, thing)}`\n\n"
    text = f"### {name}\n\n{call}{prose(thing)}\n"
    for own, member in vars(thing).items() if is_result else ():
        if inspect.isfunction(member) and own[0] != "_" and member.__doc__:
            text += f"\n**`{signature('.' + own, member)}`** {prose(member)}\n"
    return text


def api_page():
    parts = [
        "# API reference\n\nWritten from the docstrings, which also have examples.\n",
        "## Shared\n",
    ]
    shared = {
        "Result": Result,
        "Status": ra.Status,
        "set_backend": ra.set_backend,
        "config": type(ra.config),
    }
    parts += [entry(*item) for item in shared.items()]
    for title, module in AREAS.items():
        names = [name for name in module.__all__ if callable(getattr(module, name))]
        parts.append(f"## {title}\n")
        parts += [entry(name, getattr(module, name)) for name in sorted(names, key=str.swapcase)]
    return "\n".join(parts)


PAGES = {"api.md": api_page, "backends.md": backends_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page())
