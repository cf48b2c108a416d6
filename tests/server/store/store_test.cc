#include "server/store/store.h"

#include <gtest/gtest.h>

#include "proto/shared/files.h"
#include "server/store/migrations.h"
#include "tests/proto/support.h"

namespace torchcts {
namespace {

using absl::StatusCode;
using ::testing::IsEmpty;

NewEvent Result(int64_t sequence, size_t bytes = 1) {
  NewEvent entry = {.attempt = 7};
  entry.event.set_sequence(sequence);
  entry.event.mutable_results()->add_results()->set_id(std::string(bytes, 'x'));
  return entry;
}

class StoreTest : public ::testing::Test {
 protected:
  StoreTest() {
    Must(Reopen());
    Must(store_->AddRun("run", "request", {}));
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
  v1::RunSpec spec;
  spec.set_device("sim'; --");
  Must(store_->AddRun("second", "other", spec));
  v1::FinishTaskRequest::Prepared pin;
  pin.set_catalog_digest("c1");
  Must(store_->Pin("second", "int8", pin));
  Must(store_->Pin("second", "bool", pin));
  Must(store_->Append("run", std::vector{Result(1), Result(2)}));

  Must(Reopen());
  const std::vector<StoredRun> runs = Must(store_->UnfinishedRuns());
  ASSERT_EQ(runs.size(), 2);
  EXPECT_THAT(runs[0].pins, IsEmpty());
  EXPECT_EQ(runs[1].spec.device(), "sim'; --");
  EXPECT_EQ(runs[1].pins.size(), 2);
  EXPECT_EQ(Must(store_->FindRequest("other")), "second");
  EXPECT_EQ(Must(store_->FindRequest("new")), std::nullopt);
  EXPECT_EQ(Must(store_->ReadEvents("run", 1)).at(0).sequence(), 2);
  EXPECT_THAT(Must(store_->ReadEvents("second", 0)), IsEmpty());
  EXPECT_THAT(store_->CheckRun("third"), FailsWith(StatusCode::kNotFound, "third"));
}

TEST_F(StoreTest, AnEndFinishesTheRun) {
  NewEvent end;
  end.event.set_sequence(1);
  end.event.mutable_end();
  Must(store_->Append("run", std::vector{end}));
  EXPECT_THAT(Must(store_->UnfinishedRuns()), IsEmpty());
}

TEST_F(StoreTest, ABatchIsStoredWholeOrNotAtAll) {
  Must(store_->Append("run", std::vector{Result(1)}));
  EXPECT_FALSE(store_->Append("run", std::vector{Result(2), Result(1)}).ok());
  EXPECT_EQ(Must(store_->ReadEvents("run", 0)).size(), 1);
  Must(store_->Append("run", std::vector{Result(2)}));
}

TEST_F(StoreTest, ReadsALongRunInPages) {
  for (int i = 1; i <= 5; ++i) Must(store_->Append("run", std::vector{Result(i, 1 << 20)}));
  EXPECT_EQ(Must(store_->ReadEvents("run", 0)).size(), 2);
  EXPECT_EQ(Must(store_->ReadEvents("run", 4)).size(), 1);
}

TEST_F(StoreTest, ACatalogMayBeEmptyOrPutTwice) {
  v1::PackedCatalog catalog;
  catalog.set_digest("empty");
  catalog.add_parts();
  EXPECT_FALSE(Must(store_->HasCatalog("empty")));
  Must(store_->PutCatalog(catalog));
  EXPECT_THAT(Must(store_->ReadCatalog("empty")), IsEmpty());

  v1::CatalogPart part;
  part.add_cases()->set_id("a");
  catalog.set_digest("one");
  catalog.add_parts(part.SerializeAsString());
  Must(store_->PutCatalog(catalog));
  Must(store_->PutCatalog(catalog));
  EXPECT_EQ(Must(store_->ReadCatalog("one")).size(), 1);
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
