#include "worker/executor/vary/design.h"

#include <algorithm>
#include <queue>
#include <unordered_set>

#include "worker/executor/base/rng.h"
#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

std::string KindOfNumber(double x) {
  if (x == 0 || x == 1 || x == 2 || std::isinf(x)) return Cat(x);
  return x < 0 ? "negative" : "positive";
}

std::string KindOfValue(const Param& param, const c10::IValue& value) {
  if (value.isNone() || param.kind == Param::kDevice) return "";
  if (param.IsDim())
    return value.isInt() ? Cat(std::clamp<int64_t>(value.toInt(), -1, 1))
                         : Cat(std::min<size_t>(value.toListRef().size(), 2), " dims");
  if (param.IsSize() || param.kind == Param::kFloatList || param.kind == Param::kScalarList)
    return "set";
  if (value.isIntList()) {
    const std::vector<int64_t> values = value.toIntVector();
    if (values.empty()) return "";
    const auto [low, high] = std::ranges::minmax(values);
    return low != high ? "uneven" : KindOfNumber(static_cast<double>(std::min<int64_t>(low, 2)));
  }
  if (value.isInt() && param.kind > Param::kInt) return Cat(value.toInt());  // A dtype or format.
  if (value.isInt() || value.isDouble()) return KindOfNumber(value.toScalar().toDouble());
  return value.isComplexDouble() ? "complex" : DescribeValue(param, value);
}

}  // namespace

int Roominess(const Call& call) {
  int room = 0;
  for (size_t i = 0; i < call.args.size() && call.operands.empty(); ++i) {
    const c10::IValue& value = call.args[i].value;
    if (!call.op->params[i].IsSize() || value.isNone()) continue;
    const std::vector<int64_t> sizes =
        value.isInt() ? std::vector{value.toInt()} : value.toIntVector();
    if (std::ranges::count(sizes, 0) > 0) return -100;
    room -= sizes.empty() ? 1 : static_cast<int>(std::ranges::count(sizes, 1));
  }
  for (const Operand& operand : call.operands) {
    if (operand.values.numel() == 0) return -100;
    if (operand.values.numel() > 1 << 14) room -= 3;
    room += operand.values.dim() == 0
                ? -1
                : -static_cast<int>(std::ranges::count(operand.values.sizes(), 1));
  }
  return room;
}

std::vector<uint64_t> FeaturesOf(const Call& call) {
  const uint64_t op = Hash(call.op->name);
  std::vector<uint64_t> features = {op};
  for (size_t i = 0; i < call.args.size(); ++i) {
    const Param& param = call.op->params[i];
    const Argument& argument = call.args[i];
    if (param.is_out) continue;
    std::string kind = KindOfValue(param, argument.value);
    if (!argument.operands.empty() && argument.operands.back() >= 0) {
      const at::Tensor& values = call.operands[argument.operands.back()].values;
      const int64_t first_rank = call.operands[0].values.dim();
      kind = Cat(DtypeName(values.scalar_type()),
                 i == 0 ? first_rank : std::clamp<int64_t>(values.dim() - first_rank, -1, 1));
    }
    features.push_back(Hash(kind, op + i + 1));
  }
  return features;
}

std::vector<size_t> Cover(const std::vector<std::vector<uint64_t>>& candidates) {
  // A gain only shrinks, so one that still tops the queue after a recount is the best.
  std::priority_queue<std::pair<int64_t, int64_t>> queue;
  for (int64_t i = 0; i < std::ssize(candidates); ++i) queue.emplace(candidates[i].size(), -i);
  std::unordered_set<uint64_t> covered;
  std::vector<size_t> chosen;
  while (!queue.empty()) {
    const auto [promised, negated] = queue.top();
    queue.pop();
    const std::vector<uint64_t>& items = candidates[-negated];
    const int64_t gain =
        std::ranges::count_if(items, [&](uint64_t item) { return !covered.contains(item); });
    if (gain == 0) continue;
    if (gain < promised) {
      queue.emplace(gain, negated);
    } else {
      covered.insert(items.begin(), items.end());
      chosen.push_back(-negated);
    }
  }
  return chosen;
}

std::vector<size_t> ChooseSamples(const std::vector<Sample>& samples, std::vector<size_t> places,
                                  size_t count, bool fill) {
  if (count == 0) count = places.size();
  if (fill && places.size() <= count) return places;
  std::vector<int> room(samples.size());
  for (const size_t place : places) room[place] = Roominess(samples[place].call);
  std::ranges::stable_sort(places, std::greater(), [&](size_t place) { return room[place]; });

  // An option that roomy samples have is taken from them; the others add only what is left.
  std::vector<std::vector<uint64_t>> features;
  std::unordered_set<uint64_t> in_roomier;
  for (size_t begin = 0, end = 0; begin < places.size(); begin = end) {
    for (; end < places.size() && room[places[end]] == room[places[begin]]; ++end) {
      std::erase_if(features.emplace_back(FeaturesOf(samples[places[end]].call)),
                    [&](uint64_t f) { return in_roomier.contains(f); });
    }
    for (size_t i = begin; i < end; ++i) in_roomier.insert(features[i].begin(), features[i].end());
  }
  std::vector<size_t> chosen;
  for (const size_t i : Cover(features)) chosen.push_back(places[i]);
  std::ranges::stable_sort(chosen, std::greater(),
                           [&](size_t place) { return room[place] > -100; });
  if (chosen.size() > count) chosen.resize(count);

  std::erase_if(places, [&](size_t place) { return std::ranges::count(chosen, place) > 0; });
  const size_t wanted = fill ? count - chosen.size() : 0;
  for (size_t i = 0; i < wanted; ++i) chosen.push_back(places[i * places.size() / wanted]);
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace torchcts
