"""Stacks of recurrent layers, one unit and one step at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from mpmath import fdot, mpf, tanh

from tests.oracles.arrays import Array, gradients, tabulate, zeros
from tests.oracles.cells import gru_unit, lstm_unit
from tests.oracles.script import Case, Script

RELU, TANH, LSTM, GRU = range(4)
GATES = [1, 1, 4, 3]
SOURCES = ["elman", "elman", "lstm", "gru"]
STEPS = 3


@dataclass(frozen=True)
class Network:
    mode: int
    layers: int = 1
    directions: int = 1
    batch_first: bool = False
    biased: bool = True
    batch: int = 2
    features: int = 3
    hidden: int = 2

    def sequence(self, features: int) -> list[int]:
        return [self.batch, STEPS, features] if self.batch_first else [STEPS, self.batch, features]

    def state(self) -> list[int]:
        return [self.layers * self.directions, self.batch, self.hidden]


def affine(w: Array, x: Array, b: Array | None) -> Array:
    return tabulate([len(w)], lambda row: fdot(w[row], x) + (0 if b is None else b[row]))


def advance(r: Network, weights: list[Array], x: Array, h: Array, c: Array) -> None:
    """Moves one sequence's h and c on by a step."""
    w_input, w_hidden, b_input, b_hidden = weights if r.biased else [*weights, None, None]
    from_input, from_hidden = affine(w_input, x, b_input), affine(w_hidden, h, b_hidden)
    for u in range(r.hidden):
        a, b = from_input[u :: r.hidden], from_hidden[u :: r.hidden]
        if r.mode == LSTM:
            h[u], c[u] = lstm_unit(a, b, c[u])
        elif r.mode == GRU:
            h[u] = gru_unit(a, b, h[u])
        elif r.mode == TANH:
            h[u] = tanh(a[0] + b[0])
        else:
            assert a[0] + b[0] != 0, "relu has no derivative here"
            h[u] = max(a[0] + b[0], mpf(0))


def run(r: Network, x: Array, states: list[Array], weights: list[list[Array]]) -> list[Array]:
    h, c = states[0].copy(), states[-1].copy()
    if r.batch_first:
        x = x.swapaxes(0, 1)
    for layer in range(r.layers):
        y = zeros([STEPS, r.batch, r.directions, r.hidden])
        for direction in range(r.directions):
            part = layer * r.directions + direction
            for t in range(STEPS)[:: -1 if direction else 1]:
                for n in range(r.batch):
                    advance(r, weights[part], x[t, n], h[part, n], c[part, n])
                    y[t, n, direction] = h[part, n]
        x = y.reshape(STEPS, r.batch, -1)
    return [x.swapaxes(0, 1) if r.batch_first else x, h, c][: 1 + len(states)]


def inputs(s: Script, r: Network) -> tuple[Array, list[Array], list[list[Array]]]:
    x = s.floats("x", r.sequence(r.features))
    states = [s.floats(name, r.state()) for name in (["h", "c"] if r.mode == LSTM else ["h"])]
    rows = GATES[r.mode] * r.hidden
    # Mostly positive under relu, or few units would pass anything on.
    low = -0.5 if r.mode == RELU else -1
    weights = []
    for part in range(r.layers * r.directions):
        features = r.features if part < r.directions else r.directions * r.hidden
        sizes = [[rows, features], [rows, r.hidden], [rows], [rows]][: 4 if r.biased else 2]
        weights.append([s.floats(f"w{part}{n}", size, low, 1) for n, size in enumerate(sizes)])
    return x, states, weights


def spell(arguments: str, r: Network, upstream: str = "") -> str:
    stride = 4 if r.biased else 2
    names = [f"w{part}{n}" for part in range(r.layers * r.directions) for n in range(stride)]
    return arguments.format(
        r=r,
        weights=f"[{', '.join(names)}]",
        stride=stride,
        c="c" if r.mode == LSTM else None,
        both=r.directions == 2,
        upstream=", ".join(upstream.split()),
        mask=[True, True, r.mode == LSTM, True],
    )


TAIL = "{r.layers}, {r.batch_first}, 0, True, {both}, [], None"
CUDNN = "{r.mode}, {r.hidden}, 0, " + TAIL
MIOPEN = "{r.mode}, {r.hidden}, " + TAIL
MPS = "[h, c], {weights}, {r.biased}, {r.layers}, 0, True, {both}, {r.batch_first}"
SAVED = "x, {weights}, {stride}, f[4], h, {c}, f[0], {upstream}, "
ARGUMENTS = {
    "_cudnn_rnn": "x, {weights}, {stride}, None, h, {c}, " + CUDNN,
    "_cudnn_rnn_backward": SAVED + CUDNN + ", f[3], {mask}",
    "miopen_rnn": "x, {weights}, {stride}, h, {c}, " + MIOPEN,
    "miopen_rnn_backward": SAVED + MIOPEN + ", f[3], {mask}",
    "_lstm_mps": "x, " + MPS,
    "lstm_mps_backward": "{upstream}, f[3], f[4], x, f[5], " + MPS,
}
FORWARD_OF = {
    "_cudnn_rnn_backward": "_cudnn_rnn",
    "miopen_rnn_backward": "miopen_rnn",
    "lstm_mps_backward": "_lstm_mps",
}


def forward(overload: str, r: Network) -> Case:
    s = Script(overload, "recurrent", r)
    expected = run(r, *inputs(s, r))
    return s.call(spell(ARGUMENTS[overload], r), SOURCES[r.mode], expected)


def backward(overload: str, r: Network, upstream: str) -> Case:
    s = Script(overload, "recurrent_backward", r)
    x, states, weights = inputs(s, r)
    sizes = [r.sequence(r.directions * r.hidden), *(state.shape for state in states)]
    pairs = zip(upstream.split(), sizes, strict=False)
    g = [None if name == "None" else s.floats(name, size) for name, size in pairs]
    s.add(f"f = {FORWARD_OF[overload]}({spell(ARGUMENTS[FORWARD_OF[overload]], r)})")
    asked = [x, *states, *(w for part in weights for w in part)]
    expected = gradients(lambda: run(r, x, states, weights), g, asked)
    return s.call(spell(ARGUMENTS[overload], r, upstream), SOURCES[r.mode], expected)


def cases() -> Iterator[Case]:
    deep = Network(LSTM, layers=2, directions=2)
    unbiased = Network(LSTM, batch_first=True, biased=False)
    for overload in ["_cudnn_rnn", "miopen_rnn"]:
        yield forward(overload, deep)
        yield forward(overload, unbiased)
        yield forward(overload, Network(GRU, layers=2))
        yield forward(overload, Network(TANH, layers=2, batch_first=True))
        yield forward(overload, Network(RELU, directions=2))
    yield forward("_lstm_mps", deep)
    yield forward("_lstm_mps", unbiased)

    # Each number differentiated costs two passes, so these networks are narrower.
    both_ways = Network(LSTM, directions=2, batch=1, features=1)
    stacked = Network(LSTM, layers=2, batch_first=True, features=2, hidden=1)
    yield backward("_cudnn_rnn_backward", both_ways, "dy dh dc")
    yield backward("_cudnn_rnn_backward", stacked, "None dh None")
    yield backward("_cudnn_rnn_backward", Network(GRU, batch=1), "dy dh None")
    yield backward(
        "_cudnn_rnn_backward", Network(RELU, layers=2, features=2, hidden=3), "dy None None"
    )
    yield backward("miopen_rnn_backward", replace(both_ways, hidden=1), "dy dh dc")
    yield backward("miopen_rnn_backward", replace(stacked, mode=GRU), "dy dh None")
    yield backward("miopen_rnn_backward", Network(TANH, directions=2), "dy None None")
    yield backward("lstm_mps_backward", replace(both_ways, hidden=1), "dy dh dc")
    yield backward("lstm_mps_backward", stacked, "dy None dc")
