"""Parts of a text, each as its start and its end."""

from collections.abc import Iterable, Iterator, Mapping

Span = tuple[int, int]


def merged(spans: Iterable[Span], *, touching: bool = True) -> list[Span]:
    """In order, with those that overlap as one."""
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start < found[-1][1] + touching:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found


def gaps(span: Span, taken: Iterable[Span]) -> Iterator[Span]:
    """What `taken`, which are in order, leave of the span."""
    start, end = span
    for low, high in (*taken, (end, end)):
        if start < min(low, end):
            yield start, min(low, end)
        start = max(start, high)


def spliced(text: str, parts: Mapping[Span, object]) -> str:
    """The text with each of these parts replaced. They must not overlap."""
    pieces, done = list[str](), 0
    for start, end in sorted(parts):
        pieces += text[done:start], str(parts[start, end])
        done = end
    return "".join(pieces) + text[done:] if parts else text
