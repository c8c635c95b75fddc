"""Plant marked values, run every command, and search all that is printed or stored."""

import json
import subprocess
import sys
from urllib.parse import quote

import pytest

from e2e.harness import LocalProject, eventually
from reconciler.errors import ProviderError
from reconciler.text.masking import MASK, masked, without
from reconciler.text.secret_names import looks_secret
from reconciler_sim import SimProvider
from support import job, task

VIEWS = [("--format", view) for view in ("text", "json", "markdown")]


def planted(version):
    """FROMENV may be nowhere, NAMED in no view, and `public` is to be shown."""
    named = f"NAMED{version}"
    app = task(
        command=["serve", "--password", named, f"--api-key={named}"],
        image="registry/${var.pull_token}",
        env={
            "DB": {"from_env": "SHOP_DB"},
            "API_TOKEN": named,
            "URL": f"db://u:{named}@db",
            "MODE": f"public{version}",
        },
        config={"auth": {"user": "u", "word": named}, "vars": [{"name": "DB_PASSWORD", "value": named}]},
        native={"any": {"Secrets": [{"a.b": [named]}]}},
        meta={"signing.key": named},
        templates=[
            {"destination": "app.ini", "data": f"[db]\npassword = {named}\n"},
            {"destination": "token", "data": named},
        ],
    )
    return job("web", group={"tasks": {"token-service": app}})


def test_no_view_and_no_file_holds_a_secret(project, monkeypatch):
    plan, snapshot, results = project.root / "saved.plan", project.root / "snapshot.json", []

    def run(code, *arguments):
        results.append(project.expect(code, *arguments))
        assert not [path for path, content in project.contents().items() if b"FROMENV" in content]
        return results[-1].out + results[-1].err

    def declare(version):
        project.declare(planted(version))
        monkeypatch.setenv("SHOP_DB", f'"FROMENV{version}" & more')
        monkeypatch.setenv("RECONCILER_VAR_pull_token", f"NAMEDvariable{version}")

    def echo(self, placements):
        values = dict(placements[0].secrets)
        if values:
            raise ProviderError(f"refused {json.dumps(values)} at /?db={quote(values['SHOP_DB'], safe='')}")

    project.configure(variables={"pull_token": {}})
    declare(1)
    run(0, "apply", "--auto-approve")
    run(0, "snapshot", "--out", snapshot)
    declare(2)
    for view in [*VIEWS, ("--format", "html")]:
        shown = run(0, "plan", "--out", plan, *view)
        assert "public2" in shown
        assert "(sensitive, changed)" in shown
        run(0, "plan", "--snapshot", snapshot, *view)
        run(0, "show", plan, *view)
    with monkeypatch.context() as patch:
        patch.setattr(SimProvider, "prepare", echo)
        assert f"at /?db={MASK}" in run(5, "apply", plan)
    for view in VIEWS:
        run(2, "drift", *view)
        for command in (["status"], ["history"], ["validate"], ["explain", "web"]):
            run(0, *command, *view)
    run(0, "apply", "--auto-approve")
    monkeypatch.setenv("SHOP_DB", "FROMENV3")
    assert "a secret changed" in run(2, "plan", "--detailed-exitcode")
    assert "a secret changed" in run(2, "drift")
    project.declare(job("web", count="${var.pull_token}", env={"PASSWORD": "NAMED\0"}, api_key="NAMED"))
    assert f"must be a whole number, not '{MASK}'" in run(1, "validate")

    assert [result for result in results if "FROMENV" in str(result) or "NAMED" in str(result)] == []


def test_a_variable_that_is_moved_to_from_env_is_not_shown_as_it_goes(project, monkeypatch):
    project.configure(variables={"db_password": {}})
    project.declare(job("web", env={"DB": "${var.db_password}"}))
    project.apply("--var", "db_password=NAMED")
    project.configure()
    project.declare(job("web", env={"DB": {"from_env": "SHOP_DB"}}))
    monkeypatch.setenv("SHOP_DB", "FROMENV")
    for result in (project.expect(0, "plan"), project.apply()):
        assert f'- groups.main.tasks.app.env.DB: "{MASK}"' in result.out


def test_a_value_of_one_character_garbles_no_report(project, monkeypatch):
    monkeypatch.setenv("SHOP_FLAG", "1")
    project.declare(job("web", count=2, env={"FLAG": {"from_env": "SHOP_FLAG"}}))
    assert "default/web/main[1]" in project.apply().err


@pytest.mark.slow
def test_logs_hide_what_a_task_prints_of_its_secret(tmp_path):
    project = LocalProject(tmp_path)
    project.configure()
    app = task(command=["sh", "-c", 'echo "it is $DB."; sleep 600'], env={"DB": {"from_env": "SHOP_DB"}})
    project.declare(job("web", group={"tasks": {"app": app}}, update={"min_healthy": "0"}))
    project.environment["SHOP_DB"] = "FROMENV"
    try:
        project.apply()
        del project.environment["SHOP_DB"]
        assert eventually(lambda: project.run("logs", "web").out) == f"it is {MASK}.\n"
    finally:
        project.clean_up()


@pytest.mark.slow
@pytest.mark.parametrize("as_module", [False, True])
def test_plan_imports_nothing_from_the_workspace(tmp_path, as_module):
    project = LocalProject(tmp_path)
    project.configure()
    project.declare(job("web"))
    for module in ("yaml", "click", "json", "numpy", "reconciler_local", "sitecustomize"):
        project.write(f"{module}.py", "open('ran', 'w')\n")
    command = [sys.executable, "-m", "reconciler"] if as_module else [project.program]
    subprocess.run([*command, "plan"], cwd=tmp_path, env=project.environment, check=True, capture_output=True)
    assert not (tmp_path / "ran").exists()


def test_names_that_look_secret():
    secret = ["DB_PASSWORD", "db-pass", "apiKey", "AWS_SECRET_ACCESS_KEY", "SSH_KEY", "Authorization", "SENTRY_DSN"]
    secret += ["PGPASS", "DB_PW", "dbPass", "signingKey", "SLACK_WEBHOOK_URL", "AUTH_HEADER", "DB_PASS_PROD"]
    secret += ["dbPassProd", "SENTRY_DSN_PROD", "DBPWD", "SMTPPASS", "REDIS_AUTH_PROD", "SLACK_WEBHOOK"]
    plain = ["AUTH_URL", "KEYBOARD", "BYPASS", "PWD", "key", "MODE", "monkey", "MAX_TOKENS", "TOKENIZERS_PARALLELISM"]
    plain += ["PASS_THROUGH", "PASSENGERS", "useKeyboard", "OLDPWD", "SHOP_AUTH_URL", "WEBHOOK_PORT"]
    assert list(filter(looks_secret, [*secret, *plain])) == secret


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgres://shop:p@ss@db:5432/x", f"postgres://shop:{MASK}@db:5432/x"),
        ("http://db:5432/x", "http://db:5432/x"),
        ('{"token": "a b", "n": 1}', f'{{"token": {MASK}, "n": 1}}'),
        ("curl -H Authorization: Bearer abc url", f"curl -H Authorization: Bearer {MASK} url"),
        ("run --db-password abc --port 1", f"run --db-password {MASK} --port 1"),
        ("a\n-----BEGIN EC PRIVATE KEY-----\nabc\n-----END EC PRIVATE KEY-----\nb", f"a\n{MASK}\nb"),
        ("registry/token-service:1.2", "registry/token-service:1.2"),
        ("https://auth:8080/login", "https://auth:8080/login"),
        ("Bearer x", f"Bearer {MASK}"),
        ("Basic bWU6cHc=", f"Basic {MASK}"),
        ("Basic authentication", "Basic authentication"),
        ("Server=db;Uid=u;Pwd=x y;Port=1", f"Server=db;Uid=u;Pwd={MASK};Port=1"),
        ("Server=db;PWD=x", f"Server=db;PWD={MASK}"),
        ("https://TOKEN@host/repo.git", f"https://{MASK}@host/repo.git"),
        (f"https://{'t' * 40}:x@host", f"https://{MASK}@host"),
        ("https://TOKEN:x-oauth-basic@host", f"https://{MASK}:x-oauth-basic@host"),
        ("postgres://me@corp:x@db", f"postgres://me@corp:{MASK}@db"),
        ("me:x@tcp(db:3306)/shop", f"me:{MASK}@tcp(db:3306)/shop"),
        ("Server=db;Pwd=a b", f"Server=db;Pwd={MASK}"),
        ("Authorization:x", f"Authorization:{MASK}"),
        ("run --password   x", f"run --password   {MASK}"),
        ("sqlcmd -S db -P x", f"sqlcmd -S db -P {MASK}"),
        ("ssh://git@host/repo", "ssh://git@host/repo"),
        ("postgres://shop:a/b+c@db/x", f"postgres://shop:{MASK}@db/x"),
        ("oci://host:5000/app@sha256:ab", "oci://host:5000/app@sha256:ab"),
        ("mysql -h db -pX shop && mkdir -p out", f"mysql -h db -p{MASK} shop && mkdir -p out"),
        (["mysqldump", "-h", "db", "-pX Y", "shop"], ["mysqldump", "-h", "db", f"-p{MASK}", "shop"]),
        (["-uroot", "-pX"], ["-uroot", f"-p{MASK}"]),
        (["redis-cli", "-a", "x", "ping"], ["redis-cli", "-a", MASK, "ping"]),
        ("curl -s -u me:x url", f"curl -s -u me:{MASK} url"),
        (["ssh", "-p22", "host"], ["ssh", "-p22", "host"]),
        ("https://TO/KEN@host", f"https://{MASK}@host"),
        ("git clone https://a1/b2/c3@git.example/o/r.git", f"git clone https://{MASK}@git.example/o/r.git"),
        ("https://a+b/c/@git.example", f"https://{MASK}@git.example"),
        ("amqp://a/B=@10.0.0.1", f"amqp://{MASK}@10.0.0.1"),
        ("https://corp/me:x@host", f"https://{MASK}@host"),
        ("port 1\nrequirepass x\r\nmasterauth 'a b'\n", f"port 1\nrequirepass {MASK}\r\nmasterauth {MASK}\n"),
        ("password x", f"password {MASK}"),
        ("password =\u00a0x\nrequirepass\u00a0x", f"password =\u00a0{MASK}\nrequirepass\u00a0{MASK}"),
        ('a\n\tPassword  "a b" # why\n  auth_pass x;\n', f"a\n\tPassword  {MASK} # why\n  auth_pass {MASK};\n"),
        ("rootpw {SSHA}x\naws_secret_access_key a/b", f"rootpw {MASK}\naws_secret_access_key {MASK}"),
        ("machine h login me password x", f"machine h login me password {MASK}"),
        ("sentinel auth-pass main x", f"sentinel auth-pass main {MASK}"),
        ("CREATE USER me PASSWORD 'a b';", f"CREATE USER me PASSWORD {MASK};"),
        ("create role me with login password 'x'", f"create role me with login password {MASK}"),
        ('echo "requirepass a&b">>conf;reboot', f'echo "requirepass {MASK}">>conf;reboot'),
        ("http://me:12/ab@host http://me:4873@host", f"http://me:{MASK}@host http://me:{MASK}@host"),
        ("redis-cli config set requirepass x", f"redis-cli config set requirepass {MASK}"),
        (["redis-server", "--requirepass", "x"], ["redis-server", "--requirepass", MASK]),
    ],
)
def test_free_text_loses_only_its_secrets(text, shown):
    assert masked(text) == shown


ORDINARY = """\
npm i https://registry.npmjs.org/@scope/pkg https://npm/@scope/pkg https://unpkg.com/react@18/index.js
get https://cdn/pkg@1.2.3 https://cdn/pkg@latest https://git/org/repo@v2 https://localhost/me@example.com
pull https://registry/app:1@sha256:ab docker://library/App@sha256:ab file:///Users/me@corp/x
curl http://api/users/me@example.com s3://bucket/me@example.com https://api/find?who=me@example.com
npm i --registry https://host:4873/@scope http://npm:4873/@scope/pkg http://cdn:8080/npm/pkg@1.2.3/x.js
get https://gitlab/api/v4/users/me@example.com git+https://gitea/org/repo.git@develop s3://bucket/Reports/me@example.com
apt-key update
get_secret db/main
password "$word"
ssl_certificate_key certs/Site.pem;
auth_basic "Restricted area";
Time_Key time
Token expired
grep requirepass /etc/redis.conf
grep -q requirepass && reboot
sed -i 's/^# requirepass .*/maxmemory 1g/' redis.conf
read -p 'Enter password '; rm -r data; echo 'done'
The password must have eight letters.
password must be changed
# password settings
echo "token expired"
proxy_pass http://backend;
fastcgi_pass php:9000;
ssl_certificate_key /etc/ssl/key.pem;
password_encryption scram-sha-256
PasswordAuthentication no
use_token off
auth SHA256
secret {
pass # nothing
requirepass {{ key "redis/password" }}
password ${DB_PASSWORD}
password
next
"""


def test_ordinary_text_is_shown():
    assert masked(ORDINARY).splitlines() == ORDINARY.splitlines()


def with_params(secret, user="public"):
    app = task(
        command=["serve", "${param.db_password}", "--as=${param.user}", "${param.token_file}"],
        env={"DB": "${param.db.pass}"},
        templates=[{"destination": "app.conf", "data": "login ${param.user}/${param.db_password}\nworkers 4\n"}],
    )
    params = {"db_password": secret, "db": {"pass": f"{secret}-too"}, "user": user, "token_file": "/run/where"}
    return job("web", group={"tasks": {"app": app}}, params=params)


def test_no_view_shows_a_secret_parameter_even_once_it_has_left_the_files(project):
    plan, snapshot, results = project.root / "saved.plan", project.root / "snapshot.json", []

    def run(*arguments):
        results.append(project.expect(0, *arguments))
        return results[-1].out

    def views():
        for view in ("json", "markdown", "html"):
            run("plan", "--format", view)
        shown = run("plan", "--out", plan)
        run("show", plan)
        run("apply", plan)
        return shown

    project.declare(with_params("NAMED1"))
    assert all(text in run("show", "web") for text in (f"login public/{MASK}", "/run/where"))
    assert "--as=public" in views()
    run("snapshot", "--out", snapshot)
    assert "NAMED" not in snapshot.read_text() and "No changes" in run("plan", "--snapshot", snapshot)
    project.declare(with_params("NAMED2", "other"))
    run("plan", "--snapshot", snapshot)
    shown = views()
    assert f"login public/{MASK}" in shown and f"login other/{MASK}" in shown and "(sensitive, changed)" in shown
    project.declare(job("web"))
    views()
    run("rollback", "web", "--auto-approve")
    project.declare(with_params("NAMED1") | {"priority": "${param.db_password}"})
    results.append(project.expect(1, "validate"))
    assert [result for result in results if "NAMED" in str(result)] == []


def test_a_parameter_that_is_only_about_a_secret_hides_nothing(project):
    params = {"secrets_backend": "vault", "tokenCommand": "get | sh", "sort_key": "created", "auth": "none"}
    project.declare(job("web", env={f"V{n}": f"${{param.{name}}}" for n, name in enumerate(params)}, params=params))
    assert MASK not in project.expect(0, "plan").out


@pytest.mark.parametrize("is_rotated", [False, True])
def test_a_value_that_becomes_a_secret_parameter_changes_no_job_and_is_not_shown(project, is_rotated):
    """A record of an earlier release does not say either which of its values came from parameters."""
    plain = job("web", env={"DB": "NAMED1"})
    project.declare(plain)
    project.apply()
    project.declare(job("web", env={"DB": "${param.password}"}, params={"password": f"NAMED{1 + is_rotated}"}))
    assert "NAMED" not in project.expect(2 * is_rotated, "plan", "--detailed-exitcode").out
    project.expect(2 * is_rotated, "drift")
    project.apply()
    project.declare(job("web", env={"DB": f"NAMED{1 + is_rotated}"}))
    assert project.is_in_sync()
    project.declare(job("web"))
    assert "NAMED" not in project.expect(0, "plan").out


def test_a_known_value_is_found_line_by_line_and_a_short_one_only_whole():
    key = "first line of a key\nsecond line of it"
    assert without("> second line of it\nred credit", [key, "red", ""]) == f"> {MASK}\n{MASK} credit"


@pytest.mark.parametrize(
    "fields",
    [
        {"command": "serve --password=NAMED"},
        {"command": "mysql -pNAMED"},
        {"env": ["DB_PASSWORD=NAMED"]},
        {"env": {"DB_PASSWORD=NAMED": ""}},
        {"--password=NAMED": None},
        {"kill_timeout": "https://NAMED@host"},
    ],
)
def test_a_mistake_does_not_echo_a_secret(project, fields):
    project.declare(job("web", group={"tasks": {"app": task(**fields)}}))
    (found,) = project.mistakes()
    assert "NAMED" not in found
