// Fails the store's first write to its disk, then the second, and so on until a day's work gets
// through untouched.
#include <gtest/gtest.h>
#include <sqlite3.h>

#include "tests/server/store/samples.h"

namespace torchcts {
namespace {

// While one exists, SQLite's writes, syncs and truncations are counted, and one of them fails.
class FaultyDisk {
 public:
  // With `stays_broken` every later one fails too, as if the process had died there.
  FaultyDisk(int failing, bool stays_broken) {
    State& state = GetState();
    state = {.real = sqlite3_vfs_find(nullptr), .left = failing, .stays_broken = stays_broken};
    vfs_ = *state.real;
    vfs_.zName = "faulty";
    vfs_.xOpen = Open;
    sqlite3_vfs_register(&vfs_, /*makeDflt=*/1);
  }
  ~FaultyDisk() {
    sqlite3_vfs_unregister(&vfs_);
    sqlite3_vfs_register(GetState().real, /*makeDflt=*/1);
  }

  static bool fired() { return GetState().left < 0; }

 private:
  struct State {
    sqlite3_vfs* real = nullptr;
    int left = 0;
    bool stays_broken = false;
    sqlite3_io_methods plain = {};
    std::map<const sqlite3_io_methods*, sqlite3_io_methods> faulty;
  };

  static State& GetState() {
    static State state;
    return state;
  }

  static bool Fails() {
    const int left = --GetState().left;
    return left == -1 || (left < 0 && GetState().stays_broken);
  }

  static int Open(sqlite3_vfs*, const char* name, sqlite3_file* file, int flags, int* given) {
    State& state = GetState();
    const int code = state.real->xOpen(state.real, name, file, flags, given);
    if (code != SQLITE_OK) return code;
    state.plain = *file->pMethods;  // Files differ only in how they are locked.
    sqlite3_io_methods& methods = state.faulty[file->pMethods] = state.plain;
    methods.xWrite = [](sqlite3_file* to, const void* bytes, int size, sqlite3_int64 offset) {
      const bool fails = Fails();
      // The first to fail is torn.
      const int written = !fails ? size : GetState().left == -1 ? size / 2 : 0;
      const int result =
          written > 0 ? GetState().plain.xWrite(to, bytes, written, offset) : SQLITE_OK;
      return fails ? SQLITE_FULL : result;
    };
    methods.xSync = [](sqlite3_file*, int) { return Fails() ? SQLITE_IOERR_FSYNC : SQLITE_OK; };
    methods.xTruncate = [](sqlite3_file* of, sqlite3_int64 size) {
      return Fails() ? SQLITE_IOERR_TRUNCATE : GetState().plain.xTruncate(of, size);
    };
    file->pMethods = &methods;
    return SQLITE_OK;
  }

  sqlite3_vfs vfs_;
};

using Step = std::function<absl::Status(Store&)>;

// Each kind of write that a store has.
std::vector<Step> DaysWork() {
  Changes batch = Events("run", 1, 3, 3000);
  batch.leases["w"].emplace().set_id(7);
  Changes last = Ending("run", 4, 1000);
  last.leases["w"] = std::nullopt;
  v1::PackedCatalog catalog;
  catalog.set_digest("c");
  v1::CatalogPart part;
  part.add_cases()->set_id("a");
  for (int i = 0; i < 2; ++i) catalog.add_parts(part.SerializeAsString());
  v1::WorkerInfo hold;
  hold.set_state(v1::WorkerInfo::STATE_DRAINED);
  return {[](Store& store) { return store.PutToken({.sha256 = "t"}); },
          [](Store& store) { return store.AddManifest("m", "ann", "{}"); },
          [](Store& store) { return store.AddRun(NewRun("run"), "request"); },
          [=](Store& store) { return store.PutCatalog(catalog); },
          [](Store& store) { return store.Pin("run", "int8", {}); },
          [=](Store& store) { return store.Commit(batch); },
          [=](Store& store) { return store.SetHolds({&hold, 1}); },
          [=](Store& store) { return store.Commit(last); },
          [](Store& store) {
            return store.PruneOne(absl::InfiniteFuture(), absl::UnixEpoch()).status();
          }};
}

std::string Contents(Store& store) {
  const absl::StatusOr<StoredRun> run = store.GetRun("run");
  google::protobuf::Arena arena;
  const absl::StatusOr<const v1::CatalogPart*> catalog = store.ReadCatalog("c", arena);
  return absl::StrCat(
      Must(store.Tokens()).size(), " tokens, ", Must(store.ListManifests("m")).size(),
      " manifests, ", catalog.ok() ? (*catalog)->cases_size() : 0, " cases, ",
      Must(store.Leases()).size(), " leases, ", Must(store.Holds()).size(), " holds, ",
      Must(store.UnfinishedRuns()).size(), " unfinished",
      run.ok()
          ? absl::StrCat(", ", run->pins.size(), " pins, ", CountEvents(store, "run"), " events")
          : "");
}

absl::StatusOr<std::unique_ptr<Store>> OpenIn(const TempFolder& folder) {
  return Store::Open(folder / "store", Store::Durability::kPowerLoss);
}

// Before the first step, and after each.
std::vector<std::string> UndisturbedContents() {
  const TempFolder folder;
  const std::unique_ptr<Store> store = Must(OpenIn(folder));
  std::vector<std::string> contents = {Contents(*store)};
  for (const Step& step : DaysWork()) {
    Must(step(*store));
    contents.push_back(Contents(*store));
    EXPECT_NE(contents.back(), contents.end()[-2]);
  }
  return contents;
}

TEST(StoreFaults, ADeathAtAnyWriteKeepsWhatWasAcknowledgedAndHalfOfNothing) {
  const std::vector<std::string> expected = UndisturbedContents();
  int failing = 0;
  for (bool fired = true; fired; ++failing) {
    const TempFolder folder;
    size_t acknowledged = 0;
    {
      const FaultyDisk disk(failing, /*stays_broken=*/true);
      const auto store = OpenIn(folder);
      for (const Step& step : DaysWork()) {
        if (!store.ok() || !step(**store).ok()) break;
        ++acknowledged;
      }
    }
    fired = FaultyDisk::fired();
    ASSERT_THAT(Contents(*Must(OpenIn(folder))),
                ::testing::AnyOf(expected[acknowledged],
                                 expected[std::min(acknowledged + 1, expected.size() - 1)]))
        << "at write " << failing;
    Must(Store::Verify(folder / "store"));
  }
  EXPECT_GT(failing, 100);
}

TEST(StoreFaults, AWriteThatFailedCanBeRepeated) {
  const std::vector<std::string> expected = UndisturbedContents();
  for (int failing = 0;; ++failing) {
    SCOPED_TRACE(failing);
    const TempFolder folder;
    {
      const FaultyDisk disk(failing, /*stays_broken=*/false);
      auto store = OpenIn(folder);
      if (!store.ok()) store = Must(OpenIn(folder));
      for (size_t done = 0; const Step& step : DaysWork()) {
        if (const absl::Status status = step(**store); !status.ok()) {
          ASSERT_EQ(status.code(), absl::StatusCode::kUnavailable) << status;
          ASSERT_EQ(Contents(**store), expected[done]);
          Must(step(**store));
        }
        ASSERT_EQ(Contents(**store), expected[++done]);
      }
    }
    ASSERT_EQ(Contents(*Must(OpenIn(folder))), expected.back());
    if (!FaultyDisk::fired()) break;
  }
}

}  // namespace
}  // namespace torchcts
