#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "worker/executor/references/reference.h"

namespace torchcts {
namespace {

using at::Tensor;

NamedValues ProductReference(Arguments& a) {
  const Tensor right = a.Flag("transposed") ? a["mat2"].mT() : a["mat2"];
  const Tensor product = a["mat1"].matmul(right) * a.Real("alpha", 1);
  if (!a.Has("input")) return {{"output", product}};
  const Tensor addend = a.Flag("by_row") ? a["input"].unsqueeze(1) : a["input"];
  return {{"output", product + addend * a.Real("beta", 1)}};
}

// A scale for each row of the left and each column of the right. With `offs`, the left's rows are
// split among the right's matrices.
NamedValues GroupedProductReference(Arguments& a) {
  const Tensor left = a["input"] * a["scale_a"].unsqueeze(-1);
  const Tensor right = a["mat2"] * a["scale_b"].unsqueeze(-2);
  if (!a.Has("offs")) return {{"output", left.matmul(right)}};
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t end : a.Ints("offs", 1, 0)) {
    parts.push_back(left.slice(0, start, end).matmul(right[std::ssize(parts)]));
    start = end;
  }
  return {{"output", at::cat(parts)}};
}

Tensor Nibbles(const Tensor& bytes, bool high_first) {
  const Tensor high = bytes.div(16, "floor");
  const Tensor low = bytes.remainder(16);
  return at::stack({high_first ? high : low, high_first ? low : high}, -1).flatten(-2);
}

// Our packed form is the plain matrix of codes, [output, input].
NamedValues Int4CodesReference(Arguments& a) {
  const Tensor codes = a.Flag("paired") ? Nibbles(a["input"], /*high_first=*/true) : a["input"];
  return {{"codes", codes.to(at::kDouble)}};
}

NamedValues Int4ProductReference(Arguments& a) {
  const auto each = [&](const Tensor& of_groups) {
    return of_groups.repeat_interleave(a.Int("qGroupSize", 1), 0);
  };
  Tensor weights;
  if (a.Flag("words")) {
    const Tensor codes = Nibbles(a["mat2"].view(at::kByte), /*high_first=*/false).to(at::kDouble);
    weights = (codes.mT() - each(a["qZeros"])) * each(a["qScale"]);
  } else {
    const Tensor both = each(a["qScaleAndZeros"]);
    weights = (a["mat2"].mT() - 8) * both.select(2, 0) + both.select(2, 1);
  }
  return {{"output", a["input"].matmul(weights)}};
}

NamedValues SolveReference(Arguments& a) { return {{"output", a["A"].inverse().matmul(a["B"])}}; }

}  // namespace

void AddProductReferences(References& all) {
  all["product"] = ProductReference;
  all["grouped_product"] = GroupedProductReference;
  all["int4_codes"] = Int4CodesReference;
  all["int4_product"] = Int4ProductReference;
  all["solve"] = SolveReference;
}

}  // namespace torchcts
