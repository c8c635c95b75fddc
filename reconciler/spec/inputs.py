"""What the files are read with, and what is remembered of that from one apply to the next."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from reconciler.frozen import frozen
from reconciler.spec.config import DEFAULT_INCLUDE


@frozen()
class Inputs:
    """The variables and the `include` patterns that the files were read with."""

    variables: Mapping[str, Any] = field(default_factory=dict)
    """Those that were given, with a placeholder for each sensitive value."""
    as_text: tuple[str, ...] = ()
    """Those of them that did not come from a file, and so are never template code."""
    include: tuple[str, ...] = DEFAULT_INCLUDE


@frozen()
class Earlier:
    """What is known before the files are read. Without the cluster, that is nothing."""

    applied: Inputs = field(default_factory=Inputs)
    reused: Inputs = field(default_factory=Inputs)
    """Its variables stand where none is given, unless there is a --var-file."""
    salt: str = ""
