"""Derive the NCBI preset's JSON Schemas from NCBI's OpenAPI description of the Datasets API.

    python scripts/derive_ncbi_schemas.py datasets.openapi.yaml

The description is published in https://github.com/ncbi/datasets. Run this after an NCBI release,
and commit the two files that it rewrites.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import yaml

PRESET = Path(__file__).resolve().parents[1] / "python" / "cdm_jsonl" / "presets" / "ncbi_datasets"
COMPONENTS = {
    "annotation_report": "v2reportsGenomeAnnotationReportPage",
    "dataset_report": "v2reportsAssemblyDataReport",
}
DIALECT = "https://json-schema.org/draft/2020-12/schema"

# NCBI writes 64-bit integers as strings. The columns stay text, labelled `string (integer)`.
RENAMED_FORMATS = {"uint64": "integer"}
KEPT_KEYWORDS = {"type", "format", "enum", "properties", "items"}
ANNOTATIONS = {"title", "description", "default", "example", "deprecated"}


def inline(node: dict[str, Any], components: dict[str, Any], parents: tuple[str, ...]) -> dict[str, Any]:
    """A node with its references followed, cut down to names, types, enums and formats."""
    if "$ref" in node:
        name = node["$ref"].removeprefix("#/components/schemas/")
        if name in parents:
            raise SystemExit(f"{' > '.join(parents)} refers back to {name}, which no table can hold")
        return inline(components[name], components, (*parents, name))
    if unknown := node.keys() - KEPT_KEYWORDS - ANNOTATIONS:
        raise SystemExit(f"{parents[-1]} uses {', '.join(sorted(unknown))}, which this script would lose")

    schema = {keyword: node[keyword] for keyword in ("type", "enum") if keyword in node}
    if "format" in node:
        schema["format"] = RENAMED_FORMATS.get(node["format"], node["format"])
    if "items" in node:
        schema["items"] = inline(node["items"], components, parents)
    if "properties" in node:
        schema["properties"] = {name: inline(child, components, parents) for name, child in node["properties"].items()}
    return schema


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("openapi", type=Path, help="NCBI's datasets.openapi.yaml")
    parser.add_argument("--output-dir", type=Path, default=PRESET, help="default: the preset's own folder")
    arguments = parser.parse_args()

    components = yaml.load(arguments.openapi.read_bytes(), yaml.CSafeLoader)["components"]["schemas"]
    for table, component in COMPONENTS.items():
        schema = {"$schema": DIALECT, **inline(components[component], components, (component,))}
        path = arguments.output_dir / f"{table}.schema.json"
        path.write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")
        print(path)


if __name__ == "__main__":
    main()
