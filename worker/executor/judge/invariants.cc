#include "worker/executor/judge/invariants.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/imag.h>
#include <ATen/ops/lu_unpack.h>
#include <ATen/ops/real.h>

#include <algorithm>
#include <map>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

using Tensors = std::vector<at::Tensor>;
using Invariants = std::vector<std::pair<std::string, at::Tensor>>;
using Property = Invariants (*)(const Call&, const Tensors&);

const at::Tensor& Input(const Call& call) { return call.operands[0].values; }

int64_t DimOf(const Call& call) {
  const c10::IValue dim = call.Value("dim");
  return Input(call).dim() == 0
             ? 0
             : c10::maybe_wrap_dim(dim.isInt() ? dim.toInt() : -1, Input(call).dim());
}

bool Flag(const Call& call, std::string_view name, bool otherwise) {
  const c10::IValue value = call.Value(name);
  return value.isBool() ? value.toBool() : otherwise;
}

// In a dtype that sort and gather take.
at::Tensor Sortable(const at::Tensor& values) {
  return IsInexact(values.scalar_type()) ? values : values.to(at::kLong);
}

at::Tensor Sorted(const at::Tensor& values, int64_t dim) {
  return std::get<0>(Sortable(values).sort(dim));
}

at::Tensor Selected(const Call& call, const at::Tensor& indices) {
  const bool kept = indices.dim() == Input(call).dim();
  return Sortable(Input(call)).gather(DimOf(call), kept ? indices : indices.unsqueeze(DimOf(call)));
}

// kthvalue, median, mode, cummax.
Invariants Selection(const Call& call, const Tensors& results) {
  if (results.size() == 1) return {{"result", results[0]}};
  return {{"values", results[0]}, {"the input at indices", Selected(call, results[1])}};
}

// sort, argsort, topk.
Invariants Ordering(const Call& call, const Tensors& results) {
  const at::Tensor& indices = results.back();
  if (Flag(call, "stable", false)) return {{"result", results[0]}, {"indices", indices}};
  const int64_t dim = DimOf(call);
  const auto arranged = [&](const at::Tensor& values) {
    return Flag(call, "sorted", true) ? values : Sorted(values, dim);
  };
  const at::Tensor selected = Selected(call, indices);
  Invariants invariants = {{"the input at indices", arranged(selected)}};
  if (results.size() > 1) {
    const at::Tensor values = Sortable(results[0]);
    invariants.insert(invariants.begin(), {"values", arranged(values)});
    invariants.emplace_back("whether indices select values",
                            values.eq(selected).logical_or(values.ne(values)));
  }
  if (indices.dim() > 0 && indices.size(dim) > 1) {
    invariants.emplace_back("whether an index repeats", Sorted(indices, dim).diff(1, dim).eq(0));
  }
  return invariants;
}

// Max pooling: an index counts within one channel.
Invariants Pooling(const Call& call, const Tensors& results) {
  if (results.size() == 1) return {{"result", results[0]}};
  const std::string& name = call.op->family;
  const int64_t spatial = name[name.find_first_of("123")] - '0';
  return {{"result", results[0]},
          {"the input at indices",
           Sortable(Input(call)).flatten(-spatial).gather(-1, results[1].flatten(-spatial))}};
}

Invariants Unique(const Call& call, const Tensors& results) {
  if (Flag(call, "sorted", true) || call.op->Find("dim") >= 0) {
    Invariants same;
    for (const at::Tensor& result : results) same.emplace_back(Cat("result ", same.size()), result);
    return same;
  }
  const at::Tensor values = Sortable(results[0]);
  const at::Tensor order = values.argsort();
  Invariants invariants = {{"the sorted values", values.take(order)}};
  if (Flag(call, "return_inverse", false)) {
    invariants.emplace_back("values[inverse]", values.take(results[1]));
  }
  if (Flag(call, "return_counts", false)) invariants.emplace_back("counts", results[2].take(order));
  return invariants;
}

at::Tensor Gram(const at::Tensor& columns) { return columns.mH().matmul(columns); }

Invariants Svd(const Call& call, const Tensors& results) {
  Invariants invariants = {{"S", results[1]}};
  if (!Flag(call, "compute_uv", true)) return invariants;
  const at::Tensor u = Widened(results[0]);
  const at::Tensor vh = call.op->family == "svd" ? Widened(results[2]).mH() : Widened(results[2]);
  const int64_t rank = results[1].size(-1);
  const at::Tensor scaled = u.narrow(-1, 0, rank) * Widened(results[1]).unsqueeze(-2);
  invariants.insert(invariants.end(), {{"U S Vh", scaled.matmul(vh.narrow(-2, 0, rank))},
                                       {"Uh U", Gram(u)},
                                       {"Vh V", Gram(vh.mH())}});
  return invariants;
}

Invariants Eigh(const Call& call, const Tensors& results) {
  if (!Flag(call, "compute_v", true)) return {{"eigenvalues", results[0]}};
  const at::Tensor v = Widened(results[1]);
  return {{"eigenvalues", results[0]},
          {"V L Vh", (v * Widened(results[0]).unsqueeze(-2)).matmul(v.mH())},
          {"Vh V", Gram(v)}};
}

// Eigenvalues come in any order. Sorted projections fix the set, and do not jump with rounding.
Invariants Eig(const Call& call, const Tensors& results) {
  const at::Tensor values = Widened(results[0]);
  const at::Tensor size = values.numel() == 0 ? at::real(values) : values.abs().amax(-1, true);
  Invariants invariants;
  for (const double slope : {0.0, 0.7, -1.9}) {
    const at::Tensor projection = at::real(values) + at::imag(values) * slope;
    invariants.emplace_back("the sorted eigenvalues, shifted", Sorted(projection, -1) + size * 4);
  }
  if (results.size() > 1 && values.numel() > 0) {
    const at::Tensor v = Widened(results[1]);
    const at::Tensor residual =
        Input(call).to(at::kComplexDouble).matmul(v) - v * values.unsqueeze(-2);
    invariants.emplace_back("A V - V L, shifted", residual + size.unsqueeze(-1));
    invariants.emplace_back("the eigenvectors' norms", v.abs().square().sum(-2));
  }
  return invariants;
}

Invariants Qr(const Call&, const Tensors& results) {
  const at::Tensor q = Widened(results[0]);
  const at::Tensor r = Widened(results[1]);
  Invariants invariants = {{"Rh R", Gram(r)}, {"whether R is triangular", r.tril(-1).eq(0)}};
  if (q.dim() > 1) invariants.insert(invariants.end(), {{"Q R", q.matmul(r)}, {"Qh Q", Gram(q)}});
  return invariants;
}

// Pivots may tie, or nearly so.
Invariants Lu(const Call& call, const Tensors& results) {
  Tensors factors = results;
  const bool packed = call.op->family != "linalg_lu";
  if (packed) {
    const at::Tensor& pivots = results[1];
    TORCH_CHECK(pivots.ge(1).logical_and(pivots.le(results[0].size(-2))).all().item<bool>(),
                "a pivot is out of range");
    const auto [p, l, u] = at::lu_unpack(results[0], pivots);
    factors = {p, l, u};
  }
  const at::Tensor l = Widened(factors[1]);
  const at::Tensor u = Widened(factors.back());
  const at::Tensor product = l.matmul(u);
  Invariants invariants = {
      {"P L U", factors[0].dim() > 1 ? Widened(factors[0]).matmul(product) : product},
      {"whether L is triangular", l.triu(1).eq(0)},
      {"whether U is triangular", u.tril(-1).eq(0)},
      {"the diagonal of L", l.diagonal(0, -2, -1)}};
  if (packed && results.size() > 2) invariants.emplace_back("info", results[2]);
  return invariants;
}

// resize_ keeps the elements that it had.
Invariants Prefix(const Call& call, const Tensors& results) {
  const Operand& before = call.operands[0];
  if (before.layout || !call.op->in_place || !call.Value("memory_format").isNone()) return {};
  const int64_t kept = std::min(before.values.numel(), results[0].numel());
  return {{"the kept elements", results[0].view({-1}).narrow(0, 0, kept)}};
}

Invariants Uninitialised(const Call&, const Tensors&) { return {}; }

const std::map<std::string_view, Property> kProperties = {{"selection", Selection},
                                                          {"ordering", Ordering},
                                                          {"pooling", Pooling},
                                                          {"unique", Unique},
                                                          {"svd", Svd},
                                                          {"eigh", Eigh},
                                                          {"eig", Eig},
                                                          {"qr", Qr},
                                                          {"lu", Lu},
                                                          {"prefix", Prefix},
                                                          {"uninitialised", Uninitialised}};

}  // namespace

bool ReduceToInvariants(const Trial& trial, Outcome& outcome) {
  const Rules& rules = trial.call.op->rules;
  if (!rules.Has(Rule::kProperty) || trial.expect == Trial::kGradients) return true;
  const Property property = kProperties.at(rules.Word(Rule::kProperty));
  Tensors results;
  for (const Output& output : outcome.outputs) results.push_back(output.values);
  outcome.outputs.clear();
  outcome.error = Catch([&] {
    for (auto& [name, values] : property(trial.call, results)) {
      // Back in the results' own precision, which picks the tolerance.
      const Dtype real = c10::toRealValueType(results[0].scalar_type());
      const bool narrow = IsInexact(values.scalar_type()) && real == Dtype::Float;
      const Dtype dtype = !narrow               ? values.scalar_type()
                          : values.is_complex() ? Dtype::ComplexFloat
                                                : real;
      outcome.outputs.push_back({.name = name, .values = Packed(values.to(dtype))});
    }
  });
  if (!outcome.error) return true;
  outcome.error = {"wrong_value", Cat("the result is no legal answer: ", outcome.error->message)};
  return false;
}

}  // namespace torchcts
