// What is not one call is a scenario: a function that plays on CPU and again on the device. A
// Scene is one such play. It gives the function its inputs, and keeps what it has to show.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "worker/executor/base/rng.h"
#include "worker/executor/base/settings.h"
#include "worker/executor/device/device.h"
#include "worker/executor/device/outcome.h"

namespace torchcts {

using Ints = std::vector<int64_t>;

// Thrown for a trial that counts neither way. The reason is one of LeftOut in case.proto.
struct NotApplicable {
  std::string reason;
  std::string detail;
};

// What came of a play.
struct Record {
  struct Shown {
    Output output;
    c10::Layout layout = c10::kStrided;
    // Empty: the scenario's.
    std::string category;
    // Undefined: it is to be what CPU showed in its place.
    at::Tensor expected;
    // In place of values.
    std::string fact;
  };
  std::vector<Shown> shown;
  // How many requirements were tested, and those that did not hold.
  int requirements = 0;
  std::vector<Finding> broken;
  std::optional<Finding> error;
  std::optional<NotApplicable> left_out;
  // Set where the results are only as exact as this narrower dtype.
  std::optional<Dtype> computed_in;
};

class Scene {
 public:
  struct Setup {
    const Settings& settings;
    // Null: the CPU, as the reference.
    const Device* device = nullptr;
    // The case's dtype, and that which stands for it in this play.
    Dtype tested = Dtype::Float;
    Dtype working = Dtype::Float;
    uint64_t seed = 0;
    // Not 0: it seeds a move of each input by an ULP of `tested`.
    int nudge = 0;
    // Parts of the trial's name.
    std::string op;
    std::string check;
    std::string trial;
  };

  Scene(const Setup& setup, Record& record)
      : setup_(setup), record_(record), rng_(setup.seed), nudges_(Mix(setup.seed) + setup.nudge) {}

  const Setup& setup() const { return setup_; }
  Record& record() { return record_; }
  Rng& rng() { return rng_; }
  c10::Device device() const { return setup_.device ? setup_.device->get() : c10::kCPU; }
  at::TensorOptions options() const { return at::device(device()).dtype(setup_.working); }
  void Synchronize() const;
  // Throws NotApplicable on the CPU.
  void NeedAccelerator() const;

  // Uniform, on the host and in the tested dtype.
  at::Tensor Draw(c10::IntArrayRef sizes, double low = -1, double high = 1);
  // Widens and nudges a host tensor of the tested dtype, as this play asks.
  at::Tensor Adapt(const at::Tensor& host);
  // Adapts it, and copies it to the device.
  at::Tensor Put(const at::Tensor& host);
  at::Tensor Random(c10::IntArrayRef sizes, double low = -1, double high = 1) {
    return Put(Draw(sizes, low, high));
  }
  // int64, from 0 to below `bound`.
  at::Tensor Indices(c10::IntArrayRef sizes, int64_t bound);

  // It must be on the device, and be what CPU shows at this point. It is read at once.
  void Show(const std::string& name, const at::Tensor& tensor, const std::string& category = "");
  // What is no tensor, as text. It must be what CPU tells, unless a side cannot tell and gives "".
  void Tell(const std::string& name, const std::string& fact);
  // It must be `expected`, which the scenario has worked out on the host.
  void Expect(const std::string& name, const at::Tensor& tensor, const at::Tensor& expected,
              const std::string& category = "exact");
  // `otherwise` says what is wrong if it does not hold. The play goes on.
  void Require(bool holds, const std::string& otherwise, const char* symptom = "wrong_behaviour");
  // Lets through what only says "not implemented".
  void RequireRaises(const std::string& what, const std::function<void()>& action);

 private:
  const Setup& setup_;
  Record& record_;
  Rng rng_;
  Rng nudges_;
};

using Play = std::function<void(Scene&)>;

// Never throws.
Record Perform(const Play& play, const Scene::Setup& setup);

// Calls an overload, such as "sum.dim_IntList", with defaults for the arguments left out. By name,
// so that the executor builds against a PyTorch that lacks it; that throws NotApplicable.
std::vector<c10::IValue> CallForAll(const std::string& overload, std::vector<c10::IValue> args);
// Its first result.
at::Tensor Op(const std::string& overload, std::vector<c10::IValue> args);

}  // namespace torchcts
