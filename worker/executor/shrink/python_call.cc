#include "worker/executor/shrink/python_call.h"

#include <algorithm>

#include "worker/executor/base/text.h"
#include "worker/executor/device/placement.h"
#include "worker/executor/shrink/python_values.h"

namespace torchcts {
namespace {

// Those that schemas have.
bool IsKeyword(std::string_view name) { return name == "from" || name == "lambda"; }

std::string VariableFor(const Param& param) {
  if (param.name == "self") return param.kind == Param::kTensor ? "x" : "xs";
  const bool taken = IsKeyword(param.name) || param.name == "x" || param.name == "result" ||
                     param.name == "min" || param.name == "max" || param.name == "y";
  return taken ? param.name + '_' : param.name;
}

std::string FunctionOf(const Operator& op) {
  const std::string overload = op.handle.schema().overload_name();
  if (IsKeyword(overload)) return Cat("getattr(torch.ops.aten.", op.base, ", \"", overload, "\")");
  return Cat("torch.ops.aten.", op.base, '.', overload.empty() ? "default" : overload);
}

std::string Joined(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += Cat(text.empty() ? "" : ", ", item);
  return text;
}

}  // namespace

PythonCall::PythonCall(const Call& call, bool name_bases) : PythonCall(call) {
  for (int param = 0; param < std::ssize(call.args); ++param) {
    const std::string name = VariableFor(call.op->params[param]);
    const std::vector<int>& operands = call.args[param].operands;
    const bool is_list = call.op->params[param].kind != Param::kTensor;
    // Tensors that were passed before keep their names.
    const auto is_new = [&](int i) { return i >= 0 && names_[i].empty(); };
    if (std::ranges::none_of(operands, is_new)) continue;
    std::vector<std::string> members;
    for (const int i : operands) {
      const std::string base = Cat(name, is_list ? Cat(members.size()) : "", "_base");
      members.push_back(i < 0       ? "None"
                        : is_new(i) ? OperandText(i, name_bases ? base : "")
                                    : names_[i]);
    }
    for (size_t place = 0; place < operands.size(); ++place) {
      if (is_new(operands[place]))
        names_[operands[place]] = is_list ? Cat(name, '[', place, ']') : name;
    }
    const bool alike =
        members.size() > 2 && std::ranges::count(members, members[0]) == std::ssize(members);
    setup_.push_back(Cat(name, " = ",
                         !is_list ? members[0]
                         : alike  ? Cat('[', members[0], " for _ in range(", members.size(), ")]")
                                  : Cat('[', Joined(members), ']')));
    if (is_list) lists_[param] = name;
  }
  text_ = CallText();
}

std::string PythonCall::Inline(const Call& call) {
  PythonCall python(call);
  for (int i = 0; i < std::ssize(call.operands); ++i) python.names_[i] = python.OperandText(i, "");
  return python.CallText();
}

std::string PythonCall::OperandText(int i, const std::string& base_name) {
  const Operand& operand = call_.operands[i];
  const char* send = operand.on_host ? "" : ".to(device)";
  const auto raw = [&] {
    return PythonTensor(ApplyBits(operand.values, operand.conj, operand.neg), exact_);
  };
  std::string text;
  if (!operand.layout) {
    text = raw() + send;
  } else if (IsVast(operand)) {
    const int64_t length = Span(operand.values.sizes(), *operand.layout);
    text = Cat("torch.empty(", length, ", dtype=torch.", DtypeName(operand.values.scalar_type()),
               ", device=device)", PythonView(operand, length), ".copy_(", raw(), ')');
  } else {
    const at::Tensor image = ImageOf(call_, i);
    text = PythonTensor(image, exact_) + send;
    if (!base_name.empty()) {
      setup_.push_back(Cat(base_name, " = ", text));
      text = bases_[i] = base_name;
    }
    text += PythonView(operand, image.numel());
  }
  return Cat(text, operand.conj ? ".conj()" : "", operand.neg ? "._neg_view()" : "");
}

std::string PythonCall::ArgumentText(int i) const {
  const Param& param = call_.op->params[i];
  const Argument& argument = call_.args[i];
  if (param.kind == Param::kDevice && (!argument.value.isNone() || call_.operands.empty()))
    return call_.to_host ? "\"cpu\"" : "device";
  if (param.kind == Param::kGenerator) return "generator";
  if (!param.HoldsTensors()) return PythonArgument(param, argument.value);
  if (!lists_[i].empty()) return lists_[i];
  std::vector<std::string> members;
  members.reserve(argument.operands.size());
  for (const int operand : argument.operands)
    members.push_back(operand < 0 ? "None" : names_[operand]);
  if (param.kind != Param::kTensor)
    return param.optional && members.empty() ? "None" : Cat('[', Joined(members), ']');
  if (!members.empty()) return members[0];
  // Python takes a number for a tensor only in arithmetic.
  const std::string value = PythonArgument(param, argument.value);
  const bool as_it_is = argument.value.isNone() || call_.op->rules.Has(Rule::kNumberOperands);
  return as_it_is ? value : Cat("torch.tensor(", value, ')');
}

std::string PythonCall::CallText() const {
  const std::vector<Param>& params = call_.op->params;
  // Tensors need no label, and a keyword can have none.
  int unlabelled = 0;
  for (int i = 0; i < std::ssize(params); ++i) {
    if (call_.op->handle.schema().arguments()[i].kwarg_only()) break;
    const bool leads = i == unlabelled && !call_.args[i].operands.empty();
    if (leads || IsKeyword(params[i].name) || params[i].name == "self") unlabelled = i + 1;
  }
  std::vector<std::string> arguments;
  for (int i = 0; i < std::ssize(params); ++i) {
    const std::string text = ArgumentText(i);
    const bool is_default = call_.args[i].operands.empty() && text != "device" &&
                            text != "generator" && IsDefault(params[i], call_.args[i].value);
    if (i < unlabelled) {
      arguments.push_back(text);
    } else if (!is_default) {
      arguments.push_back(Cat(params[i].name, '=', text));
    }
  }
  return Cat(FunctionOf(*call_.op), '(', Joined(arguments), ')');
}

}  // namespace torchcts
