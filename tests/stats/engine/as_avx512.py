"""Makes the kernel take its AVX-512 path on any processor, with its one special instruction spelled out."""

from llvmlite import ir
from numba.core import cgutils

from aavalid.stats.engine import intrinsics

declare = cgutils.get_or_insert_function


def declare_or_spell_out(module, signature, name):
    if name != "llvm.x86.avx512.vpermi2var.pd.512":
        return declare(module, signature, name)
    function = declare(module, signature, "permute")
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")  # or compiling takes a minute
        builder, (low, places, high) = ir.IRBuilder(function.append_basic_block()), function.args
        lane = ir.IntType(32)
        table, picked = builder.shuffle_vector(low, high, ir.VectorType(lane, 16)(list(range(16)))), low
        for each in map(lane, range(8)):
            place = builder.and_(builder.extract_element(places, each), ir.IntType(64)(15))
            picked = builder.insert_element(picked, builder.extract_element(table, place), each)
        builder.ret(picked)
    return function


intrinsics.HAS_AVX512, cgutils.get_or_insert_function = True, declare_or_spell_out
