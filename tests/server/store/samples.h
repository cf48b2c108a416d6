// Things to put into a store.
#pragma once

#include "server/store/store.h"
#include "tests/proto/support.h"

namespace torchcts {

inline StoredRun NewRun(const std::string& id) {
  StoredRun run;
  run.info.set_id(id);
  run.info.set_owner("ann");
  return run;
}

inline Changes Events(const std::string& run_id, int first, int last, size_t bytes = 1) {
  Changes changes;
  for (int sequence = first; sequence <= last; ++sequence) {
    LoggedEvent logged;
    logged.event.set_sequence(sequence);
    logged.event.mutable_results()->add_results()->set_id(std::string(bytes, 'x'));
    changes.runs[run_id].events.push_back(std::make_shared<LoggedEvent>(logged));
  }
  return changes;
}

inline Changes Ending(const std::string& run_id, int sequence, int64_t seconds) {
  Changes changes = Events(run_id, sequence, sequence);
  changes.runs[run_id].ended.emplace(NewRun(run_id).info).mutable_end_time()->set_seconds(seconds);
  return changes;
}

inline size_t CountEvents(Store& store, const std::string& run_id) {
  size_t count = 0;
  for (int64_t sequence = 0;;) {
    const size_t page = Must(store.ReadEvents(run_id, sequence)).size();
    if (page == 0) return count;
    count += page;
  }
}

}  // namespace torchcts
