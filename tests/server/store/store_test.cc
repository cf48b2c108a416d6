#include "server/store/store.h"

#include <gtest/gtest.h>

#include <thread>

#include "proto/shared/files.h"
#include "server/store/migrations.h"
#include "tests/server/store/samples.h"

namespace torchcts {
namespace {

using absl::StatusCode;
using ::testing::IsEmpty;

class StoreTest : public ::testing::Test {
 protected:
  StoreTest() {
    Must(Reopen());
    Must(store_->AddRun(NewRun("run"), "request"));
  }

  absl::Status Reopen() {
    store_.reset();
    auto store = Store::Open(file_, Store::Durability::kPowerLoss);
    if (!store.ok()) return store.status();
    store_ = *std::move(store);
    return absl::OkStatus();
  }

  TempFolder folder_;
  const std::filesystem::path file_ = folder_ / "store.sqlite";
  std::unique_ptr<Store> store_;
};

TEST_F(StoreTest, KeepsRunsEventsAndPinsAcrossARestart) {
  StoredRun second = NewRun("second");
  second.spec.set_device("sim'; --");
  Must(store_->AddRun(second, "other"));
  v1::FinishTaskRequest::Prepared pin;
  pin.set_catalog_digest("c1");
  Must(store_->Pin("second", "int8", pin));
  Must(store_->Pin("second", "bool", pin));
  Must(store_->Commit(Events("run", 1, 2)));

  Must(Reopen());
  const std::vector<StoredRun> runs = Must(store_->UnfinishedRuns());
  ASSERT_EQ(runs.size(), 2);
  EXPECT_THAT(runs[0].pins, IsEmpty());
  EXPECT_EQ(runs[1].spec.device(), "sim'; --");
  EXPECT_EQ(runs[1].pins.size(), 2);
  EXPECT_EQ(Must(store_->FindRequest("ann", "other")), "second");
  EXPECT_EQ(Must(store_->FindRequest("bob", "other")), std::nullopt);
  int64_t sequence = 1;
  EXPECT_EQ(Must(store_->ReadEvents("run", sequence)).at(0).sequence(), 2);
  EXPECT_THAT(Must(store_->ReadEvents("run", sequence)), IsEmpty());
  EXPECT_THAT(store_->GetRun("third").status(), FailsWith(StatusCode::kNotFound, "third"));
}

TEST_F(StoreTest, ReadsALongRunInPages) {
  Must(store_->Commit(Events("run", 1, 3, 600 << 10)));
  int64_t sequence = 0;
  EXPECT_EQ(Must(store_->ReadEvents("run", sequence)).size(), 2);
  EXPECT_EQ(Must(store_->ReadEvents("run", sequence)).size(), 1);
}

TEST_F(StoreTest, PrunesOldRunsAndTheFilesThatNoLiveRunNeeds) {
  StoredRun live = NewRun("live");
  live.spec.mutable_backend_wheel()->set_sha256("wanted");
  Must(store_->AddRun(live, "live"));
  for (const char* digest : {"wanted", "unwanted"}) {
    Must(store_->SealFile(Must(store_->BeginFile(FileKind::kWheel)), digest));
  }
  Must(store_->Commit(Ending("run", 1, /*seconds=*/1000)));
  EXPECT_FALSE(Must(store_->PruneOne(absl::FromUnixSeconds(1000), absl::UnixEpoch())));
  while (Must(store_->PruneOne(absl::InfiniteFuture(), absl::InfiniteFuture()))) continue;
  EXPECT_FALSE(store_->GetRun("run").ok());
  EXPECT_TRUE(store_->GetRun("live").ok());
  EXPECT_TRUE(Must(store_->UseFile(FileKind::kWheel, "wanted")));
  EXPECT_FALSE(Must(store_->UseFile(FileKind::kWheel, "unwanted")));
}

TEST_F(StoreTest, ABackupTakenDuringWritesIsWhole) {
  Must(store_->Commit(Events("run", 1, 20, 1 << 20)));
  std::jthread writer([&](const std::stop_token& stop) {
    for (int next = 21; !stop.stop_requested(); next += 2)
      Must(store_->Commit(Events("run", next, next + 1)));
  });
  Must(store_->BackUp(folder_ / "copy"));
  writer = {};
  Must(Store::Verify(folder_ / "copy"));
  const size_t events =
      CountEvents(*Must(Store::Open(folder_ / "copy", Store::Durability::kNone)), "run");
  EXPECT_GE(events, 20);
  EXPECT_EQ(events % 2, 0);
  std::filesystem::resize_file(folder_ / "copy", 1 << 20);
  EXPECT_FALSE(Store::Verify(folder_ / "copy").ok());
}

TEST_F(StoreTest, AMigrationComesAfterABackup) {
  store_.reset();
  std::vector<const char*> scripts(BuiltInMigrations().begin(), BuiltInMigrations().end());
  const std::string copy = absl::StrCat(file_.string(), ".format-", scripts.size());
  scripts.push_back("DELETE FROM runs");
  EXPECT_FALSE(
      Must(Store::Open(file_, Store::Durability::kPowerLoss, scripts))->GetRun("run").ok());
  EXPECT_TRUE(Must(Store::Open(copy, Store::Durability::kNone))->GetRun("run").ok());
}

TEST_F(StoreTest, ACatalogMayBeEmptyOrPutTwice) {
  v1::PackedCatalog catalog;
  catalog.set_digest("empty");
  catalog.add_parts();
  EXPECT_FALSE(Must(store_->UseFile(FileKind::kCatalog, "empty")));
  Must(store_->PutCatalog(catalog));
  google::protobuf::Arena arena;
  EXPECT_THAT(Must(store_->ReadCatalog("empty", arena))->cases(), IsEmpty());

  v1::CatalogPart part;
  part.add_cases()->set_id("a");
  catalog.set_digest("one");
  catalog.add_parts(part.SerializeAsString());
  catalog.add_parts(part.SerializeAsString());
  Must(store_->PutCatalog(catalog));
  Must(store_->PutCatalog(catalog));
  EXPECT_EQ(Must(store_->ReadCatalog("one", arena))->cases_size(), 2);
}

TEST_F(StoreTest, ANewerStoreIsRefusedUntouched) {
  store_.reset();
  Must(Must(Database::Open(file_))->Script("PRAGMA user_version = 999"));
  const std::string before = Must(ReadFile(file_));
  EXPECT_THAT(Reopen(), FailsWith(StatusCode::kFailedPrecondition, "format 999"));
  EXPECT_EQ(Must(ReadFile(file_)), before);
}

TEST_F(StoreTest, OtherFilesAreRefused) {
  store_.reset();
  Must(WriteFile(file_, std::string(4096, 'x')));
  EXPECT_THAT(Reopen(), FailsWith(StatusCode::kDataLoss, "--data-dir"));
  std::filesystem::remove(file_);
  Must(Must(Database::Open(file_))->Script("CREATE TABLE theirs (x)"));
  EXPECT_THAT(Reopen(), FailsWith(StatusCode::kFailedPrecondition, "another program"));
}

TEST(Migrate, AppliesOnlyWhatIsMissingAndAllOrNothing) {
  const auto database = Must(Database::Open(":memory:"));
  std::vector<const char*> scripts = {"CREATE TABLE a (x)"};
  Must(Migrate(*database, scripts));
  scripts.insert(scripts.end(), {"INSERT INTO a VALUES (1)", "not SQL"});
  EXPECT_FALSE(Migrate(*database, scripts).ok());
  EXPECT_EQ(Must(database->Integer("PRAGMA user_version")), 1);
  scripts.pop_back();
  Must(Migrate(*database, scripts));
  EXPECT_EQ(Must(database->Integer("SELECT count(*) FROM a")), 1);
}

}  // namespace
}  // namespace torchcts
