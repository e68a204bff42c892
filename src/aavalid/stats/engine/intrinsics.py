"""LLVM intrinsics and vector operations for the kernel, written with `numba.extending.intrinsic` and llvmlite.

Arrays are passed by address (`array.ctypes.data`), so that nothing here depends on how numba stores an array. Nothing
checks bounds. `group` is a tuple whose length is the number of columns that are summed together.
"""

from functools import reduce
from itertools import product
from typing import Any

import numba
from llvmlite import binding, ir
from numba.extending import intrinsic

PERMUTED_REPLICATES = 32
BYTES_PER_ADD = 4

_PERMUTE = "llvm.x86.avx512.vpermi2var.pd.512"
_INTEGER, _FLOAT = ir.IntType(64), ir.DoubleType()
_ADDRESS = numba.uintp


def _targets_avx512() -> bool:
    """numba compiles for this processor, unless its NUMBA_CPU_* or NUMBA_ENABLE_AVX variables say otherwise."""
    if numba.config.CPU_FEATURES is not None:
        return "+avx512f" in numba.config.CPU_FEATURES
    try:
        return bool(numba.config.ENABLE_AVX and binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:  # LLVM can't list the features of every processor.
        return False


HAS_AVX512 = _targets_avx512()


def _count_bits(_: Any, word: Any) -> Any:
    return numba.int64(word), lambda context, builder, signature, values: builder.ctpop(values[0])


def _add_permuted(_: Any, group: Any, sums: Any, stride: Any, tables: Any, masks: Any) -> Any:
    """For 32 replicates, adds the table entry that each 4 bits of the replicate's mask select.

    A column's sums start `stride` floats after the previous column's. A table of 16 entries fits in two AVX-512
    registers, so one permute instruction looks up 8 replicates.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _, sums, stride, tables, masks = values
        floats, words = ir.VectorType(_FLOAT, 8), ir.VectorType(_INTEGER, 8)
        permute = permute_function(builder.module, ir.FunctionType(floats, [floats, words, floats]))

        def vector_at(address: Any, vector: Any, *offsets: Any) -> Any:
            first = builder.inttoptr(address, vector.element.as_pointer())
            return builder.bitcast(builder.gep(first, [reduce(builder.add, offsets)]), vector.as_pointer())

        replicates, columns = range(0, PERMUTED_REPLICATES, 8), range(len(group))
        picks = {each: builder.load(vector_at(masks, words, _INTEGER(each)), align=8) for each in replicates}
        targets = {
            (column, replicate): vector_at(sums, floats, builder.mul(stride, _INTEGER(column)), _INTEGER(replicate))
            for column, replicate in product(columns, replicates)
        }
        totals = {key: builder.load(target, align=8) for key, target in targets.items()}
        for nibble, column in product(range(16), columns):
            table = 256 * column + 16 * nibble
            low, high = (builder.load(vector_at(tables, floats, _INTEGER(table + half)), align=8) for half in (0, 8))
            for replicate, pick in picks.items():
                entries = builder.call(permute, [low, builder.lshr(pick, words([4 * nibble] * 8)), high])
                totals[column, replicate] = builder.fadd(totals[column, replicate], entries)
        for key, target in targets.items():
            builder.store(totals[key], target, align=8)

    return numba.void(group, _ADDRESS, numba.int64, _ADDRESS, _ADDRESS), generate


def permute_function(module: Any, signature: Any) -> Any:
    """The AVX-512 instruction, which a module may declare only once."""
    try:
        return module.get_global(_PERMUTE)
    except KeyError:
        return ir.Function(module, signature, _PERMUTE)


def _add_vectors(_: Any, group: Any, target: Any, place: Any, start: Any, tables: Any, entries: Any) -> Any:
    """Sets target[place] to target[start] plus each of tables[entries]. An item is `len(group)` floats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _, target, place, start, tables, places = values
        target, tables = (builder.inttoptr(address, _item_pointer(group)) for address in (target, tables))
        terms = [builder.gep(tables, [builder.extract_value(places, each)]) for each in range(len(entries))]
        _store_sum(builder, [*terms, builder.gep(target, [start])], builder.gep(target, [place]))

    return numba.void(group, _ADDRESS, numba.int64, numba.int64, _ADDRESS, entries), generate


def _add_by_bytes(_: Any, group: Any, sums: Any, place: Any, tables: Any, mask: Any) -> Any:
    """Adds to sums[place] the entry that each of the mask's four lowest bytes selects from its own table."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _, sums, place, tables, mask = values
        pointer, shift = _item_pointer(group), (8 * len(group)).bit_length() - 1
        target, terms = builder.gep(builder.inttoptr(sums, pointer), [place]), []
        memory = builder.inttoptr(tables, ir.IntType(8).as_pointer())
        for byte in range(BYTES_PER_ADD):
            # One shift turns the byte into an offset in memory. Given an index, LLVM would shift twice.
            moved = builder.lshr(mask, _INTEGER(8 * byte - shift)) if byte else builder.shl(mask, _INTEGER(shift))
            table = builder.gep(memory, [_INTEGER(256 * byte << shift)])
            terms.append(builder.bitcast(builder.gep(table, [builder.and_(moved, _INTEGER(255 << shift))]), pointer))
        _store_sum(builder, [*terms, target], target)

    return numba.void(group, _ADDRESS, numba.int64, _ADDRESS, numba.uint64), generate


def _item_pointer(group: Any) -> Any:
    """LLVM's generic vectors compile for any processor."""
    return ir.VectorType(_FLOAT, len(group)).as_pointer()


def _store_sum(builder: Any, addresses: list[Any], target: Any) -> None:
    builder.store(reduce(builder.fadd, (builder.load(address, align=8) for address in addresses)), target, 8)


count_bits = intrinsic(_count_bits)
add_permuted = intrinsic(_add_permuted)
add_vectors = intrinsic(_add_vectors)
add_by_bytes = intrinsic(_add_by_bytes)
