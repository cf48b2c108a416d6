#include "worker/executor/scenarios/scripted.h"

#include <nlohmann/json.hpp>
#include <set>

#include "worker/executor/base/text.h"
#include "worker/executor/references/route.h"
#include "worker/executor/scenes/script.h"

namespace torchcts {
namespace {

// It takes the same inputs, less those that its targets stand for.
bool IsOutFormOf(const c10::FunctionSchema& out, const c10::FunctionSchema& functional) {
  std::map<std::string, std::string> inputs;
  for (const c10::Argument& param : functional.arguments())
    inputs[param.name()] = param.real_type()->str();
  size_t targets = 0;
  for (const c10::Argument& param : out.arguments()) {
    if (param.is_out()) {
      ++targets;
    } else if (const auto same = inputs.extract(param.name());
               !same || same.mapped() != param.real_type()->str()) {
      return false;
    }
  }
  if (inputs.contains("pin_memory")) {
    for (const char* option : {"dtype", "layout", "device", "pin_memory"}) inputs.erase(option);
  }
  return targets > 0 && targets == functional.returns().size() && inputs.empty();
}

// Empty if it has none.
std::string OutFormOf(const Operator& op) {
  for (const c10::OperatorHandle& other : OverloadsOf(op.base)) {
    if (IsOutFormOf(other.schema(), op.handle.schema()))
      return c10::toString(other.operator_name());
  }
  return "";
}

class ScriptTable {
 public:
  void AddFile(const Json& file) {
    for (const Json& section : file.at("sections")) {
      for (const Json& text : section.at("calls")) {
        const auto script = std::make_shared<const Script>(ParseScript(text.get<std::string>()));
        const Expression* subject = SubjectOf(*script);
        if (subject == nullptr) throw std::runtime_error(Cat("no call is marked in ", text.dump()));
        const Operator* op = FindOperator(Cat(kNamespace, subject->text));
        if (op == nullptr) continue;
        Staging staging{&file.at("values"), "", section.contains("gate")};
        const auto add = [&](const std::string& overload) {
          // A crash is charged to the overload that the call starts with.
          const std::string call = Cat(overload, "(script: ", text.get<std::string>(), ')');
          std::vector<Act>& acts = ScenarioFor(overload, *op, section).acts;
          acts.push_back({Cat('s', acts.size()),
                          [=](Scene& scene) { PlayScript(scene, *script, staging); }, call});
        };
        add(op->name);
        staging.twin = op->has_out || !section.value("out", true) ? "" : OutFormOf(*op);
        if (!staging.twin.empty()) add(staging.twin);
      }
    }
  }

  std::map<std::string, Scenario> Take() { return std::move(scenarios_); }

 private:
  Scenario& ScenarioFor(const std::string& overload, const Operator& subject, const Json& section) {
    if (sections_.try_emplace(overload, &section).first->second != &section)
      throw std::runtime_error(Cat("the scripts of ", overload, " are in two sections"));
    const std::string_view by_rule = subject.rules.Word(Rule::kCategory);
    const Scenario fresh{
        .suite = section.value("suite", "generated"),
        .op = SubjectName(overload),
        .check = std::string(FindRoute(subject.name) ? kReferenceCheck : kScriptedCheck),
        .level = section.at("level"),
        .needs = section.value("needs", ""),
        .dtypes = section.at("dtypes"),
        .category = section.value("category", by_rule.empty() ? "elementwise" : Cat(by_rule)),
        .overload = overload,
        .reference = FindRoute(subject.name) ? FindRoute(subject.name)->reference : "",
        .gate = section.value("gate", ""),
        .proven_gates = Split(section.value("proven", ""), '+')};
    return scenarios_.try_emplace(overload, fresh).first->second;
  }

  std::map<std::string, Scenario> scenarios_;
  std::map<std::string, const Json*> sections_;
};

}  // namespace

const std::map<std::string, Scenario>& ScriptedScenarios() {
  static const std::map<std::string, Scenario> scenarios = [] {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(ShareDir() / kScriptsFolder)) {
      if (entry.path().extension() == ".jsonc") names.insert(entry.path().stem());
    }
    ScriptTable table;
    for (const std::string& name : names) table.AddFile(Table("scripts/" + name));
    return table.Take();
  }();
  return scenarios;
}

}  // namespace torchcts
