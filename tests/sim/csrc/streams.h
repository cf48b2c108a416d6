// Work on a stream other than the default one is put off until something waits for it. So a wait
// that is missing shows every time, where a real device's would show now and then.
#pragma once

#include <c10/core/Stream.h>

#include <cstdint>
#include <functional>

namespace sim {

// Thread-safe, as are the others.
void Enqueue(c10::Stream stream, std::function<void()> work);

// How much work the stream has ever been given: an event's place in it.
int64_t EndOf(c10::Stream stream);

// Does its work up to that place.
void RunUpTo(c10::Stream stream, int64_t place = INT64_MAX);

void RunAllStreams(c10::DeviceIndex device);

}  // namespace sim
