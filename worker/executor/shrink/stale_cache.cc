#include "worker/executor/shrink/stale_cache.h"

#include <algorithm>

#include "worker/executor/shrink/edits.h"
#include "worker/executor/shrink/simple_values.h"

namespace torchcts {

bool ShowStaleCache(Search& search, Call variant) {
  constexpr int64_t kLeastGrowth = 13;
  constexpr uint64_t kGrowths = 64;
  const auto sizes = [](const Operand& operand) { return operand.values.sizes(); };
  if (search.is_fatal() ||
      !std::ranges::equal(search.trial().call.operands, variant.operands, {}, sizes, sizes))
    return false;
  Axes axes;
  search.Step([&] { axes = AxesToShrink(search.trial().call); });
  if (axes.empty()) return false;
  const AxisGroup& group = *std::ranges::max_element(axes, {}, &AxisGroup::extent);
  // By the seed, so that each case's search has a size of its own.
  const int64_t extent =
      group.extent + kLeastGrowth + static_cast<int64_t>(search.trial().seed % kGrowths);
  const auto grow = [&](Trial& trial) {
    trial.before.clear();
    return Narrow(trial.call, group, extent, false) && FitTargets(trial, true);
  };
  if (search.Try(grow, [](const Finding&) { return false; }) != Search::kPasses) return false;
  const auto follow = [&](Trial& trial) {
    Trial earlier = trial;
    trial.call = std::move(variant);
    if (!grow(earlier) || !grow(trial)) return false;
    trial.before = {earlier.call};
    return true;
  };
  if (search.Try(follow) != Search::kSame) return false;

  SimplifyValues(search);
  search.Try([](Trial& trial) {
    for (int i = 0; i < std::ssize(trial.call.operands); ++i) {
      Operand& earlier = trial.before[0].operands.at(i);
      const at::Tensor& values = trial.call.operands[i].values;
      if (earlier.values.scalar_type() == values.scalar_type()) SetValues(earlier, values);
    }
    return true;
  });
  return true;
}

}  // namespace torchcts
