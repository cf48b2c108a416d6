// Runs and folders for the tests of this folder.
#pragma once

#include <absl/strings/str_split.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "proto/shared/files.h"
#include "server/report/result_reader.h"
#include "server/report/run_record.h"
#include "tests/proto/support.h"

namespace torchcts {

class FolderTest : public testing::Test {
 protected:
  std::filesystem::path Write(const std::string& name, std::string_view text) {
    std::filesystem::create_directories((folder_ / name).parent_path());
    std::ofstream(folder_ / name, std::ios::binary) << text;
    return folder_ / name;
  }
  std::string Read(const std::string& name) { return ReadFile(folder_ / name).value_or("missing"); }

  TempFolder temp_;
  const std::filesystem::path folder_ = temp_.path();
};

// A whole result file as one tree.
inline absl::StatusOr<nlohmann::json> Load(const std::filesystem::path& path) {
  nlohmann::json tree = {{"results", nlohmann::json::object()},
                         {"skips", nlohmann::json::object()}};
  const auto into = [&](const char* section) {
    return [&tree, section](const std::string& id, const nlohmann::json& record) {
      tree[section][id] = record;
    };
  };
  const auto file = ReadResultFile(path, {.result = into("results"), .skip = into("skips")});
  if (!file.ok()) return file.status();
  tree["metadata"] = file->metadata;
  return tree;
}

// 2026-01-02T03:04:05Z
inline constexpr absl::Time kStart = absl::FromUnixSeconds(1767323045);

inline RunFacts Facts() {
  RunFacts facts = {.started = kStart};
  facts.device.set_device_name("sim");
  facts.device.set_hardware_key("K");
  facts.device.set_pytorch_version("2.12.1");
  facts.plan_summary.mutable_selection()->set_min_level(1);
  facts.plan_summary.mutable_selection()->set_max_level(2);
  facts.end.set_outcome(v1::RunEnd::OUTCOME_COMPLETED);
  return facts;
}

inline std::string Id(const std::string& op) { return "opinfo/" + op + "/forward/float32"; }

inline v1::PlannedCase Planned(
    const std::string& op,
    v1::PlannedCase::Disposition disposition = v1::PlannedCase::DISPOSITION_RUN,
    const std::string& reason = "") {
  v1::PlannedCase planned;
  v1::CaseInfo& info = *planned.mutable_info();
  info.set_id(Id(op));
  info.set_suite("opinfo");
  info.set_op(op);
  info.set_check("forward");
  info.set_dtype("float32");
  info.set_level(2);
  planned.set_disposition(disposition);
  planned.set_reason(reason);
  return planned;
}

inline v1::CaseResult Passed(const std::string& op, double max_error = 0) {
  v1::CaseResult result;
  result.set_id(Id(op));
  result.set_status(v1::STATUS_PASS);
  result.set_trials(3);
  result.set_max_error(max_error);
  return result;
}

inline v1::CaseResult Failed(const std::string& op, const std::string& message = "differs") {
  v1::CaseResult result = Passed(op, 1);
  result.set_status(v1::STATUS_FAIL);
  result.set_failed_trials(1);
  v1::Failure& failure = *result.add_failures();
  failure.set_trial("2");
  failure.set_call("aten::" + op + "(self=float32[2])");
  failure.set_symptom("wrong_value");
  failure.set_error_type("AssertionError");
  failure.set_message(message);
  failure.mutable_worst()->set_index("[1]");
  failure.mutable_worst()->set_expected("0.5");
  failure.mutable_worst()->set_actual("1.5");
  failure.mutable_worst()->set_rtol(5e-5);
  return result;
}

inline void Add(RunRecord& run, const v1::CaseResult& result) {
  const std::vector<std::string> parts = absl::StrSplit(result.id(), '/');
  run.AddPlanned(Planned(parts[1]));
  ASSERT_TRUE(run.AddResult(result, kStart).ok());
}

}  // namespace torchcts
