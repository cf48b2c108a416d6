"""Scaled dot-product attention, one query at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from mpmath import exp, fdot, fsum, log, sqrt

from tests.oracles.arrays import Array, gradients, indices, wanted, zeros
from tests.oracles.script import Case, Script

FEATURES = 2
# Of three packed sequences: 1 query to 2 keys, 3 to 3, and 2 to 4.
QUERY_STARTS = [0, 1, 4, 6]
KEY_STARTS = [0, 2, 5, 9]


@dataclass(frozen=True)
class Options:
    batch: int = 1
    heads: int = 2
    key_heads: int = 2
    queries: int = 3
    keys: int = 4
    value_features: int = FEATURES
    bias: bool = False
    scale: float | None = None
    causal: bool = False
    # The last query lines up with the last key, not the first with the first.
    bottom_right: bool = False
    left: int | None = None
    right: int | None = None
    # [batch, position, head, feature], or [position, head, feature] if packed.
    heads_inside: bool = False
    packed: bool = False

    def sees(self, i: int, j: int, queries: int, keys: int) -> bool:
        ahead = j - i - (keys - queries if self.bottom_right else 0)
        return not (
            (self.causal and ahead > 0)
            or (self.right is not None and ahead > self.right)
            or (self.left is not None and -ahead > self.left)
        )

    def sizes(self, heads: int, length: int, features: int) -> list[int]:
        if self.packed:
            return [length, heads, features]
        middle = [length, heads] if self.heads_inside else [heads, length]
        return [self.batch, *middle, features]

    def view(self, x: Array) -> Array:
        """As [batch, head, position, feature]. Packed sequences are a batch of one."""
        if self.packed:
            x = x[None]
        return x.swapaxes(1, 2) if self.heads_inside else x

    def sequences(self) -> list[tuple[range, range]]:
        if not self.packed:
            return [(range(self.queries), range(self.keys))]
        ends = zip(pairwise(QUERY_STARTS), pairwise(KEY_STARTS), strict=True)
        return [(range(*q), range(*k)) for q, k in ends]


def attend(o: Options, query: Array, key: Array, value: Array, bias: Array) -> dict[str, Array]:
    output = zeros(o.sizes(o.heads, o.queries, o.value_features))
    weights = zeros([o.batch, o.heads, o.queries, o.keys])
    logsumexp = zeros([o.batch, o.heads, o.queries])
    q, k, v, y = map(o.view, (query, key, value, output))
    scale = 1 / sqrt(FEATURES) if o.scale is None else o.scale
    for b, h in indices([o.batch, o.heads]):
        shared = h // (o.heads // o.key_heads)
        for rows, columns in o.sequences():
            for place, i in enumerate(rows):
                seen = [
                    j for n, j in enumerate(columns) if o.sees(place, n, len(rows), len(columns))
                ]
                terms = [
                    exp(scale * fdot(q[b, h, i], k[b, shared, j]) + bias[b, h, i, j]) for j in seen
                ]
                total = fsum(terms)
                logsumexp[b, h, i] = log(total)
                for j, term in zip(seen, terms, strict=True):
                    weights[b, h, i, j] = term / total
                for e in range(o.value_features):
                    y[b, h, i, e] = fdot(weights[b, h, i], v[b, shared, :, e])
    return {"output": output, "weights": weights, "lse": logsumexp[0] if o.packed else logsumexp}


@dataclass(frozen=True)
class Kernel:
    forward: str
    arguments: str
    judged: str
    variants: list[Options]
    backward: str = ""
    backward_arguments: str = ""
    backward_variants: tuple[Options, ...] = ()


PLAIN = Options(batch=2)
BIASED = Options(bias=True, scale=0.75)
WIDE = Options(batch=2, bias=True, value_features=3)
CAUSAL = Options(causal=True)
TALL = Options(causal=True, queries=4, keys=3, scale=0.25)
GROUPED = Options(heads=4, queries=2, keys=3)
LATE = Options(causal=True, bottom_right=True, scale=0.75)


inside = partial(Options, heads_inside=True, bottom_right=True)


FLASH_CAUSAL = inside(batch=2, causal=True, keys=5)
WINDOW = inside(queries=4, keys=6, left=1, right=2, scale=0.75)
PACKED = inside(packed=True, queries=6, keys=9, key_heads=1)
PACKED_CAUSAL = inside(packed=True, queries=6, keys=9, key_heads=1, causal=True)
EFFICIENT = (
    inside(batch=2, bias=True, value_features=3),
    inside(causal=True, bottom_right=False),
    inside(causal=True, scale=0.75),
)
FLASH = "q, k, v, {starts}, {longest}, 0, {causal}, False{scale}{window}"
CUDNN_BACKWARD = (
    "g, q, k, v, f[0], f[1], f[6], f[7], {given_bias}, f[2], f[3], {longest}, 0, {causal}{scale}"
)

KERNELS = [
    Kernel(
        "_scaled_dot_product_attention_math",
        "q, k, v, {bias}, 0, {causal}{scale}, enable_gqa={grouped}",
        "output weights",
        [WIDE, BIASED, CAUSAL, TALL, GROUPED],
    ),
    Kernel(
        "_scaled_dot_product_attention_math_for_mps",
        "q, k, v, {bias}, 0, {causal}{scale}, enable_gqa={grouped}",
        "output",
        [BIASED, CAUSAL, GROUPED],
    ),
    Kernel(
        "_scaled_dot_product_flash_attention_for_cpu",
        "q, k, v, 0, {causal}, attn_mask={bias}{scale}",
        "output lse",
        [PLAIN, BIASED, CAUSAL, TALL, GROUPED],
        "_scaled_dot_product_flash_attention_for_cpu_backward",
        "g, q, k, v, f[0], f[1], 0, {causal}, attn_mask={bias}{scale}",
        (BIASED, CAUSAL, GROUPED),
    ),
    Kernel(
        "_scaled_dot_product_flash_attention",
        "q, k, v, 0, {causal}{scale}",
        "output lse",
        [PLAIN, LATE, GROUPED],
        "_scaled_dot_product_flash_attention_backward",
        "g, q, k, v, f[0], f[1], f[2], f[3], {longest}, 0, {causal}, f[6], f[7]{scale}",
        (LATE, GROUPED),
    ),
    Kernel(
        "_scaled_dot_product_efficient_attention",
        "q, k, v, {bias}, True, 0, {causal}{scale}",
        "output",
        [WIDE, CAUSAL, TALL],
        "_scaled_dot_product_efficient_attention_backward",
        "g, q, k, v, {given_bias}, f[0], f[1], f[2], f[3], 0, {mask}, {causal}{scale}",
        (BIASED, CAUSAL),
    ),
    Kernel(
        "_scaled_dot_product_cudnn_attention",
        "q, k, v, {bias}, True, 0, {causal}{scale}",
        "output",
        [BIASED, CAUSAL, GROUPED],
        "_scaled_dot_product_cudnn_attention_backward",
        CUDNN_BACKWARD,
        (BIASED, CAUSAL),
    ),
    Kernel(
        "_scaled_dot_product_fused_attention_overrideable",
        "q, k, v, {bias}, 0, {causal}{scale}",
        "output",
        [BIASED, CAUSAL],
        "_scaled_dot_product_fused_attention_overrideable_backward",
        "g, q, k, v, {given_bias}, {mask}, f[0], f[1], f[2], f[3], {longest}, 0, {causal}, "
        "f[6], f[7]{scale}",
        (BIASED, CAUSAL),
    ),
    Kernel(
        "_cudnn_attention_forward",
        "q, k, v, {bias}, None, None, {longest}, True, 0, {causal}{scale}",
        "output",
        [BIASED, CAUSAL],
        "_cudnn_attention_backward",
        CUDNN_BACKWARD,
        (BIASED, CAUSAL),
    ),
    Kernel(
        "_flash_attention_forward",
        FLASH,
        "output lse",
        [
            FLASH_CAUSAL,
            WINDOW,
            inside(keys=5, left=1, causal=True),
            inside(keys=5, left=0),
            inside(keys=5, right=1),
            inside(heads=4),
            PACKED,
            PACKED_CAUSAL,
        ],
        "_flash_attention_backward",
        "g, q, k, v, f[0], f[1], {given_starts}, {longest}, 0, {causal}, f[2], f[3]{scale}{window}",
        (FLASH_CAUSAL, WINDOW, PACKED_CAUSAL),
    ),
    Kernel(
        "_flash_attention_forward_no_dropout_inplace",
        "g, " + FLASH,
        "lse output",
        [FLASH_CAUSAL, WINDOW, PACKED],
    ),
    Kernel(
        "_efficient_attention_forward",
        "q, k, v, {bias}, None, None, None, None, 0, {mask_type}, True{scale}",
        "output",
        list(EFFICIENT),
        "_efficient_attention_backward",
        "g, q, k, v, {bias}, f[0], None, None, {longest}, f[1], 0, f[2], f[3], {mask_type}, "
        "False{scale}",
        EFFICIENT,
    ),
]


def spell(arguments: str, o: Options) -> str:
    window = {"window_size_left": o.left, "window_size_right": o.right}
    longest = [max(map(len, side)) for side in zip(*o.sequences(), strict=True)]
    return arguments.format(
        bias="bias" if o.bias else None,
        given_bias="bias" if o.bias else "Undefined()",
        starts="q_starts, k_starts" if o.packed else "None, None",
        given_starts="q_starts, k_starts" if o.packed else "Undefined(), Undefined()",
        longest=f"{longest[0]}, {longest[1]}",
        causal=o.causal,
        grouped=o.heads != o.key_heads,
        mask=[True, True, True, o.bias],
        mask_type=(2 if o.bottom_right else 1) if o.causal else 0,
        scale="" if o.scale is None else f", scale={o.scale}",
        window="".join(f", {name}={size}" for name, size in window.items() if size is not None),
    )


def inputs(s: Script, o: Options) -> list[Array]:
    if o.packed:
        s.integers("q_starts", QUERY_STARTS, [4], "int32")
        s.integers("k_starts", KEY_STARTS, [4], "int32")
    scores = [o.batch, o.heads, o.queries, o.keys]
    return [
        s.floats("q", o.sizes(o.heads, o.queries, FEATURES)),
        s.floats("k", o.sizes(o.key_heads, o.keys, FEATURES)),
        s.floats("v", o.sizes(o.key_heads, o.keys, o.value_features)),
        s.floats("bias", scores) if o.bias else zeros(scores),
    ]


def forward(kernel: Kernel, o: Options) -> Case:
    s = Script(kernel.forward, "attention", o)
    results = attend(o, *inputs(s, o))
    if kernel.forward.endswith("_inplace"):
        s.floats("g", results["output"].shape)
    expected = [results[name] for name in kernel.judged.split()]
    return s.call(spell(kernel.arguments, o), "attention", expected)


def backward(kernel: Kernel, o: Options) -> Case:
    s = Script(kernel.backward, "attention_backward", o)
    given = inputs(s, o)
    g = s.floats("g", o.sizes(o.heads, o.queries, o.value_features))
    s.add(f"f = {kernel.forward}({spell(kernel.arguments, o)})")
    mask = [True, True, True, o.bias and "{mask}" in kernel.backward_arguments]
    expected = gradients(lambda: [attend(o, *given)["output"]], [g], wanted(given, mask))
    return s.call(spell(kernel.backward_arguments, o), "attention", expected)


def cases() -> Iterator[Case]:
    for kernel in KERNELS:
        yield from (forward(kernel, o) for o in kernel.variants)
        yield from (backward(kernel, o) for o in kernel.backward_variants)
