"""Write the operation table from the installed torch: `python tools/generate_operations.py`."""

from pathlib import Path

import torch
from operation_table.catalog import public_names
from operation_table.describe import describe

from flake8_torchsync.knowledge.operations.model import Operation, Parameter

TABLE = Path(__file__).parents[1] / "src/flake8_torchsync/knowledge/operations/table.tsv"
FLAGS = ("factory", "takes_tensor", "tensor_only")
COLUMNS = ("name", "result", "memory", "dtype", "rank", "flags", "dim", "sizes_from", "numbers")


def spell(parameter: Parameter) -> str:
    name, position = parameter
    return name if position is None else f"{name}@{position}"


def row(operation: Operation) -> str:
    cells = (
        *operation[:5],
        " ".join(flag for flag in FLAGS if getattr(operation, flag)),
        spell(operation.dim) if operation.dim else "",
        "" if operation.sizes_from is None else str(operation.sizes_from),
        " ".join(map(spell, operation.numbers)),
    )
    return "\t".join(cell or "-" for cell in cells)


def main() -> None:
    version = torch.__version__.partition("+")[0]
    rows = [row(describe(name)) for name in public_names()]
    header = [
        f"# Written by tools/generate_operations.py from torch {version}.",
        "# " + "\t".join(COLUMNS),
    ]
    TABLE.write_text("\n".join([*header, *rows, ""]), encoding="utf-8", newline="\n")
    print(f"{len(rows)} operations in {TABLE}")


if __name__ == "__main__":
    main()
