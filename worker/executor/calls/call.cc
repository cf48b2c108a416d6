#include "worker/executor/calls/call.h"

#include <algorithm>

#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

constexpr size_t kListedTensors = 4;

std::string DescribeOperand(const Operand& operand) {
  std::string text = Cat(DtypeName(operand.values.scalar_type()), ListText(operand.values.sizes()));
  if (operand.layout) {
    text += Cat(" strides ", ListText(operand.layout->strides), " offset ", operand.layout->offset);
  }
  return Cat(text, operand.conj ? " conj" : "", operand.neg ? " neg" : "",
             operand.on_host ? " on cpu" : "");
}

std::string DescribeTensors(const Call& call, const Param& param, const Argument& argument) {
  std::string text;
  for (size_t i = 0; i < std::min(argument.operands.size(), kListedTensors); ++i) {
    const int operand = argument.operands[i];
    text += Cat(i > 0 ? ", " : "", operand < 0 ? "None" : DescribeOperand(call.operands[operand]));
  }
  if (argument.operands.size() > kListedTensors) {
    text += Cat(", and ", argument.operands.size() - kListedTensors, " more");
  }
  return param.kind == Param::kTensor ? text : Cat('[', text, ']');
}

}  // namespace

void Operand::Set(const at::Tensor& new_values) {
  values = new_values.contiguous();
  layout.reset();
}

bool Call::IsWritten(int operand) const {
  for (size_t i = 0; i < args.size(); ++i) {
    if (op->params[i].written && std::ranges::count(args[i].operands, operand) > 0) return true;
  }
  return false;
}

bool Call::IsData(int operand) const {
  const Param& param = ParamOf(operands[operand]);
  const bool is_index = param.is_index && !IsInexact(operands[operand].values.scalar_type());
  return !param.is_out && !is_index && !param.is_fixed;
}

std::vector<int> Call::DataOperands() const {
  std::vector<int> data;
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (IsData(i)) data.push_back(i);
  }
  return data;
}

std::string Call::OperandName(int operand) const {
  const Param& param = ParamOf(operands[operand]);
  if (param.kind == Param::kTensor) return param.name;
  const std::vector<int>& list = args[operands[operand].param].operands;
  return Cat(param.name, '[', std::ranges::find(list, operand) - list.begin(), ']');
}

c10::IValue Call::Value(std::string_view param) const {
  const int place = op->Find(param);
  return place < 0 ? c10::IValue() : args[place].value;
}

const Operand* Call::Tensor(std::string_view param) const {
  const int place = op->Find(param);
  if (place < 0 || args[place].operands.empty() || args[place].operands[0] < 0) return nullptr;
  return &operands[args[place].operands[0]];
}

bool Call::HasLayouts() const { return !std::ranges::all_of(operands, &Operand::IsPlain); }

int Call::Append(int param, Operand operand) {
  operand.param = param;
  operands.push_back(std::move(operand));
  args[param].value = {};
  return args[param].operands.emplace_back(static_cast<int>(operands.size()) - 1);
}

void Call::DropUnusedOperands() {
  std::vector<int> new_places(operands.size(), -1);
  std::vector<Operand> kept;
  for (int param = 0; param < std::ssize(args); ++param) {
    for (int& operand : args[param].operands) {
      if (operand < 0) continue;
      if (new_places[operand] < 0) {
        new_places[operand] = static_cast<int>(kept.size());
        kept.emplace_back(operands[operand]).param = param;
      }
      operand = new_places[operand];
    }
  }
  operands = std::move(kept);
}

std::string DescribeValue(const Param& param, const c10::IValue& value) {
  if (value.isNone()) return "None";
  if (param.kind == Param::kDtype) return std::string(DtypeName(value.toScalarType()));
  if (param.kind == Param::kMemoryFormat) return c10::str(value.toMemoryFormat());
  if (param.kind == Param::kLayout) return "strided";
  if (value.isDevice()) return "device";
  if (value.isInt()) return Cat(value.toInt());
  if (value.isIntList()) return ListText(value.toDimVector());
  if (value.isDouble()) {
    const std::string text = NumberText(value.toDouble());
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }
  return c10::str(value);
}

bool IsDefault(const Param& param, const c10::IValue& value) {
  if (!param.default_value) return false;
  const c10::IValue& usual = *param.default_value;
  if (value.isNone() || usual.isNone()) return value.isNone() && usual.isNone();
  return DescribeValue(param, value) == DescribeValue(param, usual);
}

std::string Describe(const Call& call) {
  std::string text;
  for (size_t i = 0; i < call.args.size(); ++i) {
    const Param& param = call.op->params[i];
    const Argument& argument = call.args[i];
    if (argument.operands.empty() && IsDefault(param, argument.value)) continue;
    text += Cat(text.empty() ? "" : ", ", param.name, '=');
    if (!argument.operands.empty()) {
      text += DescribeTensors(call, param, argument);
    } else {
      text += param.kind == Param::kDevice && call.to_host ? "cpu"
                                                           : DescribeValue(param, argument.value);
    }
  }
  return Cat(call.op->name, '(', text, ')');
}

std::string DescribeShapes(const Call& call) {
  std::string text;
  for (size_t i = 0; i < std::min(call.operands.size(), 2 * kListedTensors); ++i) {
    text += Cat(i > 0 ? ", " : "", ListText(call.operands[i].values.sizes()));
  }
  return text;
}

}  // namespace torchcts
