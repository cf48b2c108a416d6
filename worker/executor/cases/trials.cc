#include "worker/executor/cases/trials.h"

#include <algorithm>
#include <climits>
#include <numeric>

#include "worker/executor/base/text.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/vary/design.h"

namespace torchcts {
namespace {

// How many samples a variation draws on. Finding a sample's axes takes dozens of calls.
constexpr size_t kPool = 24;
constexpr size_t kPoolWithAxes = 10;
constexpr size_t kLightPool = 4;
// How many of a variation's trials run again in a crossed layout. There are five such layouts.
constexpr size_t kCrossings = 10;
constexpr size_t kCrossingsWithAxes = 5;
constexpr size_t kLightCrossings = 1;
// For derivatives beyond the gradient, whose kernels mostly have all their samples elsewhere.
constexpr int kDerivativeSamples = 16;

bool MayFit(const Check& check, const Variation& variation, const Call& call, Dtype dtype) {
  return Suits(variation, call, check.expect) &&
         (variation.fits == nullptr || variation.fits(call, dtype));
}

}  // namespace

int TrialPlanner::SampleCap(const Check& check) const {
  const bool ieee754 = std::ranges::count(check.capabilities, std::string_view("ieee754")) > 0;
  const int cap = ieee754 ? settings_.max_samples_ieee754 : settings_.max_samples;
  if (check.derivative == Trial::kFirst) return cap;
  return cap > 0 ? std::min(cap, kDerivativeSamples) : kDerivativeSamples;
}

const TrialPlanner::Prepared* TrialPlanner::Prepare(size_t sample, bool with_axes,
                                                    const Announce& announce) {
  const Sample& recorded = subject_.samples[sample];
  const auto known = prepared_.find(sample);
  if (known != prepared_.end() && (!with_axes || known->second.axes || !known->second.call))
    return &known->second;
  if (!announce(Cat(recorded.name, '/', kPrepareStep))) return nullptr;
  Prepared& prepared = prepared_[sample];
  Trial trial{recorded.call};
  if (!prepared.call && SizeTargets(trial) && CpuAccepts(trial.call)) prepared.call = trial.call;
  if (prepared.call && with_axes) prepared.axes = FindAxes(*prepared.call);
  return &prepared;
}

Changes TrialPlanner::ChangesOf(const Check& check, const Variation& variation, size_t sample,
                                const Announce& announce) {
  const Call& recorded = subject_.samples[sample].call;
  if (!MayFit(check, variation, recorded, subject_.dtype)) return {};
  const Prepared* prepared = Prepare(sample, variation.needs_axes, announce);
  if (prepared == nullptr || !prepared->call) return {};
  static const Axes kNone;
  Changes changes;
  variation.list(*prepared->call,
                 {settings_, subject_.dtype, variation.needs_axes ? *prepared->axes : kNone},
                 changes);
  return changes;
}

const std::vector<size_t>& TrialPlanner::Pool(size_t size, const Announce& announce) {
  if (pools_.contains(size)) return pools_[size];
  // An in-place twin inherits calls that broadcast its target, which CPU refuses.
  std::vector<size_t> usable = subject_.variable;
  std::vector<size_t> pool;
  for (size_t before = 0; before != usable.size();) {
    before = usable.size();
    pool = ChooseSamples(subject_.samples, usable, size, false);
    for (const size_t sample : pool) {
      const Prepared* prepared = Prepare(sample, /*with_axes=*/false, announce);
      if (prepared == nullptr || !prepared->call) std::erase(usable, sample);
    }
  }
  return pools_[size] = usable.empty() ? usable : pool;
}

void TrialPlanner::PlanVariation(const Check& check, const Variation& variation,
                                 const Announce& announce, std::vector<TrialPlan>& plans) {
  if (std::ranges::none_of(subject_.variable, [&](size_t sample) {
        return MayFit(check, variation, subject_.samples[sample].call, subject_.dtype);
      }))
    return;
  size_t size = !variation.needs_axes ? kPool : check.light ? kLightPool : kPoolWithAxes;
  if (SampleCap(check) > 0) size = std::min<size_t>(size, SampleCap(check));
  std::vector<std::pair<size_t, Change>> candidates;
  std::map<size_t, std::vector<uint64_t>> features;
  std::map<size_t, int> room;
  int most_room = INT_MIN;
  for (const size_t sample : Pool(size, announce)) {
    features[sample] = FeaturesOf(subject_.samples[sample].call);
    most_room = std::max(most_room, room[sample] = Roominess(subject_.samples[sample].call));
    for (Change& change : ChangesOf(check, variation, sample, announce)) {
      if (change.essential || !check.light) candidates.emplace_back(sample, std::move(change));
    }
  }
  std::vector<size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  Rng rng(Hash(Cat(subject_.name, variation.name, DtypeName(subject_.dtype)), settings_.seed));
  rng.Shuffle(order);

  std::vector<std::vector<uint64_t>> items;
  for (const size_t i : order) {
    const auto& [sample, change] = candidates[i];
    std::vector<uint64_t>& own = items.emplace_back(1, Hash(change.point, features[sample][0]));
    // On an empty or 0-dim sample, a point is reached in name only.
    if (room[sample] == most_room && change.essential) own.push_back(Mix(own[0]));
    // A light design lets each option meet the variation; a full one, each of its conditions.
    const uint64_t condition = check.light ? 1 : Hash(change.condition);
    for (size_t f = 0; f < features[sample].size() && !change.condition.empty(); ++f) {
      own.push_back(Mix(features[sample][f] + condition));
    }
  }
  std::vector<size_t> chosen;
  for (const size_t i : Cover(items)) chosen.push_back(order[i]);

  // Size must meet each layout even in a light design.
  const size_t most_crossed = check.light && &variation != &kTails ? kLightCrossings
                              : variation.needs_axes               ? kCrossingsWithAxes
                                                                   : kCrossings;
  std::vector<TrialPlan> crossed;
  std::map<std::string, size_t> crossings;
  rng.Shuffle(chosen);
  for (const size_t i : chosen) {
    const auto& [sample, change] = candidates[i];
    if (!variation.crossed || !change.essential || !change.crossed ||
        crossed.size() == most_crossed)
      continue;
    Changes layouts = CrossedLayouts(*prepared_[sample].call, settings_);
    rng.Shuffle(layouts);
    // The layout that has met this variation least.
    const auto layout =
        std::ranges::min_element(layouts, {}, [&](const Change& c) { return crossings[c.name]; });
    if (layout == layouts.end() || crossings[layout->name]++ > most_crossed / 6) continue;
    crossed.push_back({Cat(subject_.samples[sample].name, '/', change.name, '/', layout->name),
                       sample,
                       &variation,
                       {change, *layout}});
  }
  std::ranges::sort(chosen);
  for (const size_t i : chosen) {
    auto& [sample, change] = candidates[i];
    plans.push_back({Cat(subject_.samples[sample].name, '/', change.name),
                     sample,
                     &variation,
                     {std::move(change)}});
  }
  std::ranges::move(crossed, std::back_inserter(plans));
}

std::vector<TrialPlan> TrialPlanner::Plan(const Check& check, const Announce& announce) {
  std::vector<TrialPlan> plans;
  if (check.plain) {
    std::vector<size_t> all(subject_.samples.size());
    std::iota(all.begin(), all.end(), 0);
    if (subject_.kind == Subject::kModel) {
      std::erase_if(all, [&](size_t sample) {
        return subject_.samples[sample].differentiate.empty() ==
               (check.expect == Trial::kGradients);
      });
    } else if (subject_.kind != Subject::kPathShape &&
               (check.expect == Trial::kGradients || check.expect == Trial::kError)) {
      std::erase_if(all, [&](size_t sample) { return IsBulky(subject_.samples[sample].call); });
    }
    // Primitives and random calls are few, and each was written for its own reason. A model needs
    // every one of its calls.
    const bool capped = subject_.kind != Subject::kPrimitive && subject_.kind != Subject::kRandom &&
                        subject_.kind != Subject::kModel;
    for (const size_t sample :
         ChooseSamples(subject_.samples, all, capped ? SampleCap(check) : 0, true)) {
      plans.push_back({subject_.samples[sample].name, sample});
    }
  }
  for (const Variation* variation : check.variations)
    PlanVariation(check, *variation, announce, plans);
  std::ranges::stable_partition(
      plans, [](const TrialPlan& plan) { return plan.name.find(":index_") == std::string::npos; });
  return plans;
}

std::optional<TrialPlan> TrialPlanner::Find(const Check& check, const std::string& name,
                                            const Announce& announce) {
  const std::vector<std::string> parts = Split(name, '/');
  const auto found =
      std::ranges::find(subject_.samples, parts.empty() ? "" : parts[0], &Sample::name);
  if (found == subject_.samples.end() || parts.size() > 3) return std::nullopt;
  TrialPlan plan{name, static_cast<size_t>(found - subject_.samples.begin())};
  if (parts.size() == 1) return plan;
  if (found->make && std::ranges::count(subject_.variable, plan.sample) == 0) return std::nullopt;
  for (const Variation* variation : check.variations) {
    const Changes changes = ChangesOf(check, *variation, plan.sample, announce);
    const auto change = std::ranges::find(changes, parts[1], &Change::name);
    if (change == changes.end()) continue;
    plan.variation = variation;
    plan.changes = {*change};
    if (parts.size() == 2) return plan;
    for (const Change& layout : CrossedLayouts(*prepared_[plan.sample].call, settings_)) {
      if (layout.name == parts[2]) plan.changes.push_back(layout);
    }
    if (plan.changes.size() == 2) return plan;
  }
  if (parts[1] != kPrepareStep) return std::nullopt;
  Prepare(plan.sample, /*with_axes=*/false, announce);  // A pool asks, though no variation fits.
  plan.changes = {{kPrepareStep, "", [](Trial&, Rng&) { return false; }}};
  return plan;
}

std::optional<Trial> TrialPlanner::Build(const Check& check, const std::string& case_id,
                                         const TrialPlan& plan) {
  const Sample& sample = subject_.samples[plan.sample];
  Trial trial{sample.call, check.expect, Hash(Cat(case_id, '#', plan.name), settings_.seed),
              sample.differentiate};
  trial.derivative = check.derivative;
  if (plan.variation != nullptr) {
    trial.call = *prepared_[plan.sample].call;
  } else {
    if (sample.make) trial.call = sample.make();
    trial.max_bytes = std::max(trial.max_bytes, subject_.max_bytes);
    if (!SizeTargets(trial)) return std::nullopt;
  }
  Rng rng(Mix(trial.seed));
  for (size_t i = 0; i < plan.changes.size(); ++i) {
    if (!plan.changes[i].apply(trial, rng)) return std::nullopt;
    if (i == 0 && !plan.variation->keeps_targets && !SizeTargets(trial)) return std::nullopt;
  }
  // A sample as it is raises nothing; it is run to see whether it is worth varying.
  if (plan.changes.empty() && !check.plain && check.expect != Trial::kGradients)
    trial.expect = Trial::kResult;
  if (check.expect == Trial::kGradients) {
    if (trial.differentiate.empty()) trial.differentiate = DifferentiableOperands(trial);
    if (trial.differentiate.empty() || trial.call.op->in_place) return std::nullopt;
  }
  return trial;
}

}  // namespace torchcts
