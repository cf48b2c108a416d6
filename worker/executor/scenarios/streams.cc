// Streams, events and pinned memory. Each race is one that a missing wait loses: the producer is
// kept busy, so that whoever does not wait for it reads the numbers from before.
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <chrono>

#include "worker/executor/base/text.h"
#include "worker/executor/scenarios/all.h"

namespace torchcts {
namespace {

using at::Tensor;

constexpr int64_t kBallastSide = 1024;
constexpr int kBallastProducts = 6;

c10::Stream NewStream(const Scene& scene) {
  scene.NeedAccelerator();
  const c10::impl::VirtualGuardImpl guard(scene.device().type());
  std::optional<c10::Stream> stream;
  // Backends offer one or the other.
  if (!Catch([&] { stream = guard.getNewStream(scene.device(), 0); })) return *stream;
  return guard.getStreamFromGlobalPool(scene.device());
}

c10::Stream ThisStream(const Scene& scene) {
  return c10::impl::VirtualGuardImpl(scene.device().type()).getStream(scene.device());
}

// All its memory is allocated beforehand, so that only the waits under test order anything.
class Race {
 public:
  explicit Race(Scene& scene)
      : producer(NewStream(scene)),
        scene_(scene),
        before_(scene.Draw({4099}, 0, 100).round()),
        data_(scene.Put(before_)),
        seen_(scene.Put(before_)),
        ballast_(scene.Random({kBallastSide, kBallastSide})),
        product_(ballast_.clone()) {
    scene.Synchronize();
  }

  // Queues slow work on the producer, and then the write.
  void Produce() const {
    const c10::StreamGuard guard(producer);
    for (int i = 0; i < kBallastProducts; ++i) product_.addmm_(ballast_, ballast_);
    data_.add_(1);
  }
  // Reads on another stream, which must see the write.
  void Consume(c10::Stream consumer, const char* after) {
    const c10::StreamGuard guard(consumer);
    seen_.copy_(data_);
    scene_.Expect(Cat("what another stream read after ", after), seen_, before_.add(1));
  }

  const c10::Stream producer;

 private:
  Scene& scene_;
  const Tensor before_;
  const Tensor data_;
  const Tensor seen_;
  const Tensor ballast_;
  const Tensor product_;
};

// Polls for as long as no right device could need. The worker's limit is for hangs inside a call.
bool Eventually(const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (std::chrono::steady_clock::now() < deadline) {
    if (done()) return true;
  }
  return false;
}

void CurrentStreamFollowsGuards(Scene& s) {
  const c10::Stream side = NewStream(s);
  const c10::Stream before = ThisStream(s);
  s.Require(side != before, "a new stream is the current one");
  s.Require(side.device() == s.device(), "a new stream is on another device", "wrong_device");
  {
    const c10::StreamGuard guard(side);
    s.Require(ThisStream(s) == side, "the stream that was set is not the current one");
  }
  s.Require(ThisStream(s) == before, "the current stream was not restored");
}

void WorkOnOneStreamIsInOrder(Scene& s) {
  Race race(s);
  race.Produce();
  race.Consume(race.producer, "its own write");
}

void StreamSynchronizeWaits(Scene& s) {
  Race race(s);
  race.Produce();
  race.producer.synchronize();
  race.Consume(ThisStream(s), "Stream.synchronize()");
  s.Require(race.producer.query(), "Stream.query() is False after Stream.synchronize()");
}

void StreamQueryTellsTheTruth(Scene& s) {
  Race race(s);
  race.Produce();
  s.Require(Eventually([&] { return race.producer.query(); }), "Stream.query() stays False");
  race.Consume(ThisStream(s), "Stream.query() was True");
}

void StreamWaitsForEvent(Scene& s) {
  Race race(s);
  const c10::Stream consumer = NewStream(s);
  c10::Event event(s.device().type());
  race.Produce();
  event.record(race.producer);
  event.block(consumer);
  race.Consume(consumer, "Stream.wait_event()");
}

void EventSynchronizeWaits(Scene& s) {
  Race race(s);
  c10::Event event(s.device().type());
  event.record(race.producer);  // The second record is the one that counts.
  race.Produce();
  event.record(race.producer);
  event.synchronize();
  race.Consume(ThisStream(s), "Event.synchronize()");
  s.Require(event.query(), "Event.query() is False after Event.synchronize()");
}

void EventQueryTellsTheTruth(Scene& s) {
  Race race(s);
  c10::Event event(s.device().type());
  race.Produce();
  event.record(race.producer);
  s.Require(Eventually([&] { return event.query(); }), "Event.query() stays False");
  race.Consume(ThisStream(s), "Event.query() was True");
}

// It asks for no second stream, since a device may have events and one queue.
void EventsTimeWork(Scene& s) {
  s.NeedAccelerator();
  const Tensor ballast = s.Random({kBallastSide, kBallastSide});
  c10::Event start(s.device().type(), c10::EventFlag::BACKEND_DEFAULT);
  c10::Event end(s.device().type(), c10::EventFlag::BACKEND_DEFAULT);
  s.Synchronize();
  const auto began = std::chrono::steady_clock::now();
  start.record(ThisStream(s));
  const Tensor product = ballast.mm(ballast);
  end.record(ThisStream(s));
  end.synchronize();
  const double elapsed = start.elapsedTime(end);
  const std::chrono::duration<double, std::milli> wall = std::chrono::steady_clock::now() - began;
  s.Require(end.query(), "Event.query() is False after Event.synchronize()");
  // The margin is for another clock; a wrong unit is off by a thousand.
  s.Require(elapsed > 0 && elapsed <= 2 * wall.count() + 1,
            Cat("elapsed_time() gives ", elapsed, " ms for work that took ", wall.count(), " ms"));
}

void PinsMemory(Scene& s) {
  s.NeedAccelerator();
  const Tensor host = s.Draw({37, 5});
  const Tensor pinned = host.pin_memory();
  s.Require(pinned.is_cpu(), "a pinned tensor is not on the CPU", "wrong_device");
  s.Require(pinned.is_pinned(), "is_pinned() is False after pin_memory()");
  s.Require(pinned.narrow(0, 3, 4).is_pinned(), "a view of a pinned tensor is not pinned");
  s.Require(!host.is_pinned(), "is_pinned() is True for ordinary memory");
  s.Expect("the pinned tensor", pinned, host);
}

void CopiesWithoutBlocking(Scene& s) {
  s.NeedAccelerator();
  const Tensor host = s.Draw({257, 1021});
  const Tensor source = host.pin_memory();
  const Tensor target = host.neg().pin_memory();
  const Tensor there = source.to(s.options(), /*non_blocking=*/true);
  target.copy_(there.mul(2), /*non_blocking=*/true);
  s.Synchronize();
  s.Expect("what came back to pinned memory", target, host.mul(2));
}

}  // namespace

void AddStreams(Scenarios& all) {
  const auto add = [&](const char* op, const char* check, const char* needs,
                       std::vector<Act> acts) {
    all.push_back({"device_api", op, check, 6, needs, "any", kAlone, "exact", std::move(acts),
                   /*tensor_mb=*/4, /*device_mb=*/9});
  };
  add("stream", "current", "streams", {{"guard", CurrentStreamFollowsGuards}});
  add("stream", "race", "streams",
      {{"in_order", WorkOnOneStreamIsInOrder},
       {"synchronize", StreamSynchronizeWaits},
       {"query", StreamQueryTellsTheTruth}});
  add("event", "timing", "events", {{"elapsed_time", EventsTimeWork}});
  add("event", "race", "streams events",
      {{"wait_event", StreamWaitsForEvent},
       {"synchronize", EventSynchronizeWaits},
       {"query", EventQueryTellsTheTruth}});
  add("pin_memory", "transfer", "pinned_memory",
      {{"pin", PinsMemory}, {"non_blocking", CopiesWithoutBlocking}});
}

}  // namespace torchcts
