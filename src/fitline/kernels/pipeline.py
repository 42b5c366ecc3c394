"""How Numba turns a kernel and its helpers into machine code. Numba's own way takes over twice as long.

It would optimise each helper and generate its code, then do both again in every caller, up to the kernel. Here a
helper goes only as far as LLVM's instructions, and the kernel is optimised once, as a whole. The passes for
closures, `with` blocks and array expressions are left out too, since kernels have none.
"""

# mypy: disable-error-code="attr-defined"
from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import compiler, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from fitline.kernels import intrinsics  # noqa: F401

# No `fastmath`, which erases the error terms, and no `parallel`, which is unsafe under fork.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _HelperCode(JITCodeLibrary):  # type: ignore[misc]
    """One function's instructions, and a list of the libraries that it calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True


class _KernelCode(JITCodeLibrary):  # type: ignore[misc]
    _optimize_functions = _HelperCode._optimize_functions

    def finalize(self) -> None:
        # A library is linked before those that it calls, or they would be dropped as unused.
        self._linking_libraries = list(reversed(_callees_first(self, {})))
        super().finalize()

    def _optimize_final_module(self) -> None:
        made = self._codegen._module_pass_manager()
        passes, *builder = made if isinstance(made, tuple) else [made]  # Numba 0.61 has no builder
        passes.run(self._final_module, *builder)


def _callees_first(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    for callee in library._linking_libraries:
        if callee not in found:
            if isinstance(callee, _HelperCode):
                _callees_first(callee, found)
            found[callee] = None
    return found


class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        state = self.state
        kind = _HelperCode if state.flags.no_compile else _KernelCode
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        manager = PassManager("fitline")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


def _plain(kind: Any) -> Any:
    """Numba gives each constant a type of its own, which would have a helper compiled once for each."""
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.Tuple([_plain(part) for part in kind])
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([_plain(part) for part in kind], kind.instance_class)
    return types.unliteral(kind)


def register_helper(function: Callable[..., Any], source: Callable[..., Any], inline: bool) -> None:
    """Have a kernel's calls to `function` run `source`."""
    parameters = inspect.signature(source)

    @cache
    def compiled(kinds: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        options = OPTIONS | {"nopython": True, "no_cpython_wrapper": True, "forceinline": inline}
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, source, kinds, None, flags, {}, pipeline_class=Pipeline)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            kinds = tuple(map(_plain, parameters.bind(*args, **keywords).args))
            return compiled(kinds).signature.replace(pysig=parameters)

    def lower(context: Any, builder: Any, called: Any, args: Any) -> Any:
        callee = compiled(tuple(called.args))
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, called, args)

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lower)
