#include "worker/executor/calls/twins.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>

#include "worker/executor/base/tensors.h"

namespace torchcts {
namespace {

// What a factory's out= form takes from its target instead.
bool IsTensorOption(const Param& param) {
  return param.kind == Param::kDtype || param.kind == Param::kLayout ||
         param.kind == Param::kDevice || param.name == "pin_memory";
}

// The twin's parameter, by name; or else by position, as `other` and `scalar` are.
int FindSource(const Operator& from, const Operator& twin, int param) {
  const int named = from.Find(twin.params[param].name);
  if (named >= 0 || param >= std::ssize(from.params)) return named;
  const auto is_value = [](const Param& p) {
    return p.kind <= Param::kScalarList && !p.is_out && !p.default_value;
  };
  const bool renamed = twin.Find(from.params[param].name) < 0 && is_value(from.params[param]) &&
                       is_value(twin.params[param]);
  return renamed ? param : -1;
}

std::optional<at::Scalar> AsNumber(const Call& call, const Argument& argument) {
  if (argument.value.isScalar()) return argument.value.toScalar();
  if (argument.operands.size() != 1 || argument.operands[0] < 0) return std::nullopt;
  const at::Tensor& values = call.operands[argument.operands[0]].values;
  if (values.numel() == 0) return std::nullopt;
  const at::Tensor first = values.view({-1})[0];
  return values.scalar_type() == Dtype::UInt64 ? first.to(at::kLong).item() : first.item();
}

// Carries one argument over. Foreach forms get lists of two.
bool Carry(const Call& call, int source, Call& twin, int param) {
  const Param& from = call.op->params[source];
  const Param& to = twin.op->params[param];
  const Argument& argument = call.args[source];
  Argument& result = twin.args[param];
  if (argument.operands.empty() && argument.value.isNone() && from.optional) {
    if (to.default_value) result.value = *to.default_value;
    return to.optional || to.default_value;
  }
  if (from.kind == to.kind) {
    result = argument;
    return true;
  }
  if (from.kind == Param::kInt && to.kind == Param::kIntList) {
    result.value = std::vector{argument.value.toInt()};
    return true;
  }
  if (twin.op->foreach && from.kind == Param::kTensor && to.kind == Param::kTensorList) {
    result.operands = argument.operands;
    if (argument.operands.empty()) return false;
    twin.Append(param, {call.operands[argument.operands[0]].values.view({-1})});
    return true;
  }
  if (from.kind != Param::kTensor && from.kind != Param::kScalar && from.kind != Param::kFloat) {
    return false;
  }
  const std::optional<at::Scalar> number = AsNumber(call, argument);
  if (!number) return false;
  if (to.kind == Param::kScalar) {
    result.value = *number;
  } else if (to.kind == Param::kScalarList && twin.op->foreach) {
    result.value = c10::List<at::Scalar>({*number, *number});
  } else if (to.kind == Param::kTensor && !call.operands.empty()) {
    const at::Tensor value = at::scalar_tensor(*number, number->type());
    twin.Append(param, {Cast(value, call.operands[0].values.scalar_type())});
  } else {
    return false;
  }
  return true;
}

std::optional<Call> CarryArguments(const Call& call, const Operator& op) {
  Call twin{&op, std::vector<Argument>(op.params.size()), call.operands};
  std::vector<bool> used(call.args.size());
  for (int param = 0; param < std::ssize(op.params); ++param) {
    const Param& to = op.params[param];
    if (to.is_out) continue;
    if (const int source = FindSource(*call.op, op, param); source >= 0) {
      if (!Carry(call, source, twin, param)) return std::nullopt;
      used[source] = true;
    } else if (to.default_value) {
      twin.args[param].value = *to.default_value;
    } else if (to.kind != Param::kGenerator && to.name != "stable") {
      return std::nullopt;
    }
  }
  for (size_t source = 0; source < used.size(); ++source) {
    const Param& from = call.op->params[source];
    const bool unset =
        call.args[source].operands.empty() &&
        (call.args[source].value.isNone() || IsDefault(from, call.args[source].value));
    if (!used[source] && !unset && !from.is_out && !(op.has_out && IsTensorOption(from))) {
      return std::nullopt;
    }
  }
  twin.DropUnusedOperands();
  // An input that becomes a target may have been recorded expanded.
  for (int i = 0; i < std::ssize(twin.operands); ++i) {
    if (twin.IsWritten(i) && !call.op->in_place && !op.layout_dependent)
      twin.operands[i].layout.reset();
  }
  return twin;
}

// The overload that returns what `op` writes to its targets.
const Operator* FunctionalForm(const Operator& op) {
  const auto inputs = [](const Operator& of) {
    std::vector<std::pair<std::string, Param::Kind>> list;
    for (const Param& param : of.params) {
      if (!param.is_out && !IsTensorOption(param)) list.emplace_back(param.name, param.kind);
    }
    return list;
  };
  const auto dtypes = [](const Operator& of) {
    return std::ranges::count(of.params, Param::kDtype, &Param::kind);
  };
  const Operator* found = nullptr;
  std::vector<const Operator*> relatives = Family(op.family);
  // A few exist only under a private name.
  if (relatives.size() == 1) relatives = Family("_" + op.family);
  for (const Operator* relative : relatives) {
    if (!relative->base.ends_with(op.base) || (relative->foreach && !op.foreach) ||
        relative->has_out || inputs(*relative) != inputs(op))
      continue;
    // Some come with and without a dtype; a factory's out= form lacks the one that it has.
    if (dtypes(*relative) == dtypes(op)) return relative;
    if (found == nullptr) found = relative;
  }
  return found;
}

}  // namespace

std::optional<Call> MakeTwin(const Call& call, const Operator& twin) {
  std::optional<Call> result = CarryArguments(call, twin);
  if (!result || !twin.has_out) return result;
  result->functional = FunctionalForm(twin);
  if (result->functional == nullptr) return std::nullopt;
  if (const c10::IValue dtype = call.Value("dtype"); twin.Find("dtype") < 0 && dtype.isInt()) {
    if (result->functional->Find("dtype") < 0) return std::nullopt;
    result->target_dtype = dtype.toScalarType();
  }
  return result;
}

}  // namespace torchcts
