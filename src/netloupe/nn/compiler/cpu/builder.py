"""A typed wrapper over llvmlite's builder, so that generated code reads as arithmetic.

`for i in f.range(n)` runs its Python body once, and what the body emits runs n times.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Generic, Self, TypeVar, get_type_hints

from llvmlite import ir
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from netloupe.nn.compiler.cpu.machine import Machine

INT, INT32, BIT = ir.IntType(64), ir.IntType(32), ir.IntType(1)
FLOAT, POINTER, VOID = ir.FloatType(), ir.PointerType(), ir.VoidType()


class IrValue:
    """A value in the generated code."""

    def __init__(self, f: Function, value: ir.Value) -> None:
        self.f, self.value = f, value

    def wrap(self, other: Any) -> ir.Value:
        return other.value if isinstance(other, IrValue) else ir.Constant(self.value.type, other)

    def replace_if(self, condition: ir.Value, instead: Self | float) -> Self:
        """Return `instead` where the condition holds, and this elsewhere."""
        return type(self)(self.f, self.f.builder.select(condition, self.wrap(instead), self.value))


def _operator(name: str, swap: bool = False, **options: Any) -> Callable[[T, Any], T]:
    def operator(self: T, other: Any) -> T:
        a, b = (self.wrap(other), self.value) if swap else (self.value, self.wrap(other))
        return type(self)(self.f, getattr(self.f.builder, name)(a, b, **options))

    return operator


def _comparison(name: str, relation: str) -> Callable[[IrValue, Any], ir.Value]:
    return lambda self, other: getattr(self.f.builder, name)(relation, self.value, self.wrap(other))


T = TypeVar("T", bound=IrValue)
Case = TypeVar("Case")


class Int(IrValue):
    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __floordiv__, __rfloordiv__ = _operator("udiv"), _operator("udiv", swap=True)
    __mod__, __and__, __or__ = _operator("urem"), _operator("and_"), _operator("or_")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr")
    __lt__, __le__ = _comparison("icmp_signed", "<"), _comparison("icmp_signed", "<=")
    __gt__, __ge__ = _comparison("icmp_signed", ">"), _comparison("icmp_signed", ">=")
    equals, not_equal = _comparison("icmp_signed", "=="), _comparison("icmp_signed", "!=")

    def at_most(self, limit: Int | int) -> Int:
        return self.replace_if(self > limit, limit)

    def address(self) -> Address:
        return Address(self.f, self.f.builder.inttoptr(self.value, POINTER))


class Vector(IrValue):
    """A register of floats. Products and sums may fuse; nothing else is reordered."""

    __add__ = __radd__ = _operator("fadd", flags=["contract"])
    __mul__ = __rmul__ = _operator("fmul", flags=["contract"])
    __sub__ = _operator("fsub", flags=["contract"])
    __rsub__ = _operator("fsub", swap=True, flags=["contract"])
    __truediv__, __rtruediv__ = _operator("fdiv"), _operator("fdiv", swap=True)
    __lt__, __le__ = _comparison("fcmp_ordered", "<"), _comparison("fcmp_ordered", "<=")
    __gt__, __ge__ = _comparison("fcmp_ordered", ">"), _comparison("fcmp_ordered", ">=")

    def __neg__(self) -> Vector:
        return Vector(self.f, self.f.builder.fneg(self.value))

    def call(self, intrinsic: str) -> Vector:
        return Vector(self.f, self.f.intrinsic(intrinsic, self.f.vector, self.value))

    def bits(self) -> Int:
        return Int(self.f, self.f.builder.bitcast(self.value, ir.VectorType(INT32, self.f.lanes)))

    def with_bits(self, bits: Int) -> Vector:
        return Vector(self.f, self.f.builder.bitcast(bits.value, self.f.vector))

    def shuffle(self, other: Vector, picks: Sequence[int]) -> Vector:
        mask = ir.Constant(ir.VectorType(INT32, len(picks)), list(picks))
        return Vector(self.f, self.f.builder.shuffle_vector(self.value, other.value, mask))


Count = Int | int | None
"""How many lanes of a vector are wanted. None is all; the others are never touched in memory."""


class Address(IrValue):
    """An address. Arithmetic on it counts floats."""

    def _element(self, index: Int | int, type_: ir.Type) -> ir.Value:
        return self.f.builder.gep(self.value, [self.f.int(index).value], source_etype=type_)

    def __add__(self, floats: Int | int) -> Address:
        return Address(self.f, self._element(floats, FLOAT))

    def __getitem__(self, index: Int | int) -> Int:
        """Read the memory as 64-bit integers."""
        return Int(self.f, self.f.builder.load(self._element(index, INT), typ=INT))

    def __setitem__(self, index: Int | int, value: Int) -> None:
        self.f.builder.store(value.value, self._element(index, INT))

    def is_not_null(self) -> ir.Value:
        return self.f.builder.icmp_unsigned("!=", self.value, ir.Constant(POINTER, None))

    def broadcast(self) -> Vector:
        return self.f.splat(self.f.builder.load(self.value, typ=FLOAT))

    def load(self, count: Count = None) -> Vector:
        f = self.f
        if count is None:
            return Vector(f, f.builder.load(self.value, typ=f.vector, align=4))
        arguments = self.value, INT32(4), f.first_lanes(count), f.constant(0).value
        return Vector(f, f.intrinsic(f"masked.load.v{f.lanes}f32.p0", f.vector, *arguments))

    def store(self, vector: Vector, count: Count = None) -> None:
        f = self.f
        if count is None:
            f.builder.store(vector.value, self.value, align=4)
        elif isinstance(count, int) and count == 1:
            f.builder.store(f.builder.extract_element(vector.value, INT32(0)), self.value)
        else:
            arguments = vector.value, self.value, INT32(4), f.first_lanes(count)
            f.intrinsic(f"masked.store.v{f.lanes}f32.p0", VOID, *arguments)


class Variable(Generic[T]):
    """A value that changes as the generated code runs."""

    def __init__(self, start: T) -> None:
        self._start, self._builder = start, start.f.builder
        with self._builder.goto_entry_block():
            self.slot = self._builder.alloca(start.value.type)
        self.set(start)

    def get(self) -> T:
        return type(self._start)(self._start.f, self._builder.load(self.slot))

    def set(self, value: T) -> None:
        self._builder.store(value.value, self.slot)


class Function:
    """An LLVM function that is being written. It returns nothing."""

    def __init__(self, module: ir.Module, name: str, types: list[ir.Type], machine: Machine):
        self.module, self.machine, self.lanes = module, machine, machine.lanes
        self.vector = ir.VectorType(FLOAT, machine.lanes)
        self.function = ir.Function(module, ir.FunctionType(VOID, types), name)
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        body = self.function.append_basic_block()
        self.builder.branch(body)
        self.builder.position_at_end(body)

    def int(self, value: Int | int) -> Int:
        return value if isinstance(value, Int) else Int(self, INT(value))

    def constant(self, value: float) -> Vector:
        return Vector(self, ir.Constant(self.vector, float(value)))

    def first_lanes(self, count: Any) -> ir.Value:
        """Return a mask that is true in the first `count` lanes."""
        if not isinstance(count, Int):
            flags = [lane < count for lane in range(self.lanes)]
            return ir.Constant(ir.VectorType(BIT, self.lanes), flags)
        indices = Vector(self, ir.Constant(self.vector, [float(i) for i in range(self.lanes)]))
        return indices < self.splat(self.builder.sitofp(count.value, FLOAT))

    def splat(self, scalar: ir.Value) -> Vector:
        """Return a vector with one float in every lane."""
        first = self.builder.insert_element(ir.Constant(self.vector, None), scalar, INT32(0))
        return Vector(self, first).shuffle(Vector(self, first), [0] * self.lanes)

    def intrinsic(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        type_ = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.{name}"
        declared = self.module.globals.get(name) or ir.Function(self.module, type_, name)
        return self.builder.call(declared, arguments)

    def call(self, callee: Any, *arguments: Any, result: ir.Type = VOID) -> ir.Value:
        """Call a `Function` of the same module, or the function at an address."""
        values = [a.value if isinstance(a, IrValue) else INT(a) for a in arguments]
        if isinstance(callee, Function):
            return self.builder.call(callee.function, values)
        type_ = ir.FunctionType(result, [value.type for value in values])
        address = self.builder.inttoptr(self.int(callee).value, ir.PointerType(type_))
        return self.builder.call(address, values)

    def if_(self, condition: ir.Value) -> AbstractContextManager[object]:
        return self.builder.if_then(condition)  # type: ignore[no-any-return]

    def switch(self, key: Int, cases: Mapping[Any, Case]) -> Iterator[Case]:
        """Yield each case in turn. What is emitted for it runs when `key` equals its key."""
        after = self.function.append_basic_block()
        switch = self.builder.switch(key.value, after)
        for number, case in cases.items():
            self.builder.position_at_end(self.function.append_basic_block())
            switch.add_case(number, self.builder.block)
            yield case
            self.builder.branch(after)
        self.builder.position_at_end(after)

    def while_(self, condition: Callable[[], ir.Value]) -> Iterator[None]:
        """Emit a while loop."""
        test, body, after = (self.function.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition(), body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    def range(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Int]:
        counter = Variable(self.int(start))
        for _ in self.while_(lambda: counter.get() < stop):
            index = counter.get()
            yield index
            counter.set(index + step)

    def vectors(self, width: Any) -> Iterator[tuple[Int, Count]]:
        """Yield the column and the count of lanes of each vector in a row of `width` floats."""
        rest = width % self.lanes
        whole = width - rest
        if isinstance(width, Int) or whole:
            for column in self.range(0, whole, self.lanes):
                yield column, None
        if isinstance(rest, Int):
            with self.if_(rest > 0):
                yield whole, rest
        elif rest:
            yield self.int(whole), rest

    def copy(self, target: Address, source: Address | None, width: Any) -> None:
        """Copy a row, or fill it with zeros."""
        for column, count in self.vectors(width):
            vector = self.constant(0) if source is None else (source + column).load(count)
            (target + column).store(vector, count)


def define(
    module: ir.Module, machine: Machine, body: Callable[..., None], name: str = ""
) -> Function:
    """Write `body(f, **arguments)` as an LLVM function with the same arguments.

    An argument is annotated as `Int`, `Address`, or a named tuple of those.
    """
    annotations, structure = tree_flatten(_signature(body))
    types = [POINTER if annotation is Address else INT for annotation in annotations]
    f = Function(module, name or body.__name__, types, machine)
    values = [(Address if arg.type == POINTER else Int)(f, arg) for arg in f.function.args]
    body(f, **tree_unflatten(values, structure))
    f.builder.ret_void()
    return f


def by_position(body: Callable[..., None], **arguments: Any) -> list[Any]:
    """Return the arguments of a call to a function that `define` wrote, flat and in its order."""
    signature = _signature(body)
    assert arguments.keys() == signature.keys(), f"{body.__name__} takes {list(signature)}"
    return tree_leaves([arguments[name] for name in signature])


def _signature(body: Any) -> dict[str, Any]:
    """Return each argument's type. For a named tuple, that is one filled with its fields' types."""
    types = {name: t for name, t in get_type_hints(body).items() if name not in ("f", "return")}
    return {name: t(**_signature(t)) if hasattr(t, "_fields") else t for name, t in types.items()}
