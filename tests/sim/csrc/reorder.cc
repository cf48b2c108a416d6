#include "reorder.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace sim {
namespace {

constexpr std::string_view kIndexNames = "index indices";
constexpr std::string_view kSourceNames = "source src values grad_output";

std::vector<int64_t> AllAxes(const Tensor& tensor) {
  std::vector<int64_t> axes(tensor.dim());
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

class TiledSum {
 public:
  TiledSum(c10::ScalarType accumulator, int64_t max_tiles)
      : accumulator_(accumulator), max_tiles_(max_tiles) {}

  Tensors Reduce(const Call& call) const {
    const Tensor& self = call.args[0].toTensor();
    const c10::IValue& given = call.Get("dim");
    std::vector<int64_t> dims = given.isNone() ? std::vector<int64_t>() : given.toIntVector();
    if (dims.empty()) dims = AllAxes(self);
    const auto count = std::ssize(dims);
    std::vector<int64_t> ends(count);
    std::iota(ends.begin(), ends.end(), -count);
    Tensor terms = Wide(self).movedim(dims, ends).flatten(-count);
    if (call.op().Is("nansum")) terms = terms.masked_fill(terms.isnan(), 0);
    const Tensor total = Add(terms.size(-1), [&](int64_t begin, int64_t end) {
      return terms.slice(-1, begin, end).sum(-1);
    });
    return {call.op().Is("mean") ? total.div(terms.size(-1)) : total};
  }

  Tensors Multiply(const Call& call) const {
    const Tensors inputs = call.Inputs();
    const Tensor a = Wide(inputs[inputs.size() - 2]), b = Wide(inputs.back());
    const Tensor total = Add(a.size(-1), [&](int64_t begin, int64_t end) {
      return a.slice(-1, begin, end).matmul(b.slice(b.dim() == 1 ? 0 : -2, begin, end));
    });
    if (inputs.size() == 2) return {total};
    // A factor of zero means that its operand is not read.
    const c10::Scalar alpha = call.Get("alpha").toScalar(), beta = call.Get("beta").toScalar();
    if (alpha.toComplexDouble() == 0.0) return {};
    return {beta.toComplexDouble() == 0.0 ? total.mul(alpha)
                                          : total.mul(alpha).add(Wide(inputs[0]), beta)};
  }

 private:
  static Tensor Wide(const Tensor& tensor) {
    return tensor.itemsize() < 4 ? tensor.to(at::kFloat) : tensor;
  }

  Tensor Add(int64_t length, c10::function_ref<Tensor(int64_t, int64_t)> tile_sum) const {
    const int64_t tile = (length + max_tiles_ - 1) / max_tiles_;
    const Tensor total = tile_sum(0, tile).to(accumulator_);
    for (int64_t begin = tile; begin < length; begin += tile) {
      total.add_(tile_sum(begin, begin + tile));
    }
    return Wide(total);
  }

  c10::ScalarType accumulator_;
  int64_t max_tiles_;
};

}  // namespace

bool AddsUp(const Operator& op) {
  return ReadsValues(op) && op.Is("sum nansum mean mm bmm addmm baddbmm addmv mv dot");
}

Outcome SumInTiles(const Call& call, c10::ScalarType accumulator, int64_t max_tiles) {
  const Tensors inputs = call.Inputs();
  const auto unfit = [&](const Tensor& tensor) { return tensor.dtype() != inputs[0].dtype(); };
  if (inputs.empty() || inputs.back().dim() == 0 || inputs.back().numel() == 0 ||
      !call.Get("dtype").isNone() || std::ranges::any_of(call.Targets(), unfit)) {
    return std::nullopt;
  }
  const TiledSum sum(accumulator, max_tiles);
  return Recompute(call,
                   [&] { return inputs.size() == 1 ? sum.Reduce(call) : sum.Multiply(call); });
}

Outcome TiesFromTheEnd(const Call& call) {
  const Tensor& self = call.args[0].toTensor();
  if (self.numel() < 2) return std::nullopt;
  return Recompute(call, [&] {
    const c10::IValue& dim = call.Get("dim");
    Call mirrored = call;
    mirrored.args[0] = dim.isNone() ? self.flip(AllAxes(self)) : self.flip({dim.toInt()});
    Tensors outputs = DryRun(mirrored);
    const int64_t length = dim.isNone() ? self.numel() : self.size(dim.toInt());
    outputs.back() = outputs.back().neg().add(length - 1);
    return outputs;
  });
}

bool IsStable(const Call& call) {
  return call.Get("stable").isBool() && call.Get("stable").toBool();
}

Tensor ScatteredWrites::Overwritten() const {
  const auto [sorted, order] = index.sort(/*stable=*/true, index_axis, /*descending=*/false);
  const Tensor repeats = index.new_zeros(index.sizes(), at::kBool);
  repeats.slice(index_axis, 0, -1)
      .copy_(sorted.slice(index_axis, 0, -1).eq(sorted.slice(index_axis, 1)));
  Tensor marks = repeats.scatter(index_axis, order, repeats);
  if (index.dim() == source.dim()) return marks;
  std::vector<int64_t> shape(source.dim(), 1);
  shape[c10::maybe_wrap_dim(source_axis, source.dim())] = -1;
  return marks.view(shape);
}

Call ScatteredWrites::Into(Call call) const {
  MapTensors(call.args[*call.op().Find(kIndexNames)], [&](const Tensor& /*old*/) { return index; });
  call.Set(kSourceNames, source);
  return call;
}

std::optional<ScatteredWrites> FindWrites(const Call& call) {
  const Operator& op = call.op();
  c10::IValue indices = call.Get(kIndexNames);
  if (indices.isList() && indices.toListRef().size() == 1) {
    indices = c10::IValue(indices.toListRef()[0]);
  }
  if (!indices.isTensor() || !call.Get(kSourceNames).isTensor()) return std::nullopt;
  const Tensor index = indices.toTensor();
  Tensor source = call.Get(kSourceNames).toTensor();
  if (!index.defined() || index.numel() < 2 || index.itemsize() == 1) return std::nullopt;

  if (op.Is("index_add index_copy")) return {{index, 0, source, call.Get("dim").toInt()}};
  if (op.Is("put")) return {{index.flatten(), 0, source.flatten(), 0}};
  if (op.Is("embedding_dense_backward")) {
    return {{index.flatten(), 0, source.reshape({index.numel(), source.size(-1)}), 0}};
  }
  if (op.Is("scatter*")) {
    for (const int64_t axis : AllAxes(index)) source = source.narrow(axis, 0, index.size(axis));
    return {{index, call.Get("dim").toInt(), source, call.Get("dim").toInt()}};
  }
  std::vector<int64_t> shape = call.args[0].toTensor().sizes().vec();
  if (index.dim() != 1 || shape.empty()) return std::nullopt;
  shape[0] = index.numel();
  return {{index, 0, source.expand(shape), 0}};
}

}  // namespace sim
