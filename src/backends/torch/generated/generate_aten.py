"""Writes what is made from ATen's schemas. `src/ops` must be on PYTHONPATH."""

import argparse
import json
import re
import sys
from pathlib import Path

from aten_codegen import cpp, rules, schemas, stub
from codegen.files import write_changed
from schema import OPERATORS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("torch_folder", type=Path, help="PyTorch's Python package")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="operator names, split by commas or semicolons")
    arguments = parser.parse_args()

    native_names = {operator.name for operator in OPERATORS}
    found = rules.catalog(schemas.read(arguments.torch_folder), native_names)
    names = re.findall(r"[^,;\s]+", arguments.only)
    try:
        operators = rules.select(found, names or found.operators, native_names)
    except ValueError as error:
        sys.exit(str(error))
    files = {
        "table.cc": cpp.table(operators),
        "include/infini/ops/aten.h": cpp.header(operators),
        "_aten_ops.pyi": stub.stub(operators),
        "left_out.json": json.dumps(found.left_out, indent=1),
    }
    write_changed(arguments.folder, files)


if __name__ == "__main__":
    main()
