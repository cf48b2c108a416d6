#include "worker/executor/calls/operator.h"

#include <algorithm>
#include <map>
#include <set>

#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

constexpr std::string_view kForeach = "_foreach_";
constexpr std::string_view kDefault = ".default";

// Base name -> overload names. TorchScript's own operators are not in the dispatcher.
const std::map<std::string, std::set<std::string>>& Overloads() {
  static const auto overloads = [] {
    std::map<std::string, std::set<std::string>> all;
    for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
      if (name.name.starts_with(kNamespace)) {
        all[name.name.substr(kNamespace.size())].insert(name.overload_name);
      }
    }
    return all;
  }();
  return overloads;
}

bool IsInPlaceName(std::string_view base) {
  if (base.ends_with("__")) return base.starts_with("__i");
  return base.ends_with('_');
}

std::string FamilyOf(std::string base) {
  if (base.starts_with(kForeach)) base.erase(0, kForeach.size());
  if (IsInPlaceName(base)) base.erase(base.ends_with("__") ? 2 : base.size() - 1, 1);
  // A view's copying twin. index_copy and _to_copy only look like one.
  if (base.ends_with("_copy") && base != "index_copy" && base != "_to_copy") {
    base.resize(base.size() - std::string_view("_copy").size());
  }
  return base;
}

Param::Kind KindOf(const c10::TypePtr& type) {
  static const std::map<std::string, Param::Kind> kinds = {
      {"Tensor", Param::kTensor},
      {"Tensor[]", Param::kTensorList},
      {"Tensor?[]", Param::kOptionalTensorList},
      {"Scalar", Param::kScalar},
      {"Scalar[]", Param::kScalarList},
      {"int", Param::kInt},
      {"int[]", Param::kIntList},
      {"SymInt", Param::kInt},
      {"SymInt[]", Param::kIntList},
      {"float", Param::kFloat},
      {"float[]", Param::kFloatList},
      {"bool", Param::kBool},
      {"bool[]", Param::kBoolList},
      {"str", Param::kString},
      {"ScalarType", Param::kDtype},
      {"MemoryFormat", Param::kMemoryFormat},
      {"Layout", Param::kLayout},
      {"Device", Param::kDevice},
      {"Generator", Param::kGenerator}};
  const auto found = kinds.find(type->str());
  return found == kinds.end() ? Param::kOther : found->second;
}

Param MakeParam(const c10::Argument& argument, const Rules& rules) {
  Param param{.name = argument.name()};
  c10::TypePtr type = argument.real_type();
  if (const auto optional = type->cast<c10::OptionalType>()) {
    param.optional = true;
    type = optional->getElementType();
  }
  param.kind = KindOf(type);
  param.written = (argument.alias_info() != nullptr && argument.alias_info()->isWrite()) ||
                  rules.Names(Rule::kMutates, param.name);
  param.is_out = argument.is_out();
  param.is_index = !param.is_out && !rules.Value(Rule::kIndexes, param.name).empty();
  param.is_fixed = !param.is_out && !param.is_index && rules.Names(Rule::kFixed, param.name);
  param.length = argument.N().value_or(1);
  param.default_value = argument.default_value();
  return param;
}

// Twins often lack the tag that their functional form has.
bool IsPointwiseFamily(const std::string& family) {
  const auto overloads = Overloads().find(family);
  if (overloads == Overloads().end()) return false;
  return std::ranges::any_of(overloads->second, [&](const std::string& overload) {
    const auto handle =
        c10::Dispatcher::singleton().findSchema({Cat(kNamespace, family), overload});
    return handle && handle->hasTag(at::Tag::pointwise);
  });
}

Operator MakeOperator(const c10::OperatorHandle& handle, const std::string& name) {
  const c10::FunctionSchema& schema = handle.schema();
  const std::string base = schema.name().substr(kNamespace.size());
  const std::string family = FamilyOf(base);
  Operator op{handle, name, base, family, Rules(family, schema.overload_name())};
  for (const c10::Argument& argument : schema.arguments()) {
    op.params.push_back(MakeParam(argument, op.rules));
    op.has_out |= argument.is_out();
  }
  op.in_place = IsInPlaceName(base);
  op.foreach = base.starts_with(kForeach);
  op.seeded = handle.hasTag(at::Tag::nondeterministic_seeded);
  op.pointwise = op.rules.Has(Rule::kPointwise) ? op.rules.Word(Rule::kPointwise) != "no"
                                                : IsPointwiseFamily(family);
  op.returns_view = std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !result.alias_info()->isWrite();
  });
  op.layout_dependent = op.returns_view || handle.hasTag(at::Tag::inplace_view) ||
                        op.rules.Has(Rule::kLayoutDependent);
  return op;
}

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

}  // namespace

bool Param::IsDim() const {
  return (kind == kInt || kind == kIntList) &&
         IsOneOf(name, {"dim", "dims", "dim0", "dim1", "dim2", "dimension", "start_dim", "end_dim",
                        "axis", "axis0", "axis1", "source", "destination"});
}

bool Param::IsSize() const {
  return (kind == kInt || kind == kIntList) && !is_fixed &&
         IsOneOf(name, {"size", "sizes", "shape", "output_size", "normalized_shape", "n", "m", "s",
                        "steps", "N", "C", "HxW", "k", "bins", "num_samples", "minlength"});
}

int Operator::Find(std::string_view param) const {
  const auto found = std::ranges::find(params, param, &Param::name);
  return found == params.end() ? -1 : static_cast<int>(found - params.begin());
}

const Operator* FindOperator(const std::string& name) {
  static std::map<std::string, Operator> operators;
  if (const auto found = operators.find(name); found != operators.end()) return &found->second;
  const size_t dot = std::min(name.find('.'), name.size());
  const auto handle = c10::Dispatcher::singleton().findSchema(
      {name.substr(0, dot), name.substr(std::min(dot + 1, name.size()))});
  if (!handle || !name.starts_with(kNamespace)) return nullptr;
  return &operators.emplace(name, MakeOperator(*handle, name)).first->second;
}

std::vector<const Operator*> Family(const std::string& family) {
  static const auto bases = [] {
    std::multimap<std::string, std::string> all;
    for (const auto& [base, overloads] : Overloads()) all.emplace(FamilyOf(base), base);
    return all;
  }();
  std::vector<const Operator*> members;
  for (auto [entry, end] = bases.equal_range(family); entry != end; ++entry) {
    for (const std::string& overload : Overloads().at(entry->second)) {
      const Operator* op =
          FindOperator(Cat(kNamespace, entry->second, overload.empty() ? "" : ".", overload));
      if (op != nullptr) members.push_back(op);
    }
  }
  return members;
}

std::vector<c10::OperatorHandle> OverloadsOf(const std::string& base) {
  std::vector<c10::OperatorHandle> handles;
  for (const std::string& overload : Overloads().at(base)) {
    const auto handle = c10::Dispatcher::singleton().findSchema({Cat(kNamespace, base), overload});
    if (handle) handles.push_back(*handle);
  }
  return handles;
}

std::string SubjectName(const std::string& overload) {
  return Cat(overload.substr(kNamespace.size()),
             overload.find('.') == std::string::npos ? kDefault : "");
}

std::string OverloadOfSubject(std::string name) {
  if (name.ends_with(kDefault)) name.resize(name.size() - kDefault.size());
  return Cat(kNamespace, name);
}

std::vector<std::string> AllRuleNames() {
  std::vector<std::string> names;
  for (const auto& [base, overloads] : Overloads()) {
    names.push_back(FamilyOf(base));
    for (const std::string& overload : overloads) {
      names.push_back(Cat(FamilyOf(base), '.', overload.empty() ? "default" : overload));
    }
  }
  return names;
}

}  // namespace torchcts
