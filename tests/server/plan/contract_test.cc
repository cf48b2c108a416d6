#include "server/plan/contract.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "proto/shared/files.h"
#include "tests/proto/support.h"
#include "tests/server/plan/cases.h"

namespace torchcts {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using State = Contract::State;

class ContractTest : public testing::Test {
 protected:
  v1::CaseInfo& AddCase(std::string_view id) {
    return *cases_.emplace_back().mutable_info() = MakeCase(id);
  }

  v1::CaseResult& AddResult(std::string_view id, v1::Status status) {
    AddCase(id);
    v1::CaseResult& result = results_.emplace_back();
    result.set_id(id);
    result.set_status(status);
    return result;
  }

  absl::StatusOr<std::string> Build() { return BuildContractText("2.12.1+cpu", cases_, results_); }

  TempFolder temp_;
  const std::filesystem::path folder_ = temp_.path();
  std::vector<v1::PlannedCase> cases_;
  std::vector<v1::CaseResult> results_;
};

TEST_F(ContractTest, KeepsWhatCpuDid) {
  AddResult("opinfo/div.floor_rounding/forward/float32", v1::STATUS_PASS).add_covers("aten::div.X");
  AddResult("opinfo/div.floor_rounding/forward/bool", v1::STATUS_SKIP);
  AddCase("opinfo/add/forward/uint16").set_not_run_reason("cpu_contract_unsupported");
  AddCase("opinfo/add/forward/uint32").set_not_run_reason("coverage_strategy_pending");
  AddCase("opinfo/add/has_nan/float32");

  const Contract contract = Contract::Parse(Build().value()).value();

  EXPECT_EQ(contract.pytorch_version(), "2.12.1");
  EXPECT_EQ(contract.Lookup("div.floor_rounding", "float32"), State::kSupported);
  EXPECT_EQ(contract.Lookup("div.floor_rounding", "bool"), State::kUnsupported);
  EXPECT_EQ(contract.Lookup("add", "uint16"), State::kUnsupported);
  EXPECT_EQ(contract.Lookup("add", "uint32"), State::kPending);
  EXPECT_EQ(contract.Lookup("add", "float32"), State::kUnknown);
  EXPECT_EQ(contract.Lookup("mul", "float32"), State::kUnknown);
  EXPECT_TRUE(contract.Covers("aten::div.X", "float32"));
  EXPECT_FALSE(contract.Covers("aten::div.X", "bool"));
  EXPECT_THAT(contract.operators(), ElementsAre(testing::FieldsAre("add", "add"),
                                                testing::FieldsAre("div.floor_rounding", "div")));
}

TEST_F(ContractTest, HasALineForEachKeyWhateverTheOrderOfCases) {
  AddResult("opinfo/mul/forward/bool", v1::STATUS_PASS);
  AddResult("opinfo/add/forward/uint8", v1::STATUS_SKIP);
  const std::string text = Build().value();
  EXPECT_THAT(text, HasSubstr("\n  \"add\": \".-..............\",\n  \"mul\": \"+..."));
  std::ranges::reverse(cases_);
  EXPECT_EQ(Build().value(), text);
}

TEST_F(ContractTest, CollectionFailsWithTheCasesThatFailedOrNeverRan) {
  AddResult("opinfo/add/forward/bool", v1::STATUS_FAIL).add_failures()->set_message("wrong");
  AddResult("opinfo/sub/forward/bool", v1::STATUS_ERROR);
  AddCase("opinfo/mul/forward/bool");
  EXPECT_THAT(Build().status().message(),
              AllOf(HasSubstr("opinfo/add/forward/bool: \"wrong\""), HasSubstr("opinfo/sub/"),
                    HasSubstr("opinfo/mul/forward/bool: no result")));
}

TEST_F(ContractTest, LoadsByVersionAndFailsClosed) {
  AddResult("opinfo/add/forward/bool", v1::STATUS_PASS);
  ASSERT_TRUE(WriteFile(folder_ / "2.12.1.json", Build().value()).ok());
  ASSERT_TRUE(WriteFile(folder_ / "2.9.0.json", Build().value()).ok());

  EXPECT_THAT(ContractVersions(folder_), ElementsAre("2.9.0", "2.12.1"));
  for (const char* version : {"2.12.1", "2.12.1+cu128", "2.12.1a0+git12", "2.12.1.post100"}) {
    EXPECT_TRUE(Contract::Load(folder_, version).ok()) << version;
  }
  for (const char* version : {"2.12.10", "2.13.0", "2.12", "", "../2.12.1"}) {
    const absl::Status status = Contract::Load(folder_, version).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition) << version;
    EXPECT_THAT(status.message(),
                AllOf(HasSubstr("2.9.0, 2.12.1"), HasSubstr("torchcts contracts collect")));
  }
  EXPECT_THAT(Contract::Load(folder_, "2.9.0").status().message(), HasSubstr("collected on"));
}

TEST_F(ContractTest, AFileMayHoldOnlyItsDifferences) {
  AddResult("opinfo/add/forward/bool", v1::STATUS_PASS);
  AddResult("opinfo/mul/forward/bool", v1::STATUS_PASS);
  ASSERT_TRUE(WriteFile(folder_ / "2.9.0.json", R"({"base": "2.12.1", "pytorch_version": "2.9.0",
      "keys": {"mul": null, "sub": "+..............."}})")
                  .ok());
  EXPECT_THAT(Contract::Load(folder_, "2.9.0").status().message(), HasSubstr("2.12.1.json"));
  ASSERT_TRUE(WriteFile(folder_ / "2.12.1.json", Build().value()).ok());
  EXPECT_THAT(Contract::Load(folder_, "2.9.0").value().SupportedKeys(),
              ElementsAre(testing::Key("add"), testing::Key("sub")));
}

TEST_F(ContractTest, AWitnessIsARecordedCaseWhereThereIsOne) {
  AddResult("opinfo/a/forward/bool", v1::STATUS_PASS).add_covers("aten::x");
  cases_.back().mutable_info()->set_authored(true);
  const auto witness = [&] {
    const Contract contract = Contract::Parse(Build().value()).value();
    return contract.witnesses().at("aten::x");
  };
  EXPECT_THAT(witness(), testing::FieldsAre("opinfo/a/forward", 2, true));
  AddResult("opinfo/b/forward/bool", v1::STATUS_PASS).add_covers("aten::x");
  EXPECT_THAT(witness(), testing::FieldsAre("opinfo/b/forward", 2, false));
}

TEST_F(ContractTest, ANightlyHasOnlyWhatWasCollectedOnIt) {
  AddResult("opinfo/add/forward/bool", v1::STATUS_PASS);
  const std::string text = Build().value();
  const std::filesystem::path collected = folder_ / "collected";
  const std::filesystem::path kept = CollectedContractFile(collected, "2.12.1a0+git12");
  std::filesystem::create_directories(kept.parent_path());
  ASSERT_TRUE(WriteFile(folder_ / "2.12.1.json", text).ok());
  EXPECT_TRUE(FindContract(folder_, collected, "2.12.1+cu128").ok());
  EXPECT_FALSE(FindContract(folder_, collected, "2.12.1a0+git12").ok());
  ASSERT_TRUE(WriteFile(kept, text).ok());
  EXPECT_TRUE(FindContract(folder_, collected, "2.12.1a0+git12").value().is_local);
  EXPECT_FALSE(FindContract(folder_, collected, "2.12.1a0+git34").ok());
}

TEST_F(ContractTest, RefusesADamagedFile) {
  AddResult("opinfo/add/forward/bool", v1::STATUS_PASS);
  const std::string text = Build().value();
  for (size_t size = 0; size + 1 < text.size(); ++size) {
    EXPECT_FALSE(Contract::Parse(text.substr(0, size)).ok()) << size;
  }
  std::string short_row = text;
  short_row.erase(text.find('+'), 1);
  EXPECT_THAT(Contract::Parse(short_row).status().message(), HasSubstr("row of \"add\""));
  EXPECT_THAT(Contract::Parse(R"({"format_version": 2})").status().message(),
              HasSubstr("format_version is 2"));
}

}  // namespace
}  // namespace torchcts
