"""Writes what is made from the schema: python generate.py OUTPUT_FOLDER."""

import sys
from pathlib import Path

from codegen import cpp_api, cpp_schema, python_stub, reference, torch_schema
from codegen.files import write_changed
from schema import FAMILIES, OPERATORS, PRIMITIVES


def main() -> None:
    folder = Path(sys.argv[1])
    files = {
        "include/infini/ops/operators.h": cpp_api.header(OPERATORS),
        "src/ops/operators.cc": cpp_api.source(OPERATORS),
        **{
            f"src/ops/args/{op.name}.h": cpp_schema.args_header(op) for op in OPERATORS + PRIMITIVES
        },
        "src/ops/checks.h": cpp_schema.checks_header(OPERATORS),
        "src/ops/schemas.cc": cpp_schema.tables(OPERATORS),
        "src/ops/primitive_checks.h": cpp_schema.checks_header(PRIMITIVES),
        "src/ops/primitive_schemas.cc": cpp_schema.primitive_tables(PRIMITIVES, len(OPERATORS)),
        "python/ops.pyi": python_stub.stub(OPERATORS),
        "python/_torch_schemas.json": torch_schema.table(OPERATORS),
        "docs/operators.md": reference.page(FAMILIES),
    }
    write_changed(folder, files)


if __name__ == "__main__":
    main()
