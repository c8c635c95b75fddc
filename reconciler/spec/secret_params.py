"""A job remembers what its secret-looking parameters gave, so that this stays masked once the files have changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from reconciler.spec.base import FieldPath, leaves
from reconciler.spec.job import DERIVED, Job
from reconciler.spec.masked_job import FREE_TEXT, field_among
from reconciler.text.masking import PLACEHOLDER, SHORTEST_SECRET, known_spans, without
from reconciler.text.secret_names import is_harmless


def with_secret_params(job: Job, texts: Iterable[str]) -> Job:
    """With those of the texts that it holds, and no others."""
    texts = sorted(texts)
    held = _held(_free_texts(job).values(), texts) if texts else ()
    return job if held == job.secret_params else job.model_copy(update={"secret_params": held})


def with_secret_params_of(declared: Job, stored: Job, *, as_read: Job | None = None) -> Job:
    """So that the two are equal if they differ only in which of their values came from parameters.

    `as_read` is the stored job from before it was given placeholders for the values that it held in the clear.
    """
    if not (declared.secret_params or stored.secret_params or declared.placeholders):
        return stored
    old, new = _free_texts(stored), _free_texts(declared)
    read = _free_texts(as_read) if as_read else old
    changed = {path: text for path, text in old.items() if new.get(path) != text}
    gone = _held(changed.values(), stored.secret_params)
    unheard_of = {*declared.secret_params} - {*stored.secret_params}

    def has_new_secret(path: FieldPath) -> bool:
        rest = without(old[path], gone)
        if any(one in rest for one in unheard_of) or _count(old[path]) > _count(read[path]):
            return True
        return _count(new.get(path, ""), declared.secret_params) > _count(read[path], gone)

    # Such a field may hold an earlier value that was not known to be a secret, and that overlaps the present one.
    earlier = {line for path in changed if has_new_secret(path) for line in _lines(old[path])}
    earlier.difference_update(*map(_lines, new.values()))
    return with_secret_params(stored, {*declared.secret_params, *gone, *earlier})


def _free_texts(job: Job) -> dict[FieldPath, str]:
    """A list, such as a command, is one text with a line for each item."""
    found = defaultdict(list)
    for path, value in leaves(job.written(exclude=DERIVED)):
        if path[-1] != "from_env" and field_among(FREE_TEXT, path):
            found[path[:-1] if isinstance(path[-1], int) else path].append(str(value))
    return {path: "\n".join(items) for path, items in found.items()}


def _held(fields: Collection[str], texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(text for text in texts if any(known_spans(field, [text]) for field in fields))


def _count(text: str, secret_params: Collection[str] = ()) -> int:
    """How many secrets it is known to hold."""
    return len(known_spans(text, secret_params)) + len(PLACEHOLDER.findall(text))


def _lines(text: str) -> Iterator[str]:
    lines = map(str.strip, text.splitlines())
    return (line for line in lines if len(line) >= SHORTEST_SECRET and not is_harmless(line))
