"""From the pattern records: the tables of patterns and transform ops, and their reference."""

import textwrap
from collections import namedtuple

from . import dags
from .records import Record, Records, is_a, markdown_page, python_module, python_table

# It prints as a call of the class of this name in mps_opt.rewrite.anchors.
Stretch = namedtuple("Stretch", "first later steps")


def _stretch(record: Record) -> Stretch:
    return Stretch(tuple(record["first"]), tuple(record["later"]), record["steps"])


def _row(records: Records, record: Record) -> str:
    fields = {
        "name": record["name"],
        "group": records.resolve(record["group"])["name"],
        "summary": record["summary"],
        "benefit": record["benefit"],
    }
    if is_a(record, "Pats"):
        rules = tuple(dags.rule(records, record["name"], rule) for rule in record["rules"])
        fields["roots"] = tuple(dict.fromkeys(rule.source.name for rule in rules))
        fields["rules"] = rules
    else:
        fields["roots"] = tuple(record["roots"])
        fields["implementation"] = record["implementation"]
        fields["any_operand_from"] = tuple(record["anyOperandFrom"])
        fields["every_operand_from"] = tuple(record["everyOperandFrom"])
        fields["anchor"] = tuple(_stretch(records.resolve(each)) for each in record["anchor"])
    if is_a(record, "Tunes"):
        fields["is_tuning"] = True
    if record["parameter"]:
        fields["parameter"] = (record["parameter"], record["parameterDefault"])
    given = (f"{key}={value!r}" for key, value in fields.items() if value != ())
    return f"PatternSpec({', '.join(given)})"


def _transform_row(record: Record) -> str:
    flags = bool(record["takesHandle"]), bool(record["hasRegion"])
    attributes = tuple(record["stringAttributes"]), tuple(record["integerAttributes"])
    return f"TransformOpSpec{(record['parent'], *flags, *attributes)!r}"


def _entry(record: Record) -> str:
    parts = [f"### `{record['name']}`", f"{record['summary']}."]
    parts.append(textwrap.dedent(record["description"]).strip())
    if record["parameter"]:
        parts.append(f"Parameter: `{record['parameter']}` (default {record['parameterDefault']}).")
    return "\n\n".join(filter(None, parts))


def generate() -> dict[str, str]:
    records = Records("TransformOps/TransformOps.td")
    patterns = sorted(records.instances("NamedPattern"), key=lambda record: record["name"])
    rows = {record["name"]: _row(records, record) for record in patterns}
    if len(rows) != len(patterns):
        raise SystemExit("two patterns have the same name")
    page = ["# Patterns"]
    for group in records.instances("PatternGroup"):
        page.append(f"## Group `{group['name']}`")
        page += [_entry(p) for p in patterns if p["group"]["def"] == group["!name"]]
    structure = [op for op in records.instances("TransformOp") if ".mps." not in op["opName"]]
    page += [
        "## Transform ops",
        "Beside these, each pattern is `transform.apply_patterns.mps.<name>`.",
    ]
    page.append("\n".join(f"- `{op['opName']}`: {op['summary']}." for op in structure))
    transform_ops = {op["opName"]: _transform_row(op) for op in records.instances("TransformOp")}
    return {
        "python/mps_opt/passes/_patterns_gen.py": python_module(
            "from ..rewrite.anchors import Stretch\n"
            "from ..rewrite.dag import Call, Leaf, Op, Rule\nfrom .spec import PatternSpec",
            python_table("PATTERNS", "PatternSpec", rows),
        ),
        "python/mps_opt/dialects/_transform_gen.py": python_module(
            "from .spec import TransformOpSpec",
            python_table("TRANSFORM_OPS", "TransformOpSpec", transform_ops),
        ),
        "docs/reference/patterns.md": markdown_page("\n\n".join(page)),
    }
