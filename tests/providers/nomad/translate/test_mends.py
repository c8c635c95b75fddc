import pytest

from providers.nomad.texts import ARGUMENTS
from reconciler_nomad.state.gates import env_template, gate_template
from reconciler_nomad.translate.hcl import escaped
from reconciler_nomad.translate.mends import advertise_from_tasks, mend_group


def mended(template, *, has_secret=True):
    ours = [env_template("nomad/jobs/web", {"KEY": "k"})] * has_secret
    mend_group({"Tasks": [{"Config": {}, "Templates": [*ours, template]}]})
    return template


@pytest.mark.parametrize("text", ARGUMENTS)
def test_what_was_escaped_is_not_escaped_again(text):
    once = escaped({"args": [text], "n": 1}, {"OWN"})
    assert escaped(once, {"OWN"}) == once


@pytest.mark.parametrize(
    ("template", "change_mode"),
    [
        ({"EmbeddedTmpl": 'the secret key of a service: {{ env "node.class" }} {{ $x.key }}'}, "noop"),
        ({"EmbeddedTmpl": '{{ key "a" }}', "LeftDelim": "[[", "RightDelim": "]]"}, "noop"),
        ({"EmbeddedTmpl": '[[ key "a" ]]', "LeftDelim": "[[", "RightDelim": "]]"}, None),
        ({"EmbeddedTmpl": '{{ "}}" | key }}'}, None),
        ({"EmbeddedTmpl": '{{- range\nnomadService "db" }}{{ end }}'}, None),
        ({"EmbeddedTmpl": '{{ with secret "a" }}{{ env "KEY" }}{{ end }}'}, None),
        ({"SourcePath": "local/unknown.tpl"}, None),
    ],
)
def test_only_a_template_that_cannot_change_loses_its_change_mode(template, change_mode):
    assert mended(template).get("ChangeMode") == change_mode
    assert template.get("Once", False) == (change_mode == "noop")


@pytest.mark.parametrize(
    ("theirs", "once"),
    [
        ([], [True]),
        ([{"EmbeddedTmpl": "text"}, {"EmbeddedTmpl": '{{ key "a" }}', "Once": True}], [True] * 3),
        ([{"EmbeddedTmpl": "text"}, {"EmbeddedTmpl": '{{ key "a" }}'}], [None] * 3),
    ],
)
def test_our_template_stops_watching_unless_another_must_go_on(theirs, once):
    templates = [env_template("nomad/jobs/web", {"KEY": "k"}), *theirs]
    mend_group({"Tasks": [{"Config": {}, "Templates": templates}]})
    assert [one.get("Once") for one in templates] == once


@pytest.mark.parametrize(
    ("env", "fields", "apart"),
    [
        ({}, {"ChangeMode": "restart"}, True),
        ({}, {"Envvars": True}, False),
        ({"KEY": "k"}, {}, False),
        ({}, {"ChangeMode": "signal"}, False),
        ({}, {"ChangeMode": "script"}, False),
    ],
)
def test_a_gate_stops_watching_alone_only_if_that_loses_no_variable_and_fails_no_task(env, fields, apart):
    gate, theirs = gate_template("nomad/jobs/etl/main", env), {"EmbeddedTmpl": '{{ key "a" }}', **fields}
    mend_group({"Tasks": [{"Config": {}, "Templates": [gate, theirs]}]})
    assert (gate.get("Once", False), gate["Envvars"], theirs.get("Once")) == (apart, not apart, None)


def test_a_task_without_a_template_of_ours_keeps_its_own():
    assert mended({"EmbeddedTmpl": '{{ env "KEY" }}'}, has_secret=False) == {"EmbeddedTmpl": '{{ env "KEY" }}'}


def test_a_service_goes_to_the_task_that_listens_unless_only_a_group_can_have_it():
    tasks = [
        {"Name": "before", "Config": {"ports": ["http"]}, "Lifecycle": {"Hook": "prestart"}},
        {"Name": "helper", "Config": {}},
        {"Name": "app", "Config": {"args": ["${NOMAD_PORT_http}"]}},
    ]
    services = [
        {"Name": "web", "PortLabel": "http"},
        {"Name": "script", "PortLabel": "http", "Checks": [{"TaskName": "helper"}]},
        {"Name": "mesh", "Connect": {"Native": True}},
        {"Name": "inner", "Checks": [{"AddressMode": "alloc"}]},
    ]
    advertise_from_tasks(group := {"Name": "main", "Tasks": tasks, "Services": services, "ShutdownDelay": 5})
    assert {one["Name"]: [service["Name"] for service in one.get("Services", ())] for one in (group, *tasks)} == {
        "main": ["mesh", "inner"],
        "before": [],
        "helper": ["script"],
        "app": ["web"],
    }
    assert tasks[2]["ShutdownDelay"] == 5
