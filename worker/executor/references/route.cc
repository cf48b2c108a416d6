#include "worker/executor/references/route.h"

#include <ATen/OpMathType.h>
#include <c10/core/GradMode.h>

#include <nlohmann/json.hpp>

#include "worker/executor/base/dtypes.h"
#include "worker/executor/base/tables.h"
#include "worker/executor/base/text.h"
#include "worker/executor/references/reference.h"

namespace torchcts {
namespace {

constexpr std::string_view kBackward = "_backward";

Route ReadRoute(const std::string& text, const std::string& aliases) {
  const size_t arrow = text.find(" -> ");
  const size_t space = text.find(' ');
  Route route{.reference = text.substr(0, space), .returns = Split(text.substr(arrow + 4), ' ')};
  for (const std::string& word : Split(aliases + text.substr(space, arrow - space), ' ')) {
    const std::vector<std::string> sides = Split(word, '=');
    if (sides.size() == 1) {
      route.flags.push_back(word);
      continue;
    }
    // It renames what an alias gave, too.
    for (auto& [from, to] : route.renames) to = to == sides[0] ? sides[1] : to;
    route.renames[sides[0]] = sides[1];
  }
  return route;
}

const std::string& NameIn(const Route& route, const Param& param) {
  const auto renamed = route.renames.find(param.name);
  return renamed == route.renames.end() ? param.name : renamed->second;
}

// Autograd differentiates the forward reference, so no backward formula is ours to get wrong.
NamedValues Pullback(const Reference& forward, Arguments& arguments) {
  at::Tensor total;
  for (const auto& [name, result] : forward(arguments)) {
    if (!arguments.Has("d_" + name)) continue;
    const at::Tensor term = (result.toTensor() * arguments["d_" + name].detach()).sum();
    total = total.defined() ? total + term : term;
  }
  total.backward();
  NamedValues gradients;
  for (const auto& [name, value] : arguments.all()) {
    if (!value.isTensor() && !value.isTensorList()) continue;
    std::vector<at::Tensor> each = arguments.Tensors(name);
    for (at::Tensor& tensor : each) tensor = tensor.grad();
    gradients["d_" + name] = value.isTensor() ? c10::IValue(each[0]) : c10::IValue(each);
  }
  return gradients;
}

Dtype ResultDtype(const Operator& op, const std::vector<c10::IValue>& args) {
  if (const int place = op.Find("out_dtype"); place >= 0 && args[place].isInt())
    return args[place].toScalarType();
  for (const c10::IValue& value : args) {
    if (value.isTensor() && value.toTensor().defined() && value.toTensor().is_floating_point())
      return value.toTensor().scalar_type();
  }
  return Dtype::Double;
}

c10::IValue Rounded(const c10::IValue& value, Dtype dtype) {
  const auto round = [&](const at::Tensor& tensor) {
    return tensor.defined() && tensor.is_floating_point() ? tensor.to(dtype) : tensor;
  };
  if (!value.isTensorList()) return value.isTensor() ? round(value.toTensor()) : value;
  std::vector<at::Tensor> tensors = value.toTensorVector();
  for (at::Tensor& tensor : tensors) tensor = round(tensor);
  return tensors;
}

bool IsAskedFor(const Operator& op, const std::vector<c10::IValue>& args, size_t place) {
  const auto mask = std::ranges::find(op.params, Param::kBoolList, &Param::kind);
  return mask == op.params.end() || args[mask - op.params.begin()].toBoolList().get(place);
}

}  // namespace

const std::map<std::string, Route>& AllRoutes() {
  static const std::map<std::string, Route> routes = [] {
    std::map<std::string, Route> all;
    const Json& table = Table("references");
    for (const auto& row : table.at("routes").items())
      all[Cat(kNamespace, row.key())] = ReadRoute(row.value(), table.at("aliases"));
    return all;
  }();
  return routes;
}

const Route* FindRoute(const std::string& overload) {
  const auto found = AllRoutes().find(overload);
  return found == AllRoutes().end() ? nullptr : &found->second;
}

std::vector<c10::IValue> CallReference(const Operator& op, const Route& route,
                                       const std::vector<c10::IValue>& args) {
  const bool backward = route.reference.ends_with(kBackward);
  const Reference& reference = AllReferences().at(
      route.reference.substr(0, route.reference.size() - (backward ? kBackward.size() : 0)));
  const c10::AutoGradMode recording(backward);
  Arguments arguments(backward);
  for (size_t i = 0; i < args.size(); ++i) arguments.Set(NameIn(route, op.params[i]), args[i]);
  for (const std::string& flag : route.flags) arguments.Set(flag, true);
  const NamedValues results = backward ? Pullback(reference, arguments) : reference(arguments);

  for (size_t i = 0; i < args.size(); ++i) {
    const auto found = results.find(NameIn(route, op.params[i]));
    if (!op.params[i].written || found == results.end()) continue;
    const at::Tensor& values = found->second.toTensor();
    args[i].toTensor().resize_(values.sizes()).copy_(values);
  }
  const Dtype dtype = ResultDtype(op, args);
  std::vector<c10::IValue> returns;
  for (const c10::Argument& declared : op.handle.schema().returns()) {
    const size_t place = returns.size();
    const bool is_free = route.IsFree(place);
    const std::string word = place < route.returns.size() ? route.returns[place] : "_";
    const auto found = results.find(word.substr(0, word.find(':')).substr(is_free ? 1 : 0));
    if (op.in_place) {
      returns.push_back(args[0]);
    } else if (found == results.end() || !IsAskedFor(op, args, place)) {
      returns.push_back(declared.type()->cast<c10::IntType>() ? c10::IValue(0) : at::Tensor());
    } else if (is_free) {
      returns.push_back(found->second);
    } else {
      returns.push_back(
          Rounded(found->second, word.ends_with(":wide") ? at::toOpMathType(dtype) : dtype));
    }
  }
  return returns;
}

}  // namespace torchcts
