"""One step of an LSTM or a GRU, from gates that are already multiplied out."""

from collections.abc import Iterator
from typing import Any

from mpmath import exp, tanh

from tests.oracles.arrays import Array, gradients, indices, zeros
from tests.oracles.script import Case, Script

STATE = [2, 3]
GATES = {"lstm": 4, "gru": 3}


def sigmoid(x: Any) -> Any:
    return 1 / (1 + exp(-x))


def lstm_unit(from_input: Array, from_hidden: Array, c: Any) -> tuple[Any, Any]:
    admit, forget, candidate, emit = from_input + from_hidden
    c = sigmoid(forget) * c + sigmoid(admit) * tanh(candidate)
    return sigmoid(emit) * tanh(c), c


def gru_unit(from_input: Array, from_hidden: Array, h: Any) -> Any:
    reset = sigmoid(from_input[0] + from_hidden[0])
    update = sigmoid(from_input[1] + from_hidden[1])
    return (1 - update) * tanh(from_input[2] + reset * from_hidden[2]) + update * h


def step(kind: str, xi: Array, xh: Array, state: Array, bi: Array, bh: Array) -> list[Array]:
    hy, cy = zeros(STATE), zeros(STATE)
    from_input, from_hidden = xi + bi, xh + bh
    for n, u in indices(STATE):
        gates = from_input[n, u :: STATE[1]], from_hidden[n, u :: STATE[1]]
        if kind == "lstm":
            hy[n, u], cy[n, u] = lstm_unit(*gates, state[n, u])
        else:
            hy[n, u] = gru_unit(*gates, state[n, u])
    return [hy, cy] if kind == "lstm" else [hy]


def inputs(s: Script, kind: str, biased: bool = True) -> list[Array]:
    gates = [STATE[0], GATES[kind] * STATE[1]]
    given = [s.floats("xi", gates), s.floats("xh", gates), s.floats("state", STATE)]
    return given + [s.floats(b, gates[1:]) if biased else zeros(gates[1:]) for b in ["bi", "bh"]]


def forward(kind: str, biased: bool) -> Case:
    s = Script(f"_thnn_fused_{kind}_cell", f"{kind}_cell", biased)
    expected = step(kind, *inputs(s, kind, biased))
    return s.call("xi, xh, state" + (", bi, bh" if biased else ""), kind, expected)


def backward(kind: str, overload: str, upstream: list[str | None], rest: str) -> Case:
    s = Script(overload, f"{kind}_cell_backward", upstream)
    given = inputs(s, kind)
    g = [s.floats(name, STATE) if name else None for name in upstream]
    if "f[" in rest:
        s.add(f"f = _thnn_fused_{kind}_cell(xi, xh, state, bi, bh)")
    # The _impl form returns the gradients that the input and hidden sides share only once.
    asked = [given[0], given[2], given[3]] if overload.endswith("_impl") else given
    expected = gradients(lambda: step(kind, *given), g, asked)
    return s.call(", ".join([*map(str, upstream), rest]), kind, expected)


def cases() -> Iterator[Case]:
    yield from (forward(kind, biased) for kind in GATES for biased in [True, False])
    for overload, rest in [
        ("_thnn_fused_lstm_cell_backward_impl", "state, f[1], f[2], True"),
        ("_thnn_fused_lstm_cell_backward", "state, f[1], f[2], True"),
        ("_thnn_differentiable_lstm_cell_backward", "xi, xh, bi, bh, state, f[1]"),
    ]:
        yield backward("lstm", overload, ["dh", "dc"], rest)
        yield backward("lstm", overload, ["dh", None], rest)
        yield backward("lstm", overload, [None, "dc"], rest)
    yield backward("gru", "_thnn_fused_gru_cell_backward", ["dh"], "f[1], True")
    yield backward("gru", "_thnn_differentiable_gru_cell_backward", ["dh"], "xi, xh, state, bi, bh")
