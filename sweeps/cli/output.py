"""Results on standard output, for people or as JSON."""

import json
import math
from typing import Any

from ..report.text import printable


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def output(as_json: bool, result: dict[str, Any], text: str) -> None:
    print(json.dumps(_finite(result), indent=2) if as_json else printable(text), flush=True)
