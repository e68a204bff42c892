"""Makes the kernel take its AVX-512 path on any processor, with its one special instruction spelled out."""

from llvmlite import ir

from aavalid.stats.engine import intrinsics


def spelled_out(module, signature):
    function = module.globals.get("permute") or ir.Function(module, signature, "permute")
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


intrinsics.HAS_AVX512, intrinsics.permute_function = True, spelled_out
