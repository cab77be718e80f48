"""An MkDocs hook that writes the reference pages from the code, so that they cannot drift from it."""

import html
import inspect
import json
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import typer.main
from mkdocs.structure.files import File
from sklearn.base import BaseEstimator

import covey
import covey.plot
from covey.cli import app
from covey.methods import METHODS

PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name) for package in (covey, covey.plot) for name in package.__all__
}


def api_groups() -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {"Estimators": [], "Functions": [], "Settings and results": [], "Plots": []}
    for name, thing in PUBLIC.items():
        if name.startswith("covey.plot."):
            groups["Plots"].append(name)
        elif inspect.isclass(thing):
            groups["Estimators" if issubclass(thing, BaseEstimator) else "Settings and results"].append(name)
        else:
            groups["Functions"].append(name)
    return groups


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows]) + "\n"


def api_index() -> str:
    def row(name: str) -> list[str]:
        summary = inspect.getdoc(PUBLIC[name]).partition("\n\n")[0]
        return [f"[`{name}`](api/{name}.md)", " ".join(summary.split())]

    return "\n".join(
        f"## {title}\n\n" + table(["name", "what it is"], [row(name) for name in names])
        for title, names in api_groups().items()
    )


def own_members(thing: object) -> list[str]:
    """The public methods and properties that covey defines, with those of its own base classes."""
    bases = [base for base in getattr(thing, "__mro__", ()) if base.__module__.startswith("covey.")]
    return sorted(
        {
            name
            for base in bases
            for name, member in vars(base).items()
            if not name.startswith(("_", "set_"))
            and (inspect.isfunction(member) or isinstance(member, property | cached_property))
        }
    )


def api_page(name: str) -> str:
    thing = PUBLIC[name]
    options = {"heading": name, "toc_label": name, "members": own_members(thing)}
    page = f"::: {thing.__module__}.{thing.__name__}\n    options: {json.dumps(options)}\n"
    if inspect.isclass(thing) and issubclass(thing, BaseEstimator):
        page += "\nIt also has the methods of any scikit-learn estimator of its kind, such as `get_params`.\n"
    return page


def command_section(name: str, command) -> str:
    context = command.context_class(command, info_name=name)
    about, _, examples = command.help.partition("\b\nExamples:\n")
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    usage = " ".join(["covey", name, *(each.name.upper() for each in arguments), "[OPTIONS]"])
    parts = [f"## covey {name}", f"```text\n{usage}\n```", html.escape(about.replace("\b", ""))]
    panels = defaultdict(list)
    for parameter in command.params:
        if record := parameter.get_help_record(context):
            spelling = parameter.name.upper() if parameter in arguments else record[0]
            meaning = html.escape(" ".join(record[1].split())).replace("|", "&#124;").replace("*", "&#42;")
            panels[parameter.rich_help_panel or "Arguments and options"].append([f"`{spelling}`", meaning])
    parts += [table([title, ""], rows) for title, rows in panels.items()]
    if examples:
        parts.append(f"```sh\n{inspect.cleandoc(examples)}\n```")
    return "\n\n".join(parts)


def command_reference() -> str:
    commands = typer.main.get_command(app).commands
    methods = [
        [f"`{name}`", f"[`{method.estimator}`](api/covey.{method.estimator}.md)", method.summary]
        for name, method in METHODS.items()
    ]
    sections = [command_section(name, command) for name, command in commands.items()]
    return "\n\n".join([*sections, "## Methods", table(["`--method`", "class", "finds"], methods)])


def on_config(config):
    """Each public name gets a place under the navigation's API entry."""
    section = next(entry["API"] for entry in config.nav if "API" in entry)
    section += [
        {title: [{name.removeprefix("covey."): f"api/{name}.md"} for name in names]}
        for title, names in api_groups().items()
    ]


def on_files(files, config):
    changelog = Path(config.config_file_path).with_name("CHANGELOG.md")
    files.append(File.generated(config, "changelog.md", abs_src_path=str(changelog)))
    for name in PUBLIC:
        files.append(File.generated(config, f"api/{name}.md", content=api_page(name)))


def on_page_markdown(markdown, page, config, files):
    """These pages' own text, after the title, serves those who read the docs without building the site."""
    write = {"api.md": api_index, "command-reference.md": command_reference}.get(page.file.src_uri)
    return markdown if write is None else markdown.partition("<!-- generated -->")[0] + write()
