"""Records each kernel that Triton compiles or takes from its cache, in a run that regguard gates.

regguard puts this folder first on PYTHONPATH, so every Python of the run starts here. Nothing is
imported before Triton is. record.rs reads what this writes.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

RUN = os.environ.get("REGGUARD_RUN", "")


def leave(name: str, content: bytes) -> None:
    """The file appears whole or not at all. A draft that stays tells of a lost record."""
    try:
        folder = os.path.join(RUN, "triton")
        draft = os.path.join(folder, name + ".draft")
        with open(draft, "wb") as file:
            file.write(content)
        os.replace(draft, os.path.join(folder, name))
    except OSError as error:
        print("regguard: cannot record Triton's work:", error, file=sys.stderr)


def mark() -> None:
    """Says that this process is recorded."""
    leave(str(os.getpid()) + ".attached", b"")


def spell(value: "Any") -> "Any":
    """Text, or for a tuple a list."""
    if type(value).__name__ == "constexpr":
        return spell(value.value)
    if isinstance(value, (tuple, list)):
        return [spell(item) for item in value]
    if isinstance(value, (set, frozenset)):
        return sorted((spell(item) for item in value), key=str)
    if callable(value) and hasattr(value, "__name__"):
        return str(value.__name__)
    return repr(value) if isinstance(value, str) else str(value)


def asked_warps(kernel: "Any") -> "int | None":
    """The metadata's count has those too that the compiler adds when it specialises warps."""
    import re

    found = re.search(r'"ttg\.num-warps" = (\d+)', kernel.asm.get("ttgir", ""))
    return int(found[1]) if found else None


def tuned_names() -> "list[str] | None":
    """The constexprs that the configurations give, where an autotuner asked for this compile."""
    frame: Any = sys._getframe()
    # Reading a frame's locals keeps them alive, so only Triton's own are read.
    module = os.path.join("triton", "runtime", "autotuner.py")
    while frame:
        if frame.f_code.co_filename.endswith(module) and hasattr(frame.f_locals.get("self"), "configs"):
            return sorted({name for config in frame.f_locals["self"].configs for name in config.kwargs})
        frame = frame.f_back
    return None


def describe(kernel: "Any") -> "dict[str, Any]":
    source = kernel.src
    # A kernel that is compiled from IR has no Python function.
    jit = getattr(source, "fn", None)
    declared = [(one.name, one.is_constexpr) for one in jit.params] if jit else []
    return {
        "function": jit and jit.fn.__qualname__,
        "file": jit and os.path.abspath(jit.fn.__code__.co_filename),
        "parameters": [
            {"name": str(name), "is_constexpr": is_constexpr, "type": source.signature.get(name)}
            for name, is_constexpr in declared or [(name, False) for name in source.signature]
        ],
        "constants": [[path, spell(value)] for path, value in source.constants.items()] if jit else [],
        "attributes": list(source.attrs.items()) if jit else [],
        "asked_warps": asked_warps(kernel),
        "metadata": kernel.metadata._asdict(),
        # With these, a fix is tried apart from the program.
        "python": sys.executable,
        "path": [os.path.abspath(folder) for folder in sys.path],
        "tuned": tuned_names(),
        "ttir": kernel.asm.get("ttir"),
    }


def record(triton: "ModuleType", kernel: "Any") -> None:
    """One line of JSON, then the binary, since the run may delete its cache. Or else the error."""
    import json

    def plain(value: object) -> object:
        return getattr(value, "__dict__", None) or str(value)

    version = str(getattr(triton, "__version__", ""))
    try:
        line = json.dumps({"version": version, "kernel": describe(kernel)}, default=plain)
        content = line.encode() + b"\n" + kernel.kernel
    except Exception as error:  # noqa: BLE001 - The user's program must go on.
        content = json.dumps({"version": version, "error": repr(error)}).encode() + b"\n"
    leave(os.urandom(8).hex() + ".kernel", content)


def attach(triton: "ModuleType") -> None:
    """Triton makes one CompiledKernel for each compile and each cache hit.

    Its compilation listener is told the same, but there is only one, and that is the user's to set.
    """
    compiled = getattr(sys.modules.get("triton.compiler"), "CompiledKernel", None)
    if compiled is None:
        # Other packages have this name too. A Triton that cannot be followed leaves an error.
        if hasattr(triton, "jit"):
            record(triton, None)
        return
    import functools

    original = compiled.__init__

    @functools.wraps(original)
    def init(self: object, *args: object, **kwargs: object) -> None:
        original(self, *args, **kwargs)
        record(triton, self)

    compiled.__init__ = init
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=mark)


class Finder:
    """Lets the other finders find Triton, and attaches once it is imported."""

    is_searching = False

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "triton" or self.is_searching:
            return None
        self.is_searching = True
        try:
            finders = [one for one in sys.meta_path if hasattr(one, "find_spec")]
            spec = next(filter(None, (one.find_spec(name, path, target) for one in finders)), None)
        finally:
            self.is_searching = False
        loader: Any = spec and spec.loader
        if hasattr(loader, "exec_module") and hasattr(loader, "__dict__"):
            execute = loader.exec_module

            def exec_module(module: "ModuleType") -> None:
                # A zip file's loader serves all of its modules.
                if module.__name__ != name:
                    execute(module)
                    return
                mark()
                execute(module)
                attach(module)

            loader.exec_module = exec_module
        return spec


def step_aside() -> None:
    """Leaves sys.path as it would have been, and runs the sitecustomize that this one hides."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if RUN and "triton" in sys.modules:
    mark()
    attach(sys.modules["triton"])
elif RUN:
    sys.meta_path.insert(0, Finder())
step_aside()
