"""Convolutions, as a list of which input meets which weight in which output."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache

from mpmath import mpf

from tests.oracles.arrays import Array, gradients, indices, tabulate, wanted, zeros
from tests.oracles.script import Case, Script

Index = tuple[int, ...]


@dataclass(frozen=True)
class Shape:
    batch: int = 1
    channels: int = 2
    filters: int = 3
    image: Index = (4, 3)
    kernel: Index = (3, 2)
    stride: Index = (2, 1)
    padding: Index = (1, 0)
    dilation: Index = (1, 1)
    output_padding: Index = (0, 0)
    groups: int = 1
    transposed: bool = False

    def weight_sizes(self) -> list[int]:
        if self.transposed:
            return [self.channels, self.filters // self.groups, *self.kernel]
        return [self.filters, self.channels // self.groups, *self.kernel]

    def output_sizes(self) -> list[int]:
        sizes = [self.batch, self.filters]
        for d, n in enumerate(self.image):
            reach = self.dilation[d] * (self.kernel[d] - 1) + 1 - 2 * self.padding[d]
            if self.transposed:
                sizes.append((n - 1) * self.stride[d] + reach + self.output_padding[d])
            else:
                sizes.append((n - reach) // self.stride[d] + 1)
        return sizes


@cache
def terms(c: Shape) -> list[tuple[Index, Index, Index]]:
    """(output, input, weight) of each product. Transposing swaps the roles of the two images."""
    result = tuple(c.output_sizes()[2:])
    coarse, fine = (c.image, result) if c.transposed else (result, c.image)
    channels, filters = c.channels // c.groups, c.filters // c.groups
    found = []
    for at in indices(coarse):
        for tap in indices(c.kernel):
            to = tuple(
                at[d] * c.stride[d] + tap[d] * c.dilation[d] - c.padding[d] for d in range(len(at))
            )
            if not all(0 <= place < size for place, size in zip(to, fine, strict=True)):
                continue
            for n, group, i, o in indices([c.batch, c.groups, channels, filters]):
                source, target = group * channels + i, group * filters + o
                if c.transposed:
                    found.append(((n, target, *to), (n, source, *at), (source, o, *tap)))
                else:
                    found.append(((n, target, *at), (n, source, *to), (target, i, *tap)))
    return found


def convolve(c: Shape, x: Array, w: Array, b: Array) -> Array:
    y = tabulate(c.output_sizes(), lambda _, channel, *__: b[channel])
    for output, source, weight in terms(c):
        y[output] += x[source] * w[weight]
    return y


PLAIN = Shape(batch=2)
DILATED = Shape(image=(3, 4), dilation=(1, 2))
GROUPED = replace(DILATED, channels=4, filters=6, groups=2, kernel=(1, 2), padding=(0, 1))
DEPTHWISE = replace(DILATED, filters=4, groups=2)
TRANSPOSED = Shape(image=(2, 3), dilation=(1, 2), output_padding=(1, 0), transposed=True)
GROUPED_TRANSPOSED = replace(
    TRANSPOSED, channels=4, filters=6, groups=2, image=(2, 1), kernel=(2, 3), dilation=(1, 1)
)
SOLID = Shape(
    image=(2, 3, 4),
    kernel=(2, 1, 3),
    stride=(1, 2, 3),
    padding=(1, 0, 1),
    dilation=(1, 1, 1),
    output_padding=(0, 0, 0),
)
SOLID_DILATED = replace(SOLID, dilation=(2, 1, 1))
SOLID_TRANSPOSED = replace(
    SOLID_DILATED, filters=1, image=(2, 1, 2), output_padding=(0, 1, 2), transposed=True
)

GENERAL = "{stride}, {padding}, {dilation}, {transposed}, {output_padding}, {groups}"
VENDOR = "{padding}, {stride}, {dilation}, {groups}"
VENDOR_TRANSPOSED = "{padding}, {output_padding}, {stride}, {dilation}, {groups}"
FUSED = "{b}, {stride}, {padding}, {dilation}, {groups}"
SLOW = "{kernel}, {b}, {stride}, {padding}"

# The arguments after the input and the weight.
FORWARD = {
    "convolution_overrideable": (
        "{b}, " + GENERAL,
        [GROUPED, PLAIN, GROUPED_TRANSPOSED, SOLID_DILATED, SOLID_TRANSPOSED],
    ),
    "_conv_depthwise2d": (SLOW + ", {dilation}", [DEPTHWISE]),
    "conv_depthwise3d": (SLOW + ", {dilation}", [replace(SOLID_DILATED, filters=4, groups=2)]),
    "cudnn_convolution": (VENDOR + ", False, True, False", [GROUPED, SOLID]),
    "cudnn_convolution_transpose": (
        VENDOR_TRANSPOSED + ", False, True, False",
        [GROUPED_TRANSPOSED, TRANSPOSED],
    ),
    "cudnn_convolution_relu": (FUSED, [GROUPED, PLAIN]),
    "cudnn_convolution_add_relu": ("z, {alpha}, " + FUSED, [GROUPED, PLAIN]),
    "miopen_convolution": ("{b}, " + VENDOR + ", False, True", [GROUPED]),
    "miopen_convolution_transpose": (
        "{b}, " + VENDOR_TRANSPOSED + ", False, True",
        [GROUPED_TRANSPOSED],
    ),
    "miopen_depthwise_convolution": ("{b}, " + VENDOR + ", False, True", [DEPTHWISE]),
    "miopen_convolution_relu": (FUSED, [DILATED]),
    "miopen_convolution_add_relu": ("z, {alpha}, " + FUSED, [DILATED, PLAIN]),
    "_mps_convolution": ("{b}, " + VENDOR, [GROUPED]),
    "_mps_convolution_transpose": (VENDOR_TRANSPOSED, [GROUPED_TRANSPOSED]),
    "mkldnn_convolution": ("{b}, " + VENDOR, [GROUPED]),
    "thnn_conv2d": (SLOW, [PLAIN]),
    "_slow_conv2d_forward": (SLOW, [PLAIN]),
    "slow_conv3d": (SLOW, [SOLID]),
    "slow_conv3d_forward": (SLOW, [SOLID]),
    "slow_conv_dilated2d": (SLOW + ", {dilation}", [DILATED]),
    "slow_conv_dilated3d": (SLOW + ", {dilation}", [SOLID_DILATED]),
    "slow_conv_transpose2d": (SLOW + ", {output_padding}, {dilation}", [TRANSPOSED]),
    "slow_conv_transpose3d": (SLOW + ", {output_padding}, {dilation}", [SOLID_TRANSPOSED]),
}

ALL = [True, True, True]
BACKWARD = [
    ("convolution_backward_overrideable", "g, x, w, " + GENERAL, GROUPED, ALL),
    ("convolution_backward_overrideable", "g, x, w, " + GENERAL, GROUPED_TRANSPOSED, ALL),
    ("convolution_backward_overrideable", "g, x, w, " + GENERAL, SOLID, [False, True, False]),
    ("mps_convolution_backward", "x, g, w, " + VENDOR, GROUPED, [True, True, False]),
    ("mps_convolution_transpose_backward", "x, g, w, " + VENDOR_TRANSPOSED, TRANSPOSED, ALL[:2]),
    ("_slow_conv2d_backward.output_mask", "g, x, w, {kernel}, {stride}, {padding}", PLAIN, ALL),
]


def spell(arguments: str, c: Shape, **more: object) -> str:
    fields = {name: list(v) if isinstance(v, tuple) else v for name, v in asdict(c).items()}
    return arguments.format(**fields, **more)


def inputs(s: Script, c: Shape) -> tuple[Array, Array]:
    return s.floats("x", [c.batch, c.channels, *c.image]), s.floats("w", c.weight_sizes())


def forward(overload: str, arguments: str, c: Shape, defaults: bool) -> Case:
    s = Script(overload, "convolution", c)
    x, w = inputs(s, c)
    biased = "{b}" in arguments and not defaults
    y = convolve(c, x, w, s.floats("b", [c.filters]) if biased else zeros([c.filters]))
    alpha = None if defaults else 0.5
    if "{alpha}" in arguments:
        y += s.floats("z", y.shape) * (1 if alpha is None else alpha)
    if overload.endswith("_relu"):
        y[y < 0] = mpf(0)
    rest = spell(arguments, c, b="b" if biased else None, alpha=alpha)
    return s.call(f"x, w, {rest}", "convolution", [y])


def backward(overload: str, arguments: str, c: Shape, mask: list[bool]) -> Case:
    s = Script(overload, "convolution_backward", c)
    given = [*inputs(s, c), zeros([c.filters])]
    g = s.floats("g", c.output_sizes())
    expected = gradients(lambda: [convolve(c, *given)], [g], wanted(given[: len(mask)], mask))
    return s.call(f"{spell(arguments, c)}, {mask}", "convolution", expected)


def cases() -> Iterator[Case]:
    for overload, (arguments, shapes) in FORWARD.items():
        # An overload's second case passes None for the bias and for alpha.
        yield from (forward(overload, arguments, c, n == 1) for n, c in enumerate(shapes))
    yield from (backward(*row) for row in BACKWARD)
