"""Compiles a recorded kernel again, from its Triton IR, into `trial.cubin` in the working folder.

The arguments are the record's file and, for anything but a control, a `maxnreg`. Nothing is launched.
"""

import importlib
import json
import sys
from pathlib import Path


def main(record: str, maxnreg: str = "") -> None:
    kernel = json.loads(Path(record).read_text())["kernel"]
    sys.path[:] = kernel["path"]
    triton = importlib.import_module("triton")
    target = importlib.import_module("triton.backends.compiler").GPUTarget(**kernel["metadata"]["target"])

    def frozen(value: object) -> object:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    options = {key: frozen(value) for key, value in kernel["metadata"].items()}
    options["num_warps"] = kernel["asked_warps"] or options["num_warps"]
    if maxnreg:
        options["maxnreg"] = int(maxnreg)
    Path("trial.ttir").write_text(kernel["ttir"])
    Path("trial.cubin").write_bytes(triton.compile("trial.ttir", target, options).kernel)


main(*sys.argv[1:])
