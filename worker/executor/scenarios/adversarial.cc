// Inputs chosen to be hard: nearly singular, far apart in scale, at a bound, or empty.
#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/placement.h"
#include "worker/executor/scenarios/all.h"

namespace torchcts {
namespace {

using at::Tensor;

constexpr int64_t kOrder = 12;

// Symmetric and positive definite, with a condition number of epsilon^(-2/3).
Tensor NearlySingular(Scene& s) {
  const Tensor basis = Op("linalg_qr", {Widened(s.Draw({kOrder, kOrder}))});
  const double exponent = std::log10(LimitsOf(s.setup().tested).epsilon) * 2 / 3;
  const Tensor spectrum = Op("logspace", {0, exponent, kOrder, 10.0, at::kDouble});
  const Tensor matrix = basis.mul(spectrum).mm(basis.t());
  return matrix.add(matrix.t()).div(2).to(s.setup().tested);
}

// The answer itself is ill defined, but any stable method leaves a small residual.
void RequireProduct(Scene& s, const char* what, const Tensor& a, const Tensor& b,
                    const Tensor& wanted) {
  constexpr double kEpsilons = 100 * kOrder;
  const Tensor left = Widened(ReadBack(a));
  const Tensor right = Widened(ReadBack(b));
  const auto size = [](const Tensor& t) { return t.abs().max().item<double>(); };
  const double residual = size(left.mm(right).sub(Widened(wanted))) / (size(left) * size(right));
  const double allowed = kEpsilons * LimitsOf(s.setup().tested).epsilon;
  s.Require(
      residual <= allowed,
      Cat(what, " has a relative residual of ", residual, "; at most ", allowed, " is stable"),
      "wrong_value");
}

void SolvesStably(Scene& s) {
  const Tensor a = NearlySingular(s);
  // For a random right side the solution is so large that any residual looks small.
  const Tensor b = a.mm(s.Draw({kOrder, 3}));
  RequireProduct(s, "the solution", a, Op("linalg_solve", {s.Put(a), s.Put(b)}), b);
}

void FactorsStably(Scene& s) {
  const Tensor a = NearlySingular(s);
  const Tensor lower = Op("linalg_cholesky", {s.Put(a)});
  RequireProduct(s, "the factor", lower, lower.t(), a);
}

void QrIsOrthogonal(Scene& s) {
  const Tensor a = NearlySingular(s);
  const std::vector<c10::IValue> factors = CallForAll("linalg_qr", {s.Put(a)});
  const Tensor& q = factors[0].toTensor();
  RequireProduct(s, "Q times R", q, factors[1].toTensor(), a);
  RequireProduct(s, "Q times its transpose", q, q.t(), Op("eye", {kOrder}));
}

// Rows from 1e-4 to 1e4 in size. Each is shown by itself, so that the large hide no small one.
Tensor RowsOfEveryScale(Scene& s) {
  const Tensor scales = TensorOf({1e-4, 1e-2, 1, 1e2, 1e4}).view({5, 1});
  return s.Put(Widened(s.Draw({5, 67}, 0.25, 1)).mul(scales).to(s.setup().tested));
}

void ShowRows(Scene& s, const Tensor& rows) {
  for (int64_t row = 0; row < rows.size(0); ++row) s.Show(Cat("row ", row), rows.select(0, row));
}

void IndexesAtBothEnds(Scene& s) {
  constexpr int64_t kLength = 65'537;
  const Tensor x = s.Random({kLength});
  const auto longs = [&](const std::vector<double>& values) {
    return s.Put(TensorOf(values).to(at::kLong));
  };
  const c10::List<std::optional<Tensor>> ends({longs({0, kLength - 1, -1, -kLength})});
  s.Show("the ends by index", x.index(ends));
  s.Show("the ends by gather", x.gather(0, longs({kLength - 1, 0})));
  s.Show("a slice past the end", x.slice(0, kLength - 2, INT64_MAX).clone());
  s.Show("a slice with a step past the end", x.slice(0, 1, kLength, 4 * kLength).clone());
  s.Show("a roll by more than the length", x.roll({-kLength - 1}, {0}).slice(0, -3));
}

void EmptyBatchTrains(Scene& s) {
  const Tensor kernel = s.Random({4, 3, 3, 3}).requires_grad_();
  const Tensor weight = s.Random({5, 4}).requires_grad_();
  const Tensor features = Op("conv2d", {s.Random({0, 3, 8, 8}), kernel}).relu().mean({2, 3});
  const Tensor result = Op("linear", {features, weight}).log_softmax(1);
  result.sum().backward();
  s.Show("result", result);
  s.Show("the gradient of the kernel", kernel.grad());
  s.Show("the gradient of the weight", weight.grad());
}

void EmptySelectionFlowsOn(Scene& s) {
  const Tensor x = s.Random({7, 3});
  const Tensor none = x.masked_select(x.gt(5));
  s.Show("the selection", none);
  s.Show("its sum", none.sum());
  s.Show("its product", none.prod());
  s.Show("its concatenation with a row", Op("cat", {std::vector{none, x.select(0, 2), none}}));
  s.Show("a product over no terms", none.view({7, 0}).mm(none.view({0, 3})));
}

}  // namespace

void AddAdversarial(Scenarios& all) {
  const auto add = [&](const char* op, const char* check, const char* dtypes, const char* category,
                       Play play, const char* needs = "") {
    all.push_back({"adversarial",
                   op,
                   check,
                   8,
                   needs,
                   dtypes,
                   kCompared,
                   category,
                   {{"s0", std::move(play)}}});
  };
  add("linalg.solve", "near_singular", "float32 float64", "linalg", SolvesStably);
  add("linalg.cholesky", "near_singular", "float32 float64", "linalg", FactorsStably);
  add("linalg.qr", "near_singular", "float32 float64", "linalg", QrIsOrthogonal);
  add("softmax", "scale_mismatch", "float", "reduction",
      [](Scene& s) { ShowRows(s, RowsOfEveryScale(s).softmax(1)); });
  add("logsumexp", "scale_mismatch", "float", "reduction",
      [](Scene& s) { ShowRows(s, RowsOfEveryScale(s).logsumexp(1)); });
  add("std", "scale_mismatch", "float", "reduction",
      [](Scene& s) { ShowRows(s, RowsOfEveryScale(s).std(1)); });
  add("nn.functional.layer_norm", "scale_mismatch", "float", "norm",
      [](Scene& s) { ShowRows(s, Op("layer_norm", {RowsOfEveryScale(s), Ints{67}})); });
  add("mm", "scale_mismatch", "float", "matmul",
      [](Scene& s) { ShowRows(s, Op("mm", {RowsOfEveryScale(s), s.Random({67, 9}, 0, 0.03)})); });
  add("indexing", "bounds", "float32", "exact", IndexesAtBothEnds);
  add("selection", "empties", "float", "exact", EmptySelectionFlowsOn);
  add("batch", "empties", "float", "exact", EmptyBatchTrains, "training");
}

}  // namespace torchcts
