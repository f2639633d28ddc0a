import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

from scenarios import examples
from scenarios.schema import json_schema

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs/scenario.schema.json").read_text())


def test_the_published_schema_has_the_keys_that_the_models_have():
    def keys(schema):
        parts = [schema, *schema["$defs"].values()]
        return [{key: v.get("description") for key, v in p["properties"].items()} for p in parts]

    assert keys(PUBLISHED) == keys(json_schema()), "run: make schema"


@pytest.mark.parametrize("name", examples.EXAMPLES)
def test_the_examples_are_valid(name):
    text = Path(examples.__file__).with_name(f"{name}.toml").read_text()
    assert not list(jsonschema.Draft202012Validator(PUBLISHED).iter_errors(tomllib.loads(text)))


@pytest.mark.parametrize(
    "text",
    [
        "budgett = 1",
        "budget = -1",
        "[family.a]\nbias_sd = -1",
        "[limits]\nstaff = 'two'",
        "[[study]]\nname = 'a'\nkind = 'experiment'",
    ],
)
def test_an_editor_would_flag(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(text), PUBLISHED)
