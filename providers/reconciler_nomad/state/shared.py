"""What all workspaces share, as variables in a Nomad namespace of its own.

Nomad denies a variable whether or not it exists. But whoever may list jobs everywhere can see that namespace, and so
knows whether there is anything to be denied. For other tokens, the publisher leaves a sign beside their own state.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from reconciler.plugins import Entry, ProviderError, Write
from reconciler_nomad.api.client import Client, ForbiddenError, in_parallel
from reconciler_nomad.api.variables import Variables, path_part
from reconciler_nomad.state.store import ROOT, DamagedVariableError, VariableStore

NAMESPACE = "reconciler-shared"
_POLICY = "policy"
_SIGN = f"{ROOT}/~~published"  # no workspace's name is spelt like this


def sees_every_namespace(client: Client) -> bool:
    """Nomad silently leaves out what a token may not see. Only `namespace "*"` covers a new name."""
    try:
        client.get("allocations", namespace="reconciler-probe-for-any-namespace", per_page=1)
    except ForbiddenError:
        return False
    return True


def put_up_signs(client: Client, namespaces: Collection[str] | None) -> None:
    """Wherever a workspace is likely to keep its state. Not everywhere, as a namespace with one cannot be deleted."""
    found = [(one["Namespace"], one["Path"]) for one in client.every("vars", prefix=f"{ROOT}/", namespace="*")]
    signed, in_use = ({name for name, path in found if (path == _SIGN) is is_sign} for is_sign in (True, False))
    wanted = set() if namespaces is None else {"default", *namespaces, *in_use}
    refused = []
    for name in sorted(wanted ^ signed):
        try:
            if name in wanted:
                Variables(client, name).write(_SIGN, {"namespace": NAMESPACE})
            else:
                Variables(client, name).delete(_SIGN)
        except ForbiddenError:
            refused.append(name)
    if refused:
        raise ProviderError(f"the token lacks 'write' or 'destroy' on the variable {_SIGN} in {', '.join(refused)}")


class _OneKey(VariableStore):
    """A key with its chunks under one path, which an ACL policy can name."""

    def __init__(self, variables: Variables, key: str) -> None:
        super().__init__(variables, "", "")
        self.folder = path_part(key, 80)
        self._chunks = f"{self.folder}/chunks/"

    def path(self, key: str) -> str:
        return f"{self.folder}/value"


class SharedVariables:
    """The `SharedStore`."""

    def __init__(self, client: Client, workspace: str) -> None:
        self._client, self._variables = client, Variables(client, NAMESPACE)
        self.tenant = f"{client.namespace}/{workspace}"

    def read(self, keys: Sequence[str]) -> Mapping[str, Entry]:
        if _POLICY in keys and not self._is_set_up():
            return {}
        found = {key: entry for key, entry in zip(keys, in_parallel(self._get, keys), strict=True) if entry}
        if _POLICY in found and not sees_every_namespace(self._client):
            raise ProviderError(
                "teams share this cluster under a published policy, and the token cannot count what they use; "
                """it lacks 'list-jobs' and 'read-job' in namespace "*\""""
            )
        return found

    def write(self, write: Write) -> None:
        if not (write.revision or self._is_set_up()):
            raise ProviderError(
                f"a policy is published in a namespace; make it with 'nomad namespace apply {NAMESPACE}'"
            )
        with self._opened(write.key, "'write' and 'destroy'") as store:
            store.write([write])

    def _get(self, key: str) -> Entry | None:
        with self._opened(key, "'read'") as store:
            try:
                return store.get(key)
            except DamagedVariableError:  # a team may write anything there, which must not stop the others
                head = self._variables.read(store.path(key))
                return Entry("damaged", head.revision) if head else None

    def _is_set_up(self) -> bool:
        try:
            return self._client.find(f"namespace/{NAMESPACE}") is not None
        except ForbiddenError:
            # A token that sees all others has a rule for this very one.
            return sees_every_namespace(self._client) or self._finds_sign()

    def _finds_sign(self) -> bool:
        try:
            return Variables(self._client, self._client.namespace).read(_SIGN) is not None
        except ForbiddenError:  # it is confined to its own workspace's paths, and `observe` warns of it
            return False

    @contextmanager
    def _opened(self, key: str, capabilities: str) -> Iterator[VariableStore]:
        store = _OneKey(self._variables, key)
        try:
            yield store
        except ForbiddenError as error:
            raise ProviderError(
                "teams share this cluster under a published policy, and the token lacks "
                f'{capabilities} on the variables "{store.folder}/*" in the namespace {NAMESPACE}'
            ) from error
