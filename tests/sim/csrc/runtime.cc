#include "runtime.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <utility>

#include "allocator.h"
#include "runtime_faults.h"
#include "streams.h"

namespace sim {
namespace {

thread_local c10::DeviceIndex current_index = 0;
thread_local std::array<c10::StreamId, kDeviceCount> current_streams = {};

struct Event {
  c10::Stream stream;
  int64_t place;
  std::chrono::steady_clock::time_point time;
};

// A query does the work that it asks about, or it would never be done.
class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kSim; }
  c10::DeviceIndex deviceCount() const noexcept override { return kDeviceCount; }

  c10::Device getDevice() const override { return CurrentDevice(); }
  void setDevice(c10::Device device) const override {
    if (!HasRuntimeFault("set_device_ignored")) current_index = IndexOf(device);
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    if (device.has_index()) current_index = device.index();
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {kSim, std::exchange(current_index, IndexOf(device))};
  }
  void synchronizeDevice(c10::DeviceIndex index) const override {
    RunAllStreams(DeviceAt(index).index());
  }

  c10::Stream getStream(c10::Device device) const override {
    return StreamOn(device, current_streams[IndexOf(device)]);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return StreamOn(device, 0); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    static std::atomic<c10::StreamId> last = 0;
    return StreamOn(device, ++last);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*high_priority*/) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Device device = stream.device();
    return StreamOn(device, std::exchange(current_streams[IndexOf(device)], stream.id()));
  }
  bool queryStream(const c10::Stream& stream) const override {
    synchronizeStream(stream);
    return true;
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    if (!HasRuntimeFault("stream_sync_early")) RunUpTo(stream);
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    delete static_cast<Event*>(*event);
    *event = new Event{stream, EndOf(stream), std::chrono::steady_clock::now()};
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void* event, const c10::Stream& /*stream*/) const override {
    if (!HasRuntimeFault("wait_ignored")) Reach(event);
  }
  bool queryEvent(void* event) const override {
    synchronizeEvent(event);
    return true;
  }
  void synchronizeEvent(void* event) const override {
    if (!HasRuntimeFault("event_sync_early")) Reach(event);
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*index*/) const override {
    const auto elapsed = static_cast<Event*>(end)->time - static_cast<Event*>(start)->time;
    return std::chrono::duration<double, std::milli>(elapsed).count();
  }

 private:
  static void Reach(void* event) {
    if (const auto* mark = static_cast<Event*>(event)) RunUpTo(mark->stream, mark->place);
  }
  static c10::DeviceIndex IndexOf(c10::Device device) { return DeviceAt(device.index()).index(); }
  static c10::Stream StreamOn(c10::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, DeviceAt(device.index()), id);
  }
};

class SimGenerator final : public c10::GeneratorImpl {
 public:
  explicit SimGenerator(c10::Device device, at::Generator host = at::detail::createCPUGenerator())
      : GeneratorImpl(device, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        host_(std::move(host)) {}

  const at::Generator& host() const { return host_; }

  void set_current_seed(uint64_t seed) override { host_.set_current_seed(seed); }
  uint64_t current_seed() const override { return host_.current_seed(); }
  uint64_t seed() override { return host_.seed(); }
  void set_offset(uint64_t offset) override { host_.set_offset(offset); }
  uint64_t get_offset() const override { return host_.get_offset(); }
  void set_state(const c10::TensorImpl& state) override {
    host_.unsafeGetGeneratorImpl()->set_state(state);
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return host_.unsafeGetGeneratorImpl()->get_state();
  }

 private:
  SimGenerator* clone_impl() const override { return new SimGenerator(device_, host_.clone()); }

  at::Generator host_;
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }

  c10::DeviceIndex deviceCount() const override { return kDeviceCount; }
  c10::DeviceIndex getCurrentDevice() const override { return current_index; }
  void setCurrentDevice(c10::DeviceIndex index) const override { exchangeDevice(index); }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
    return std::exchange(current_index, DeviceAt(index).index());
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
    return exchangeDevice(index);
  }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return generators_[DeviceAt(index).index()];
  }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return at::make_generator<SimGenerator>(DeviceAt(index));
  }

  bool isPinnedPtr(const void* data) const override {
    return IsPinned(data) && !HasRuntimeFault("never_pinned");
  }
  c10::Allocator* getPinnedMemoryAllocator() const override { return PinnedAllocator(); }

  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    TORCH_CHECK(storage.resizable(), "sim: this storage cannot be resized");
    const c10::DeviceGuard guard(storage.device());
    c10::DataPtr data = DeviceAllocator()->allocate(bytes);
    const size_t kept = std::min(bytes, storage.nbytes());
    if (kept > 0) std::memcpy(data.get(), storage.data(), kept);
    storage.set_data_ptr_noswap(std::move(data));
    storage.set_nbytes(bytes);
  }

 private:
  std::array<at::Generator, kDeviceCount> generators_ = {getNewGenerator(0), getNewGenerator(1)};
};

}  // namespace

void RegisterRuntime() {
  c10::register_privateuse1_backend("sim");
  c10::SetAllocator(kSim, DeviceAllocator());
  static const c10::impl::DeviceGuardImplRegistrar guard(kSim, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
}

c10::Device CurrentDevice() { return {kSim, current_index}; }

c10::Stream CurrentStream(c10::Device device) { return Guard().getStream(device); }

c10::Device DeviceAt(int64_t index) {
  TORCH_CHECK(index >= -1 && index < kDeviceCount, "there is no device sim:", index, "; sim has ",
              int{kDeviceCount}, " devices");
  return index < 0 ? CurrentDevice() : c10::Device(kSim, static_cast<c10::DeviceIndex>(index));
}

at::Generator DefaultGenerator(c10::Device device) {
  return at::detail::getPrivateUse1Hooks().getDefaultGenerator(device.index());
}

at::Generator HostGenerator(const at::Generator& generator) {
  TORCH_CHECK(generator.device().type() == kSim, "sim needs a sim generator, but got one for ",
              generator.device());
  return generator.get<SimGenerator>()->host();
}

}  // namespace sim
