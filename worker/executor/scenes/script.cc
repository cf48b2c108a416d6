#include "worker/executor/scenes/script.h"

#include <ATen/record_function.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/autograd.h>

#include <nlohmann/json.hpp>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/references/route.h"
#include "worker/executor/scenes/script_values.h"

namespace torchcts {
namespace {

using c10::IValue;

const std::map<std::string, IValue>& Constants() {
  static const std::map<std::string, IValue> constants = {
      {"None", {}},
      {"True", true},
      {"False", false},
      {"qint8", at::kQInt8},
      {"quint8", at::kQUInt8},
      {"sparse_coo", c10::kSparse},
      {"sparse_csr", c10::kSparseCsr},
      {"sparse_csc", c10::kSparseCsc},
      {"sparse_bsr", c10::kSparseBsr},
      {"sparse_bsc", c10::kSparseBsc},
      {"contiguous_format", c10::MemoryFormat::Contiguous}};
  return constants;
}

Finding ScriptError(const std::string& message) { return {"harness", message, "HarnessError"}; }

// What a call of an operator came to.
struct Called {
  // Null outside aten.
  const Operator* op = nullptr;
  const Route* route = nullptr;
  Stack args;
  Stack returns;
};

class Player {
 public:
  Player(Scene& scene, const Script& script, const Staging& staging)
      : scene_(scene), script_(script), staging_(staging), subject_(SubjectOf(script)) {}
  Player(const Player&) = delete;
  Player& operator=(const Player&) = delete;
  ~Player() {
    if (dual_level_) torch::autograd::forward_ad::exit_dual_level(*dual_level_);
  }

  void Play() {
    for (const Expression& statement : script_) {
      if (&statement != &script_.back()) {
        names_[statement.label] = Evaluate(statement);
      } else if (statement.kind == Expression::kCall && !IsBuiltIn(statement)) {
        ShowCall(CallOperator(statement));
      } else if (const IValue value = Evaluate(statement); !value.isNone()) {
        ShowValue(scene_, "result", value);
      }
    }
  }

 private:
  static bool IsBuiltIn(const Expression& call) { return std::isupper(call.text[0]) != 0; }

  IValue Evaluate(const Expression& e) {
    switch (e.kind) {
      case Expression::kWhole:
        return static_cast<int64_t>(std::stoll(e.text));
      case Expression::kReal:
        return std::stod(e.text);
      case Expression::kText:
        return e.text;
      case Expression::kName:
        return Lookup(e.text);
      case Expression::kList:
        return ListOf(EvaluateAll(e.parts));
      case Expression::kItem:
        return Evaluate(e.parts[0]).toList().get(std::stoi(e.text));
      case Expression::kCall:
        break;
    }
    if (IsBuiltIn(e)) return CallBuiltIn(e);
    const Stack returns = CallOperator(e).returns;
    return returns.size() == 1 ? returns[0] : ListOf(returns);
  }

  Stack EvaluateAll(const std::vector<Expression>& expressions) {
    Stack values;
    for (const Expression& expression : expressions) values.push_back(Evaluate(expression));
    return values;
  }

  IValue Lookup(const std::string& name) {
    if (const auto known = names_.find(name); known != names_.end()) return known->second;
    if (const auto known = Constants().find(name); known != Constants().end()) return known->second;
    if (name == "tested") return scene_.setup().working;
    if (name == "device") return scene_.device();
    if (const std::optional<Dtype> dtype = FindDtype(name)) return *dtype;
    if (staging_.values == nullptr || !staging_.values->contains(name))
      throw ScriptError(Cat("a script names no value '", name, "'"));
    const IValue value = Evaluate(ParseScript(staging_.values->at(name).get<std::string>()).back());
    return names_[name] = value;
  }

  IValue CallBuiltIn(const Expression& call) {
    const std::string& name = call.text;
    if (name == "Raises") {
      scene_.RequireRaises(call.parts.at(0).text, [&] { Evaluate(call.parts[0]); });
      return {};
    }
    Stack args = EvaluateAll(call.parts);
    std::optional<Dtype> dtype;
    if (args.size() == (name == "Rand" ? 4 : 3) ||
        (!args.empty() && call.parts.back().label == "dtype")) {
      dtype = args.back().toScalarType();
      args.pop_back();
    }
    if (name == "Rand" || name == "Tensor" || name == "Holes") {
      const at::Tensor host = name == "Tensor" ? Literal(args, dtype) : Drawn(args, dtype);
      NeedDtype(scene_, host.scalar_type());
      if (name != "Holes") return scene_.Put(host);
      const at::Tensor dice = RandomTensor(host.sizes(), Dtype::Double, 0, 1, scene_.rng());
      return scene_.Put(host.masked_fill(dice.ge(0.4), 0));
    }
    const at::DisableRecordFunctionGuard our_own_copy;
    if (name == "Undefined") return at::Tensor();
    if (name == "Host") return args.at(0).toTensor().cpu();
    if (name == "Put") return PutOnDevice(args.at(0).toTensor());
    if (name == "Storage") return args.at(0).toTensor().storage();
    if (name == "Grad") return args.at(0).toTensor().grad();
    if (name == "InferenceMode") inference_.emplace();
    if (name == "NoGrad") no_grad_.emplace(false);
    if (name == "InferenceMode" || name == "NoGrad") return {};
    if (name != "DualLevel") throw ScriptError(Cat("scripts have no function ", name));
    if (!dual_level_) dual_level_ = torch::autograd::forward_ad::enter_dual_level();
    return static_cast<int64_t>(*dual_level_);
  }

  at::Tensor PutOnDevice(const at::Tensor& tensor) const {
    return tensor.defined() ? tensor.to(scene_.device()) : tensor;
  }

  static Ints SizesIn(const IValue& list) {
    Ints sizes;
    for (const IValue& size : list.toListRef()) sizes.push_back(size.toInt());
    return sizes;
  }

  at::Tensor Drawn(const Stack& args, std::optional<Dtype> dtype) {
    const double low = args.size() > 1 ? args[1].toScalar().toDouble() : -2;
    const double high = args.size() > 2 ? args[2].toScalar().toDouble() : 2;
    return RandomTensor(SizesIn(args.at(0)), dtype.value_or(scene_.setup().tested), low, high,
                        scene_.rng());
  }

  at::Tensor Literal(const Stack& args, std::optional<Dtype> dtype) const {
    std::vector<double> numbers;
    for (const IValue& number : args.at(0).toListRef()) {
      numbers.push_back(number.toScalar().toDouble());
      if (!dtype && number.isDouble()) dtype = scene_.setup().tested;
    }
    const at::Tensor flat = Cast(TensorOf(numbers), dtype.value_or(Dtype::Long));
    return args.size() > 1 ? flat.view(SizesIn(args[1])) : flat;
  }

  static c10::OperatorHandle HandleOf(const std::string& name) {
    const size_t dot = std::min(name.find('.'), name.size());
    const auto handle = c10::Dispatcher::singleton().findSchema(
        {name.substr(0, dot), name.substr(std::min(dot + 1, name.size()))});
    if (handle) return *handle;
    throw NotApplicable{"unavailable_in_pytorch_runtime", Cat("this PyTorch has no ", name)};
  }

  void NeedKernel(const Operator& op) const {
    const c10::Device device = scene_.device();
    if (!staging_.optional_kernels || (!device.is_privateuseone() && !device.is_xla())) return;
    if (op.handle.hasKernelForDispatchKey(c10::computeDispatchKey({}, {}, device)) ||
        op.handle.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd)) {
      return;
    }
    throw NotApplicable{"backend_not_available", Cat("the backend does not register ", op.name)};
  }

  Called CallOperator(const Expression& call) {
    const std::string name =
        call.text.find("::") == std::string::npos ? Cat(kNamespace, call.text) : call.text;
    const c10::OperatorHandle handle = HandleOf(name);
    std::vector<std::pair<std::string, IValue>> given;
    given.reserve(call.parts.size());
    for (const Expression& part : call.parts) given.emplace_back(part.label, Evaluate(part));
    Called called{FindOperator(name), FindRoute(name), Bind(handle.schema(), given)};
    if (called.route != nullptr) NeedKernel(*called.op);

    std::map<size_t, std::vector<at::Tensor>> before;
    for (size_t i = 0; &call == subject_ && i < called.args.size(); ++i) {
      if (!called.op->params[i].written) before[i] = ContentsOf(called.args[i]);
    }
    Invoke(handle, called);
    if (&call == subject_ && !staging_.twin.empty()) InvokeTwin(called);
    for (const auto& [place, values] : before) {
      if (!std::ranges::equal(values, ContentsOf(called.args[place]), SameBits))
        Break("input_changed", Cat("it changed ", called.op->params[place].name));
    }
    return called;
  }

  bool IsOurs(const Called& called) const {
    return called.route != nullptr && scene_.setup().device == nullptr;
  }

  void Invoke(const c10::OperatorHandle& handle, Called& called) const {
    if (IsOurs(called)) {
      called.returns = CallReference(*called.op, *called.route, called.args);
      return;
    }
    called.returns = called.args;
    handle.callBoxed(called.returns);
  }

  // The subject has run once, to give the targets their shapes.
  void InvokeTwin(Called& called) {
    if (IsOurs(called)) return Invoke(called.op->handle, called);
    const Operator& twin = *FindOperator(staging_.twin);
    Stack stack;
    Stack targets;
    for (const Param& param : twin.params) {
      if (param.is_out)
        targets.push_back(TargetLike(called.returns.at(targets.size()), scene_.device()));
      stack.push_back(param.is_out ? targets.back() : called.args[called.op->Find(param.name)]);
    }
    twin.handle.callBoxed(stack);
    for (size_t i = 0; i < stack.size(); ++i) {
      if (!stack[i].isSameIdentity(targets[i]))
        Break("wrong_aliasing", "it returned another tensor than its out= argument");
    }
    called.returns = targets;
  }

  // Not a requirement that counts, since alone it would make a script that checks no result.
  void Break(const char* symptom, const std::string& message) {
    scene_.record().broken.push_back({symptom, message});
  }

  void ShowCall(const Called& called) {
    const Operator& op = *called.op;
    const std::vector<c10::Argument>& declared = op.handle.schema().returns();
    for (size_t i = 0; i < called.returns.size(); ++i) {
      const bool is_free = called.route != nullptr ? called.route->IsFree(i)
                                                   : op.rules.Names(Rule::kFreeOutputs, Cat(i));
      const c10::AliasInfo* alias = declared[i].alias_info();
      if (is_free || (alias != nullptr && alias->isWrite())) continue;
      const std::string name = !declared[i].name().empty() ? declared[i].name()
                               : declared.size() == 1      ? "result"
                                                           : Cat("result ", i);
      ShowValue(scene_, name, called.returns[i]);
      if (alias != nullptr) ShowSharing(name, called.returns[i], called.args[0]);
    }
    for (size_t i = 0; i < called.args.size(); ++i) {
      if (op.params[i].written) ShowValue(scene_, op.params[i].name, called.args[i]);
    }
  }

  void ShowSharing(const std::string& name, const IValue& result, const IValue& input) {
    const Device* device = scene_.setup().device;
    const std::optional<bool> shares =
        device == nullptr || device->has_strides() ? SharesStorage(result, input) : std::nullopt;
    scene_.Tell(Cat("the storage of ", name), !shares ? "" : *shares ? "the input's" : "its own");
  }

  Scene& scene_;
  const Script& script_;
  const Staging& staging_;
  const Expression* subject_;
  std::map<std::string, IValue> names_;
  std::optional<uint64_t> dual_level_;
  std::optional<c10::InferenceMode> inference_;
  std::optional<c10::AutoGradMode> no_grad_;
};

}  // namespace

void PlayScript(Scene& scene, const Script& script, const Staging& staging) {
  Player(scene, script, staging).Play();
}

}  // namespace torchcts
