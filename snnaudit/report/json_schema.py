"""The JSON Schema of report.json. Run as a module, this prints docs/report.schema.json."""

import json

from snnaudit.schema.result import Result


def render_schema() -> str:
    schema = Result.model_json_schema(mode="serialization")
    # Later releases add keys under the same schema number, so a validator must allow unknown ones.
    for record in (schema, *schema["$defs"].values()):
        record.pop("additionalProperties", None)
    schema |= {"title": "snnaudit report", "required": ["schema", *schema["required"]]}
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | schema, indent=1) + "\n"


if __name__ == "__main__":
    print(render_schema(), end="")
