"""Fit a task's own templates and `env` to the template of ours that is its gate, or brings its `from_env` values."""

import json
import re
from collections.abc import Mapping

from reconciler.plugins import TaskVariable
from reconciler_nomad.translate.native import Json

ENV_FILE = "secrets/reconciler.env"
GANG_FILE = "secrets/reconciler-gang.env"

_PATH = re.compile(r'nomadVar ("[^"]+")')
_SUPPLIED = re.compile(r"^(.+)=\{\{ \.(\w+)\.Value \| toJSON \}\}$", re.MULTILINE)
_COMPUTED = re.compile(r"^(.+)=\{\{ (env .+ \| print) \}\}$", re.MULTILINE)
_TEXT = r'"(?:[^"\\]|\\.)*"|`[^`]*`'
_READS_ENV = re.compile(
    rf"(?<![\w.$])(?:(?:env|mustEnv)\s+({_TEXT})|envOrDefault\s+({_TEXT})\s+(?:{_TEXT}))|({_TEXT})\s*\|\s*env\b|{_TEXT}"
)
# The functions whose results can change while a task runs.
_WATCHES = re.compile(
    r"(?<![\w.$])(caLeaf|caRoots|connect|datacenters|(ex|im)portedServices|file|key(Exists|OrDefault)?|ls|nodes?"
    r"|nomad[A-Z]\w*|partitions|peerings|pkiCert|safeLs|safeTree|secrets?|services?|tree)\b"
)


def fit_templates(task: Json) -> list[str]:
    """Return the names of the variables that our templates supply. A task without them is left alone."""
    templates = task.get("Templates") or []
    ours = [one for one in templates if one.get("DestPath") in (ENV_FILE, GANG_FILE)]
    sources = {
        f"nomadVar {path[1]}": one["EmbeddedTmpl"] for one in ours if (path := _PATH.search(one["EmbeddedTmpl"]))
    }
    if not sources:
        return []
    values: dict[str, str] = {}
    for source, text in sources.items():
        values |= {name: f'(index ({source}) "{key}").Value' for name, key in _SUPPLIED.findall(text)}
        values |= {name: f"({expression})" for name, expression in _COMPUTED.findall(text)}
    theirs = [one for one in templates if one not in ours]
    fixed = [one for one in theirs if one.get("EmbeddedTmpl") and not _watches(one)]
    for template in fixed:
        # Ours fails when the servers stay away. Before Nomad had Once, only noop on all of them spared the task.
        template["ChangeMode"] = "noop"
    must_watch = not all(one in fixed or one.get("Once") for one in theirs)
    if must_watch and values.keys() == {TaskVariable.INSTANCE_ID} and all(map(_may_render_apart, theirs)):
        # The task's `env` has the id too. With no variables to lose, the gate can be rendered apart.
        ours[0] |= {"Once": True, "Envvars": False}
        return []
    variable = "and " + " ".join(f"({source})" for source in sources) if len(sources) > 1 else next(iter(sources))
    # Nomad fills in `env`, and fixes what templates see of it, before it reads any variable from a template.
    if derived := _derived(task.get("Env") or {}, values):
        lines = "".join(f"{name}={{{{ {value} | toJSON }}}}\n" for name, value in derived.items())
        ours[0]["EmbeddedTmpl"] += f"{{{{ if {variable} }}}}\n{lines}{{{{ end }}}}\n"
    for template in (one for one in theirs if one.get("EmbeddedTmpl")):
        _read_from_variable(template, variable, values | derived)
    # All or none: those with and without Once are rendered apart, and one set's variables replace the other's.
    if not must_watch:
        for template in templates:
            template["Once"] = True
    return list(values)


def _may_render_apart(template: Json) -> bool:
    """Apart, it also acts on changes while the task is at its gate, where a signal or a script would fail the task."""
    return not template.get("Envvars") and template.get("ChangeMode") not in ("signal", "script")


def _derived(env: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    """An expression for each of the task's variables that refers to a supplied one."""
    fills = {
        name: "".join(
            f" | replaceAll {json.dumps(reference)} {value}"
            for supplied, value in values.items()
            if (reference := f"${{{supplied}}}") in text
        )
        for name, text in env.items()
    }
    return {name: f"(env {json.dumps(name)}{fill})" for name, fill in fills.items() if fill and name not in values}


def _delimiters(template: Json) -> tuple[str, str]:
    return template.get("LeftDelim") or "{{", template.get("RightDelim") or "}}"


def _actions(template: Json) -> re.Pattern[str]:
    left, right = map(re.escape, _delimiters(template))
    return re.compile(rf"{left}(?>/\*.*?\*/|{_TEXT}|.)*?{right}", re.DOTALL)


def _watches(template: Json) -> bool:
    actions = _actions(template).findall(template["EmbeddedTmpl"])
    return any(_WATCHES.search(re.sub(_TEXT, "", action)) for action in actions)


def _read_from_variable(template: Json, variable: str, values: Mapping[str, str]) -> None:
    def value_for(call: re.Match[str]) -> str:
        name = call[1] or call[2] or call[3] or ""
        return values.get(name[1:-1], call[0])

    text, (left, right) = template["EmbeddedTmpl"], _delimiters(template)
    rewritten = _actions(template).sub(lambda action: _READS_ENV.sub(value_for, action[0]), text)
    if rewritten == text:
        return
    # A template is first tried without the variable, and must not fail on an empty value then.
    hold, end = f"{left} if {variable} {right}", f"{left} end {right}"
    has_definitions = re.search(rf"{re.escape(left)}-?\s*define\s", text)  # which cannot be inside an `if`
    template["EmbeddedTmpl"] = rewritten if has_definitions else hold + rewritten + end
