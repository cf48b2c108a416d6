"""Matrix products: widened, scaled by group, of 4-bit weights, and of 2:4 sparse ones."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from mpmath import fdot

from tests.oracles.arrays import Array, array, tabulate
from tests.oracles.script import Case, Script

# Of the 4-bit weights.
OUTPUTS, INPUTS, GROUP = 3, 16, 8


def product(a: Array, b: Array) -> Array:
    def element(*index: int) -> Any:
        *batch, i, j = index
        return fdot(a[(*batch, i)], b[(*batch, slice(None), j)])

    return tabulate([*a.shape[:-1], b.shape[-1]], element)


def widened(overload: str, batch: list[int], addend: list[int], factors: bool = False) -> Case:
    s = Script(overload, "product", addend)
    y = product(s.floats("a", [*batch, 3, 5]), s.floats("b", [*batch, 5, 4]))
    if not addend:
        return s.call("a, b, float64", "product", [y])
    c = s.floats("c", addend)
    if factors:
        return s.call("c, a, b, float64, beta=0.5, alpha=-2", "product", [c * 0.5 + y * -2])
    return s.call("c, a, b, float64", "product", [c + y])


def grouped(overload: str, scales: str, ends: list[int] | None) -> Case:
    s = Script(overload, "grouped_product", ends)
    rows = [ends[-1]] if ends else [3, 2]
    a, b = s.floats("a", [*rows, 5]), s.floats("b", [3, 5, 4])
    a = a * s.floats("a_scales", rows, 0.25, 2)[..., None]
    b = b * s.floats("b_scales", [3, 4], 0.25, 2)[:, None, :]
    if ends:
        s.integers("ends", ends, [3], "int32")
        parts = [product(a[start:end], b[n]) for n, (start, end) in enumerate(pairwise([0, *ends]))]
        y = array([*rows, 4], [value for part in parts for value in part.flat])
    else:
        y = product(a, b)
    arguments = f"a, b, {scales}, {'ends' if ends else None}, out_dtype=float64"
    return s.call(arguments, "grouped_product", [y])


def draw_codes(s: Script) -> Array:
    return tabulate([OUTPUTS, INPUTS], lambda *_: s.pick(range(16)))


def centred_int4(pack: str, multiply: str, of_packing: bool) -> Case:
    s = Script(pack, "int4_codes") if of_packing else Script(multiply, "int4_product")
    codes = draw_codes(s)
    if pack.endswith("_for_cpu"):
        s.integers("codes", codes.flat, codes.shape, "int32")
    else:
        pairs = codes[:, 0::2] * 16 + codes[:, 1::2]
        s.integers("codes", pairs.flat, pairs.shape, "uint8")
    x, affine = s.floats("x", [2, INPUTS]), s.floats("affine", [INPUTS // GROUP, OUTPUTS, 2])
    s.add(f"packed = {'*' if of_packing else ''}{pack}(codes, 2)")

    def weight(k: int, n: int) -> Any:
        scale, offset = affine[k // GROUP, n]
        return (codes[n, k] - 8) * scale + offset

    y = product(x, tabulate([INPUTS, OUTPUTS], weight))
    return s.end(f"{multiply}(x, packed, {GROUP}, affine)", "int4_centred", [y])


def zero_point_int4() -> Case:
    s = Script("_weight_int4pack_mm_with_scales_and_zeros", "int4_product")
    codes, groups = draw_codes(s), [INPUTS // GROUP, OUTPUTS]
    words = [sum(code << 4 * n for n, code in enumerate(word)) for word in codes.reshape(-1, 8)]
    signed = [word - (word >> 31 << 32) for word in words]
    assert min(signed) < 0 < max(signed)
    s.integers("words", signed, [OUTPUTS, INPUTS // 8], "int32")
    x, scales = s.floats("x", [2, INPUTS]), s.floats("scales", groups)
    points = tabulate(groups, lambda *_: s.pick(range(16)))
    s.integers("points", points.flat, groups, "int8")

    def weight(k: int, n: int) -> Any:
        return (codes[n, k] - points[k // GROUP, n]) * scales[k // GROUP, n]

    y = product(x, tabulate([INPUTS, OUTPUTS], weight))
    return s.call(f"x, words, {GROUP}, scales, points", "int4_zero_point", [y])


def two_of_four(s: Script) -> Array:
    kept = [1, 1, 0, 0, 1, 0, 1, 0, 1, 0, 0, 1, 0, 1, 1, 0, 0, 1, 0, 1, 0, 0, 1, 1]
    return s.bind("a", s.draw([3, 8]) * array([3, 8], kept))


def sparse_product(overload: str, script: str, alpha: float = 1, beta: float = 1) -> Case:
    s = Script(overload, "copy" if "*" in script else "product", script)
    y = product(two_of_four(s), s.floats("b", [8, 2])) * alpha
    if "bias" in script:
        y += s.floats("bias", [3])[:, None] * beta
    return s.end(script, "semi_structured", [y])


def sparse_linear(biased: bool) -> Case:
    s = Script("_sparse_semi_structured_linear", "product", biased)
    y = product(s.floats("x", [2, 8]), two_of_four(s).T)
    if biased:
        y += s.floats("bias", [3])
    s.add("s = _to_sparse_semi_structured(a)")
    return s.call("x, s[0], s[1]" + (", bias=bias" if biased else ""), "semi_structured", [y])


def sparse_products() -> Iterator[Case]:
    yield sparse_product("_cslt_compress", "s = *_cslt_compress(a); _cslt_sparse_mm(s, b)")
    yield sparse_product("_cslt_sparse_mm", "s = _cslt_compress(a); _cslt_sparse_mm(s, b, bias)")
    pack = "_to_sparse_semi_structured"
    mm, addmm = "_sparse_semi_structured_mm", "_sparse_semi_structured_addmm"
    yield sparse_product(pack, f"s = *{pack}(a); {mm}(s[0], s[1], b)")
    yield sparse_product(mm, f"s = {pack}(a); {mm}(s[0], s[1], b)")
    yield sparse_product(addmm, f"s = {pack}(a); {addmm}(bias, s[0], s[1], b)")
    script = f"s = {pack}(a); {addmm}(bias, s[0], s[1], b, alpha=-2, beta=0.5)"
    yield sparse_product(addmm, script, alpha=-2, beta=0.5)
    yield sparse_linear(biased=True)
    yield sparse_linear(biased=False)


def cases() -> Iterator[Case]:
    yield widened("mm.dtype", [], [])
    yield widened("bmm.dtype", [2], [])
    yield widened("addmm.dtype", [], [3, 4], factors=True)
    yield widened("addmm.dtype", [], [4])
    yield widened("baddbmm.dtype", [2], [2, 3, 4], factors=True)
    yield widened("baddbmm.dtype", [2], [3, 4])
    for overload, scales in [
        ("_scaled_grouped_mm", "a_scales, b_scales"),
        ("_scaled_grouped_mm_v2", "[a_scales], [1], [0], [b_scales], [1], [0]"),
    ]:
        yield from (grouped(overload, scales, ends) for ends in [[1, 4, 6], [2, 2, 3], None])
    for suffix in ["", "_for_cpu"]:
        pack, multiply = f"_convert_weight_to_int4pack{suffix}", f"_weight_int4pack_mm{suffix}"
        yield centred_int4(pack, multiply, of_packing=True)
        yield centred_int4(pack, multiply, of_packing=False)
    yield zero_point_int4()
    yield from sparse_products()
