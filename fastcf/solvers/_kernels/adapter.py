"""Calling Numba's machine code as a job calls any kernel: with an array of the `View`s of _views.pxi."""

from typing import Any, NewType

from llvmlite import binding, ir
from numba import from_dtype, types

from fastcf._runtime.jobs import GO_ON, OUT_OF_BOUNDS, Operand

First = NewType("First", int)  # the first of a slice of `numbers`; a plain `int` gets its length

_WORD = ir.IntType(64)
_STATUS = ir.IntType(32)
_DATA, _ITEMSIZE, _SHAPE, _STRIDES, _VIEW_WORDS = 0, 1, 2, 6, 10


def numba_type(annotation: Any, operand: Operand) -> Any:
    """An array passes for contiguous. A kernel that may get a slice of a later axis indexes it by `pitch`."""
    if annotation in (int, First):
        return types.intp
    return types.float64 if annotation is float else types.Array(from_dtype(operand.dtype), len(operand.shape), "C")


def adapter(compiled: Any, annotations: list[Any]) -> tuple[int, object]:
    """The address of a function that unpacks views and calls what Numba compiled, and the owner of its code.

    It is not optimised. Doing the same within Numba would compile each kernel twice.
    """
    context, signature = compiled.target_context, compiled.signature
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(_STATUS, [_WORD.as_pointer()] * 2), "adapter")
    builder = ir.IRBuilder(function.append_basic_block())
    arguments = []
    for position, (annotation, kind) in enumerate(zip(annotations, signature.args, strict=True)):
        view = builder.gep(function.args[0], [_WORD(position * _VIEW_WORDS)])
        arguments.append(_unpacked(context, builder, view, annotation, kind))
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    callee_type = context.call_conv.get_function_type(signature.return_type, signature.args)
    callee = builder.inttoptr(_WORD(address), callee_type.as_pointer())
    status, result = context.call_conv.call_function(builder, callee, signature.return_type, signature.args, arguments)
    outcome = _STATUS(GO_ON) if signature.return_type == types.none else builder.trunc(result, _STATUS)
    builder.ret(builder.select(status.is_error, _STATUS(OUT_OF_BOUNDS), outcome))
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(opt=0, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    return engine.get_function_address("adapter"), engine


def _unpacked(context: Any, builder: Any, view: Any, annotation: Any, kind: Any) -> Any:
    def word(index: int) -> Any:
        return builder.load(builder.gep(view, [_WORD(index)]))

    if annotation in (int, First):
        return word(_SHAPE if annotation is int else _DATA)
    if annotation is float:
        return builder.load(builder.inttoptr(word(_DATA), ir.DoubleType().as_pointer()))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(word(_DATA), array.data.type)
    shape, strides = ([word(first + axis) for axis in range(kind.ndim)] for first in (_SHAPE, _STRIDES))
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=word(_ITEMSIZE), meminfo=None)
    return array._getvalue()
