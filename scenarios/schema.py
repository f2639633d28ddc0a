"""The JSON Schema of a scenario file, for editors. `python -m scenarios.schema` prints it."""

import json
from typing import Any

from scenarios.loader import INTERNAL_FIELDS
from scenarios.model import Scenario
from scenarios.validation.faults import FILE_KEYS

# pydantic keeps its own words for bounds that stand before a validator.
_BOUNDS = {"ge": "minimum", "le": "maximum"}


def json_schema() -> dict[str, Any]:
    """The models' schema, under the keys and with the short forms that a file has."""
    schema = _for_toml(Scenario.model_json_schema())
    fields, parts = schema["properties"], schema["$defs"]
    keys = {FILE_KEYS.get(f, f): value for f, value in fields.items() if f not in INTERNAL_FIELDS}
    keys["studies"] = {"type": "string", "description": "A table of more candidates."}
    keys["results"] = {"type": "string", "description": "A table of completed studies."}
    limit = keys["limits"]["additionalProperties"]
    keys["limits"]["additionalProperties"] = {"anyOf": [{"type": "number", "minimum": 0}, limit]}
    del parts["Result"], parts["Limit"]["properties"]["max"]["default"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "studyfolio scenario",
        "properties": keys,
    }


def _for_toml(node: Any) -> Any:
    """TOML has no null, so an optional value is simply one that may be left out."""
    if isinstance(node, list):
        return [_for_toml(item) for item in node]
    if not isinstance(node, dict):
        return node
    if {"type": "null"} in node.get("anyOf", ()):
        present = node["anyOf"][0]
        node = {key: value for key, value in node.items() if key not in ("anyOf", "default")}
        node |= present
    return {
        _BOUNDS.get(key, key): _for_toml(value) for key, value in node.items() if key != "title"
    }


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
