#include "worker/executor/scenes/scene.h"

#include <ATen/record_function.h>

#include <cmath>

#include "worker/executor/base/operator_time.h"
#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/operator.h"
#include "worker/executor/device/placement.h"

namespace torchcts {
namespace {

at::Tensor ValuesOf(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const at::DisableRecordFunctionGuard our_own_copy;
  const at::Tensor plain = tensor.detach();
  return plain.layout() == c10::kStrided ? ReadBack(plain) : Packed(plain.cpu().to_dense());
}

}  // namespace

void Scene::Synchronize() const {
  if (setup_.device != nullptr) setup_.device->Synchronize();
}

void Scene::NeedAccelerator() const {
  if (device().is_cpu()) throw NotApplicable{"cpu_not_applicable", "it needs an accelerator"};
}

at::Tensor Scene::Draw(c10::IntArrayRef sizes, double low, double high) {
  return RandomTensor(sizes, setup_.tested, low, high, rng_);
}

at::Tensor Scene::Adapt(const at::Tensor& host) {
  if (host.scalar_type() != setup_.tested || !IsInexact(setup_.tested)) return host;
  if (setup_.nudge == 0) return host.to(setup_.working);
  const at::Tensor wide = Packed(Widened(host));
  auto* parts = static_cast<double*>(wide.data_ptr());
  const double epsilon = LimitsOf(setup_.tested).epsilon;
  for (size_t i = 0; i < wide.nbytes() / sizeof(double); ++i) {
    // Whole and half numbers are meant exactly.
    if (2 * parts[i] != std::round(2 * parts[i]))
      parts[i] *= nudges_.Next() % 2 == 0 ? 1 + epsilon : 1 - epsilon;
  }
  return wide.to(setup_.working);
}

at::Tensor Scene::Put(const at::Tensor& host) {
  const at::DisableRecordFunctionGuard our_own_copy;
  return Placed({Packed(Adapt(host))}, {device()}).tensor();
}

at::Tensor Scene::Indices(c10::IntArrayRef sizes, int64_t bound) {
  return Put(RandomTensor(sizes, Dtype::Long, 0, static_cast<double>(bound - 1), rng_));
}

void Scene::Show(const std::string& name, const at::Tensor& tensor, const std::string& category) {
  record_.shown.push_back({{.name = name,
                            .values = ValuesOf(tensor),
                            .on_device = !tensor.defined() || tensor.device() == device()},
                           tensor.defined() ? tensor.layout() : c10::kStrided,
                           category});
}

void Scene::Tell(const std::string& name, const std::string& fact) {
  record_.shown.push_back({.output = {.name = name}, .fact = fact});
}

void Scene::Expect(const std::string& name, const at::Tensor& tensor, const at::Tensor& expected,
                   const std::string& category) {
  record_.shown.push_back(
      {{.name = name, .values = ValuesOf(tensor)}, c10::kStrided, category, Packed(expected)});
}

void Scene::Require(bool holds, const std::string& otherwise, const char* symptom) {
  ++record_.requirements;
  if (!holds) record_.broken.push_back({symptom, otherwise});
}

void Scene::RequireRaises(const std::string& what, const std::function<void()>& action) {
  const std::optional<Finding> error = Catch([&] {
    action();
    Synchronize();
  });
  Require(error.has_value(), Cat(what, " did not raise"), "missing_error");
  if (error && error->symptom != "raised") record_.broken.push_back(*error);
}

Record Perform(const Play& play, const Scene::Setup& setup) {
  Record record;
  const auto run = [&] {
    try {
      const OperatorTime timed;
      Scene scene(setup, record);
      play(scene);
      scene.Synchronize();
    } catch (const NotApplicable& why) {
      record.left_out = why;
    } catch (const Finding& raised) {
      record.error = raised;
    }
  };
  if (auto error = Catch(run, setup.settings.show_traceback)) record.error = std::move(error);
  return record;
}

std::vector<c10::IValue> CallForAll(const std::string& overload, std::vector<c10::IValue> args) {
  const Operator* op = FindOperator(Cat(kNamespace, overload));
  if (op == nullptr) {
    throw NotApplicable{"unavailable_in_pytorch_runtime", Cat("this PyTorch has no ", overload)};
  }
  for (size_t i = args.size(); i < op->params.size(); ++i) {
    args.push_back(op->handle.schema().arguments()[i].default_value().value_or(c10::IValue()));
  }
  op->handle.callBoxed(args);
  return args;
}

at::Tensor Op(const std::string& overload, std::vector<c10::IValue> args) {
  return CallForAll(overload, std::move(args)).at(0).toTensor();
}

}  // namespace torchcts
