// Tensors on more than one device: what must work, and what must be refused.
#include <c10/core/DeviceGuard.h>

#include "worker/executor/base/text.h"
#include "worker/executor/scenarios/all.h"

namespace torchcts {
namespace {

using at::Tensor;

c10::Device OtherDevice(const Scene& s) {
  const int count = s.setup().device->count();
  if (count < 2) throw NotApplicable{"device_count", "it needs 2 devices"};
  return {s.device().type(), static_cast<c10::DeviceIndex>((s.device().index() + 1) % count)};
}

void RequireOn(Scene& s, const char* what, c10::Device found, c10::Device wanted) {
  s.Require(found == wanted, Cat(what, " is ", found.str(), "; expected ", wanted.str()),
            "wrong_device");
}

c10::Device CurrentDevice(const Scene& s) {
  return c10::impl::VirtualGuardImpl(s.device().type()).getDevice();
}

// Small whole numbers, whose sums and products are exact.
Tensor WholeNumbers(Scene& s) { return s.Draw({6, 6}, -4, 4).round(); }

void ResultsStayWithTheirInputs(Scene& s) {
  const c10::Device other = OtherDevice(s);
  const Tensor host = WholeNumbers(s);
  const Tensor there = host.to(other);
  const std::tuple<const char*, Tensor, Tensor> results[] = {
      {"a copy", there, host},
      {"a sum", there.add(there), host.add(host)},
      {"a product", there.mm(there), host.mm(host)},
      {"a reduction", there.sum(0), host.sum(0)},
      {"a new tensor", there.new_ones({3}), host.new_ones({3})}};
  for (const auto& [name, result, expected] : results) {
    RequireOn(s, Cat("the device of ", name).c_str(), result.device(), other);
    s.Expect(name, result, expected);
  }
  RequireOn(s, "after those, the current device", CurrentDevice(s), s.device());
}

void NewTensorsFollowTheCurrentDevice(Scene& s) {
  const c10::Device other = OtherDevice(s);
  const auto fresh = [&] { return WholeNumbers(s).to(c10::Device(s.device().type())); };
  {
    const c10::DeviceGuard restore(s.device());
    c10::impl::VirtualGuardImpl(other.type()).setDevice(other);
    RequireOn(s, "after it was set, the current device", CurrentDevice(s), other);
    RequireOn(s, "the device of a tensor with no index", fresh().device(), other);
  }
  RequireOn(s, "after it was restored, the current device", CurrentDevice(s), s.device());
  RequireOn(s, "the device of a later tensor with no index", fresh().device(), s.device());
}

void CopiesBetweenDevices(Scene& s) {
  const c10::Device other = OtherDevice(s);
  const Tensor host = WholeNumbers(s);
  const Tensor here = s.Put(host);
  const Tensor there = here.to(other);
  RequireOn(s, "the device of the copy", there.device(), other);
  here.add_(1);
  s.Expect("the copy, after its source changed", there, host);
  s.Expect("the copy of a transposed part", there.t().slice(0, 1).to(s.device()),
           host.t().slice(0, 1));
  there.select(1, 2).copy_(here.select(0, 0));
  host.select(1, 2).copy_(host.select(0, 0).add(1));
  s.Expect("a copy into a column", there, host);
}

void GradientsCrossDevices(Scene& s) {
  const Tensor host = WholeNumbers(s);
  const Tensor leaf = s.Put(host).requires_grad_();
  const Tensor there = leaf.to(OtherDevice(s));
  there.mul(there).sum().backward();
  RequireOn(s, "the device of the gradient", leaf.grad().device(), s.device());
  s.Expect("the gradient", leaf.grad(), host.mul(2));
}

// A trial for each way to mix a tensor of the device with one that is `elsewhere`.
std::vector<Act> Mixtures(c10::Device (*elsewhere)(const Scene&)) {
  using Mix = void (*)(const Tensor&, const Tensor&);
  static const std::pair<const char*, Mix> kMixes[] = {
      {"add", [](const Tensor& a, const Tensor& b) { a.add(b); }},
      {"mul_", [](const Tensor& a, const Tensor& b) { a.mul_(b); }},
      {"mm", [](const Tensor& a, const Tensor& b) { a.mm(b); }},
      {"cat", [](const Tensor& a, const Tensor& b) { Op("cat", {std::vector{a, b}}); }}};
  std::vector<Act> acts;
  for (const auto& mix : kMixes) {
    acts.push_back({mix.first, [&mix, elsewhere](Scene& s) {
                      s.NeedAccelerator();
                      const Tensor here = s.Put(WholeNumbers(s));
                      const Tensor stranger = WholeNumbers(s).to(elsewhere(s));
                      s.RequireRaises(Cat(mix.first, " of tensors on ", here.device().str(),
                                          " and ", stranger.device().str()),
                                      [&] { mix.second(here, stranger); });
                    }});
  }
  return acts;
}

}  // namespace

void AddDevices(Scenarios& all) {
  const auto add = [&](const char* op, const char* check, const char* needs,
                       std::vector<Act> acts) {
    all.push_back({"multi_device", op, check, 7, needs, "any", kAlone, "exact", std::move(acts)});
  };
  add("tensor", "placement", "multi_device",
      {{"results", ResultsStayWithTheirInputs}, {"set_device", NewTensorsFollowTheCurrentDevice}});
  add("tensor", "copy", "multi_device", {{"between", CopiesBetweenDevices}});
  add("tensor", "backward", "multi_device training", {{"across", GradientsCrossDevices}});
  add("tensor", "mixed_devices", "multi_device", Mixtures(OtherDevice));
  all.push_back({"errors", "tensor", "mixed_devices", 3, "", "any", kAlone, "exact",
                 Mixtures([](const Scene&) { return c10::Device(c10::kCPU); })});
}

}  // namespace torchcts
