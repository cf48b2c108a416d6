#include "worker/executor/cases/inventory.h"

#include <nlohmann/json.hpp>

#include "worker/executor/base/text.h"
#include "worker/executor/calls/subject.h"
#include "worker/executor/scenarios/scripted.h"

namespace torchcts {
namespace {

constexpr c10::DispatchKey kTellingKeys[] = {
    c10::DispatchKey::CPU,
    c10::DispatchKey::CUDA,
    c10::DispatchKey::MPS,
    c10::DispatchKey::XPU,
    c10::DispatchKey::PrivateUse1,
    c10::DispatchKey::SparseCPU,
    c10::DispatchKey::SparseCsrCPU,
    c10::DispatchKey::QuantizedCPU,
    c10::DispatchKey::NestedTensorCPU,
    c10::DispatchKey::MkldnnCPU,
    c10::DispatchKey::CompositeImplicitAutograd,
    c10::DispatchKey::CompositeExplicitAutograd,
    c10::DispatchKey::CompositeExplicitAutogradNonFunctional};

bool Mentions(const std::vector<c10::Argument>& list, std::string_view type) {
  return std::ranges::any_of(list, [&](const c10::Argument& argument) {
    return argument.type()->str().find(type) != std::string::npos;
  });
}

// The first that fits.
const char* SurfaceKind(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  const auto is_named = [&](std::initializer_list<const char*> words) {
    return std::ranges::any_of(
        words, [&](const char* word) { return schema.name().find(word) != std::string::npos; });
  };
  const bool takes = Mentions(schema.arguments(), "Tensor");
  const bool gives = Mentions(schema.returns(), "Tensor");
  const std::pair<const char*, bool> kinds[] = {
      {"not_backend_relevant", !takes && !gives && !Mentions(schema.arguments(), "Scalar")},
      {"out_variant", std::ranges::any_of(schema.arguments(), &c10::Argument::is_out)},
      {"rng", op.hasTag(at::Tag::nondeterministic_seeded) &&
                  !is_named({"attention", "sdp", "rnn", "lstm", "gru"})},
      {"mutating_or_inplace", schema.is_mutable()},
      {"view_or_alias", std::ranges::any_of(schema.returns(), &c10::Argument::alias_info)},
      {"autograd_backward", is_named({"backward"})},
      {"metadata_device", !gives},
      {"factory", !takes || is_named({"_like", "::new_"})},
      {"layout_storage", is_named({"sparse", "mkldnn", "nested", "to_dense", "pin_memory"})}};
  const auto* kind = std::ranges::find(kinds, true, &std::pair<const char*, bool>::second);
  return kind == std::end(kinds) ? "functional_data" : kind->first;
}

void AddScripts(const Scenario& scenario, Json& entry) {
  for (const Dtype dtype : TestedDtypes()) {
    if (HasDtype(scenario.dtypes, dtype)) {
      entry["scripts"].push_back(
          Cat(scenario.suite, '/', scenario.op, '/', scenario.check, '/', DtypeName(dtype)));
    }
  }
  entry.update({{"level", scenario.level},
                {"gate", scenario.gate},
                {"provenGates", scenario.proven_gates},
                {"reference", scenario.reference}});
}

}  // namespace

Json ListOverloads() {
  const std::set<std::string> authored = AuthoredOverloads();
  std::map<std::string, Json> entries;
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !name.name.starts_with(kNamespace)) continue;
    const std::string full = c10::toString(name);
    Json& entry = entries[full] = {{"name", full},
                                   {"schema", c10::toString(op->schema())},
                                   {"kind", SurfaceKind(*op)},
                                   {"core", op->hasTag(at::Tag::core)},
                                   {"authored", authored.contains(full)}};
    for (const c10::DispatchKey key : kTellingKeys) {
      if (op->hasKernelForDispatchKey(key)) entry["kernels"].push_back(c10::toString(key));
    }
    if (const auto found = ScriptedScenarios().find(full); found != ScriptedScenarios().end())
      AddScripts(found->second, entry);
  }
  Json list = Json::array();
  for (auto& [name, entry] : entries) list.push_back(std::move(entry));
  return list;
}

}  // namespace torchcts
