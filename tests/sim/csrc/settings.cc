#include "settings.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <random>

#include "kernel.h"
#include "runtime_faults.h"

namespace sim {
namespace {

struct Placement {
  const Kind* kind;
  Operator* op;
  std::string parameter;
};

// Never drawn by a seed, though they can be named: overloads for tensors or libraries that sim
// does not have, those that PyTorch sends only to its CPU, and its own plumbing, which is no
// backend's to implement.
constexpr std::string_view kNotDrawn =
    "*sparse* *nested* *mkldnn* *nnpack* *cudnn* *_for_cpu* *_cpu_fallback* *quantized* "
    "quantize_per* dequantize _make_per_* *coalesced *indices_copy indices values values_copy "
    "_values_copy ccol_indices col_indices crow_indices row_indices dense_dim *philox* _test_* "
    "_foobar *sym_* _assert_* _functional_* _make_dep_token _print from_file _fw_primal* "
    "_make_dual* _has_same_storage_numel _new_zeros_with_same_feature_meta lift* detach* "
    "is_pinned _pin_memory is_same_size _lazy_clone _linalg_check_errors _fused_sdp_choice "
    "record_stream _copy_from* sspaddmm _spdiags _efficientzerotensor *slow_conv* _add_relu "
    "_batch_norm_no_update "
    "_dyn_quant_* _upsample_lanczos2d_aa*";

bool CanBeDrawn(const Operator& op) {
  return !op.Is(kNotDrawn) && !op.Has("names") &&
         (op.has_sim_kernel || !op.handle.hasTag(at::Tag::generated));
}

bool Fits(const Kind& kind, const Operator& op, std::string_view parameter = {}) {
  if (!kind.fits(op)) return false;
  if (kind.parameters == nullptr) return parameter.empty();
  const Parameters allowed = kind.parameters(op);
  return parameter.empty() ? !allowed.empty() : std::ranges::count(allowed, parameter) > 0;
}

// Takes the text up to the first `separator` off the front, with the spaces around it.
std::string_view TakeField(std::string_view& text, char separator) {
  const size_t end = std::min(text.find(separator), text.size());
  std::string_view field = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  while (field.starts_with(' ')) field.remove_prefix(1);
  while (field.ends_with(' ')) field.remove_suffix(1);
  return field;
}

const Kind& FindKind(const std::vector<const Kind*>& kinds, std::string_view name,
                     std::string_view what) {
  std::vector<std::string_view> names;
  for (const Kind* kind : kinds) {
    if (kind->name == name) return *kind;
    names.push_back(kind->name);
  }
  TORCH_CHECK_VALUE(false, "sim has no ", what, " '", name, "'. It has: ", c10::Join(", ", names));
}

std::optional<uint64_t> ParseSeed(std::string_view text) {
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seed);
  return error == std::errc() && end == text.end() ? std::optional(seed) : std::nullopt;
}

Placement Draw(std::string_view kind_name, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
  const Kind& kind =
      kind_name == "any" ? *pick(FaultKinds()) : FindKind(FaultKinds(), kind_name, "kind of fault");
  std::vector<Operator*> fitting;
  for (Operator& op : Operators()) {
    if (Fits(kind, op) && CanBeDrawn(op)) fitting.push_back(&op);
  }
  TORCH_CHECK_VALUE(!fitting.empty(), "no operator of this PyTorch fits ", kind.name);
  Operator* op = pick(fitting);
  return {&kind, op, kind.parameters == nullptr ? "" : pick(kind.parameters(*op))};
}

std::vector<Placement> Place(const std::string_view fault) {
  std::string_view rest = fault;
  const std::string_view kind_name = TakeField(rest, ':');
  if (const std::optional<uint64_t> seed = ParseSeed(rest)) return {Draw(kind_name, *seed)};
  if (rest.starts_with("aten::")) rest.remove_prefix(std::string_view("aten::").size());
  const std::string_view name = TakeField(rest, ':');
  TORCH_CHECK_VALUE(!name.empty(), "the fault '", fault, "' is not KIND:OPERATOR[:PARAMETER]");
  const Kind& kind = FindKind(FaultKinds(), kind_name, "kind of fault");

  const std::string overload_prefix = std::string(name) + ".";
  const Operator* named = nullptr;
  const Operator* fitting = nullptr;
  std::vector<Placement> placements;
  for (Operator& op : Operators()) {
    if (op.name != name && !op.name.starts_with(overload_prefix)) continue;
    named = &op;
    if (Fits(kind, op)) fitting = &op;
    if (Fits(kind, op, rest)) placements.push_back({&kind, &op, std::string(rest)});
  }
  TORCH_CHECK_VALUE(named != nullptr, "sim runs no operator '", name,
                    "': there is none, or PyTorch splits it into others before a device sees it");
  TORCH_CHECK_VALUE(fitting != nullptr, kind.name, " cannot change a result of ", name);
  TORCH_CHECK_VALUE(
      !placements.empty(), kind.name, " in ", name, " has no parameter '", rest,
      "'. It has: ", kind.parameters ? c10::Join(", ", kind.parameters(*fitting)) : "none");
  return placements;
}

std::vector<Placement> PlaceLegalDifferences(std::string_view names) {
  std::vector<const Kind*> all;
  for (const Kind& kind : LegalDifferences()) all.push_back(&kind);
  std::vector<const Kind*> wanted;
  while (!names.empty()) {
    const std::string_view name = TakeField(names, ',');
    if (name == "all") {
      wanted = all;
    } else if (!name.empty()) {
      wanted.push_back(&FindKind(all, name, "legal difference"));
    }
  }
  // In the table's order, however they were listed.
  std::vector<Placement> placements;
  for (const Kind* kind : all) {
    if (std::ranges::count(wanted, kind) == 0) continue;
    for (Operator& op : Operators()) {
      if (op.has_sim_kernel && Fits(*kind, op)) placements.push_back({kind, &op, ""});
    }
  }
  return placements;
}

}  // namespace

const std::vector<const Kind*>& FaultKinds() {
  static const auto* kinds = [] {
    auto* all = new std::vector<const Kind*>;
    for (const std::span<const Kind> part :
         {BasicFaults(), LayoutFaults(), MemoryFaults(), ShapeFaults(), ValueFaults(),
          ArgumentFaults(), RandomFaults()}) {
      for (const Kind& kind : part) all->push_back(&kind);
    }
    return all;
  }();
  return *kinds;
}

void Configure(std::string_view faults, std::string_view legal) {
  constexpr std::string_view kRuntime = "runtime:";
  std::vector<Placement> placements;
  std::vector<std::string_view> in_runtime;
  while (!faults.empty()) {
    const std::string_view fault = TakeField(faults, ',');
    if (fault.starts_with(kRuntime)) {
      in_runtime.push_back(FindRuntimeFault(fault.substr(kRuntime.size())));
    } else if (!fault.empty()) {
      std::ranges::move(Place(fault), std::back_inserter(placements));
    }
  }
  const size_t fault_count = placements.size();
  std::ranges::move(PlaceLegalDifferences(legal), std::back_inserter(placements));

  SetRuntimeFaults(std::move(in_runtime));
  const bool trace = std::getenv("TORCHCTS_SIM_TRACE") != nullptr;
  for (Operator& op : Operators()) op.faults.clear();
  for (size_t i = 0; i < placements.size(); ++i) {
    const auto& [kind, op, parameter] = placements[i];
    op->faults.push_back(std::make_shared<Fault>(*kind, parameter));
    op->faults.back()->traced = trace && i < fault_count;
    op->faults.back()->legal = i >= fault_count;
  }
  for (Operator& op : Operators()) UpdateRegistration(op);
}

std::vector<std::string> Resolve(std::string_view fault) {
  std::vector<std::string> faults;
  for (const auto& [kind, op, parameter] : Place(fault)) {
    faults.push_back(c10::str(kind->name, ":", op->name, parameter.empty() ? "" : ":", parameter));
  }
  return faults;
}

int64_t TriggerCount() {
  int64_t count = 0;
  for (const Operator& op : Operators()) {
    for (const auto& fault : op.faults) count += fault->triggered;
  }
  return count;
}

}  // namespace sim
