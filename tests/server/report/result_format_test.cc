#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <sstream>

#include "server/report/json_writer.h"
#include "server/report/report.h"
#include "server/report/spool.h"
#include "tests/server/report/sample_run.h"

namespace torchcts {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

// Few enough to repeat, and chosen to collide with the compact form's own marks.
std::string AnyText() {
  return *rc::gen::element<std::string>("", "$", "~", "~$", "~0", "0", "1", "a", "10", "results",
                                        "payload", "format", "NaN", "-Infinity", "\"\\", "\n\x01",
                                        "é€", "a text that is long enough for the string table",
                                        "another_long_text_that_may_serve_as_a_key");
}

json AnyObject(int depth);

json AnyValue(int depth) {
  switch (*rc::gen::resize(100, rc::gen::inRange(0, depth > 0 ? 7 : 5))) {
    case 0:
      return *rc::gen::element<json>(json(), json(true), json(false));
    case 1:
      return *rc::gen::arbitrary<int64_t>();
    case 2:
      return *rc::gen::arbitrary<double>();
    case 5:
      return json::array({AnyValue(depth - 1), AnyValue(depth - 1)});
    case 6:
      return AnyObject(depth - 1);
    default:
      return AnyText();
  }
}

json AnyObject(int depth) {
  json object = json::object();
  for (int n = *rc::gen::resize(100, rc::gen::inRange(0, 6)); n > 0; --n) {
    const std::string key = AnyText();
    object[key] = AnyValue(depth);
  }
  return object;
}

json AnyResult() {
  json result = {
      {"metadata", AnyObject(1)}, {"results", json::object()}, {"skips", json::object()}};
  for (int n = *rc::gen::inRange(0, 12); n > 0; --n) {
    const std::string id = AnyText();
    result[n % 2 == 0 ? "results" : "skips"][id] = AnyObject(2);
  }
  return result;
}

std::string Encode(const json& tree, JsonForm form) {
  std::ostringstream out;
  const auto source = [&](JsonSink& sink) {
    sink.Tree(tree);
    return absl::OkStatus();
  };
  EXPECT_TRUE(WriteJson(source, form, out).ok());
  return out.str();
}

class ResultFormat : public FolderTest {
 protected:
  std::string Refusal(std::string_view text) {
    return std::string(Load(Write("x.json", text)).status().message());
  }
  static std::string Reference(const std::string& target) {
    return json{{"artifact", target}, {"format", kReferenceFormat}, {"format_version", 1}}.dump();
  }
};

constexpr char kEmptyResult[] = R"({"metadata":{},"results":{}})";

TEST_F(ResultFormat, EveryFormReadsBackAsWritten) {
  EXPECT_TRUE(rc::check([&] {
    const json result = AnyResult();
    for (const JsonForm form : {JsonForm::kPlain, JsonForm::kCompact}) {
      const absl::StatusOr<json> loaded = Load(Write("x.json", Encode(result, form)));
      RC_ASSERT(loaded.ok());
      RC_ASSERT(loaded->dump() == result.dump());
    }
  }));
}

TEST_F(ResultFormat, ReadingSomeResultsGivesJustThose) {
  EXPECT_TRUE(rc::check([&] {
    const json result = AnyResult();
    const auto wanted = [](const std::string& id) { return id.size() % 2 == 0; };
    json expected, read;
    for (const auto& [id, record] : result["results"].items()) {
      if (wanted(id)) expected[id] = record;
    }
    const auto file = ReadResultFile(
        Write("x.json", Encode(result, *rc::gen::element(JsonForm::kPlain, JsonForm::kCompact))),
        {.result = [&](const std::string& id, const json& record) { read[id] = record; },
         .wanted = wanted});
    RC_ASSERT(file.ok());
    RC_ASSERT(file->metadata.dump() == result["metadata"].dump());
    RC_ASSERT(read.dump() == expected.dump());
  }));
}

TEST_F(ResultFormat, AFileCutAnywhereIsRefusedAsCutOff) {
  EXPECT_TRUE(rc::check([&] {
    const std::string text =
        Encode(AnyResult(), *rc::gen::element(JsonForm::kPlain, JsonForm::kCompact));
    const size_t kept = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, text.size() - 1));
    RC_ASSERT(Refusal(text.substr(0, kept)).find("x.json: it is cut off") != std::string::npos);
  }));
}

TEST_F(ResultFormat, FieldsOfAnyTypeStillGiveAReport) {
  EXPECT_TRUE(rc::check([&] {
    json result = {{"results", {{"a", {{"status", "FAIL"}}}}}};
    for (const char* key : {"device_name", "hardware_key", "elapsed_sec", "totals",
                            "semantic_level_selection", "backend_manifest_assertion"}) {
      result["metadata"][key] = AnyValue(1);
    }
    for (const char* key : {"op", "dtype", "semantic_level", "maxerr", "trials", "left_out",
                            "failures", "subprocess", "error_message", "capability"}) {
      result["results"]["a"][key] = result["skips"]["b"][key] = AnyValue(2);
    }
    const auto report = ReportFromFile(Write("x.json", result.dump()), /*with_audit=*/true);
    RC_ASSERT(report.ok());
    RC_ASSERT(report->text.find("### FAIL `a`") != std::string::npos);
    RC_ASSERT(report->path.parent_path().string() == folder_.string());
  }));
}

TEST_F(ResultFormat, TheSmallerFormIsChosen) {
  json result = json::parse(kEmptyResult);
  for (int n = 0; n < 20; ++n) {
    result["results"]["case/" + std::to_string(n)] = {{"a_key", "a value that repeats"}};
    const size_t least = std::min(Encode(result, JsonForm::kPlain).size(),
                                  Encode(result, JsonForm::kCompact).size());
    // The estimate counts a comma after each table's last entry.
    EXPECT_LE(Encode(result, JsonForm::kSmaller).size(), least + 2) << n;
  }
  EXPECT_THAT(Encode(result, JsonForm::kSmaller), HasSubstr(kCompactFormat));
}

TEST_F(ResultFormat, KeyCodesCountInBase62) {
  EXPECT_EQ(KeyCode(10), "a");
  EXPECT_EQ(KeyCode(61), "Z");
  EXPECT_EQ(KeyCode(62), "10");
}

TEST_F(ResultFormat, TablesMayFollowThePayloadAndNumbersMayBePythons) {
  const absl::StatusOr<json> loaded = Load(Write("x.json", R"({
      "format": "torchcts_compact_results", "format_version": 1, "key_table": ["results"],
      "payload": {"0": {"id": {"status": {"$": 0}, "~0": [NaN, -Infinity, -1, "NaN \" Inf"]}},
                  "metadata": {}},
      "string_table": ["PASS"]})"));
  ASSERT_TRUE(loaded.ok()) << loaded.status();
  EXPECT_EQ((*loaded)["results"].dump(),
            R"({"id":{"0":["NaN","-Infinity",-1,"NaN \" Inf"],"status":"PASS"}})");
}

TEST_F(ResultFormat, ReferencesAreFollowedForEightHops) {
  Write("0.json", kEmptyResult);
  for (int n = 1; n <= 9; ++n) {
    Write(std::to_string(n) + ".json", Reference(std::to_string(n - 1) + ".json"));
  }
  EXPECT_TRUE(Load(folder_ / "8.json").ok());
  EXPECT_THAT(Load(folder_ / "9.json").status().message(), HasSubstr("more than 8 references"));
}

TEST_F(ResultFormat, WhatIsNotAResultIsRefusedWithItsFault) {
  const std::string compact = R"({"format":"torchcts_compact_results","format_version":1,)";
  const std::pair<std::string, std::string> kFaults[] = {
      {"[]", "not a result file"},
      {"3", "not a result file"},
      {R"({"metadata":{}})", "not a result file"},
      {R"({"metadata":{},"results":{"a":1}})", "is not an object"},
      {R"({"metadata":{},"results":{}} and more)", "not valid JSON near byte"},
      {R"({"metadata":{"result_format_version":2},"results":{}})", "use a newer torchcts"},
      {R"({"format":"torchcts_compact_results","format_version":2})", "version 2"},
      {std::string(100000, '['), "deeper than 64"},
      {compact + R"("key_table":[1],"string_table":[],"payload":{}})", "key_table is not a list"},
      {compact + R"("key_table":[],"string_table":[],"payload":{"a":{"$":0}}})", "lacks"},
      {Reference("../x.json"), "without \"..\""},
      {Reference(folder_ / "x.json"), "must be a relative path"},
      {Reference("x.json"), "more than 8 references"},
      {Reference("gone.json"), "gone.json (named by "},
  };
  for (const auto& [text, fault] : kFaults) {
    EXPECT_THAT(Refusal(text), AllOf(HasSubstr("x.json"), HasSubstr(fault)));
  }
}

TEST(Spool, KeepsOrderWhereverItSpills) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& entries, uint8_t memory_bytes) {
    Spool spool(memory_bytes);
    for (const std::string& entry : entries) spool.Append(entry);
    std::vector<std::string> read;
    RC_ASSERT(spool.ForEach([&](std::string_view entry) { read.emplace_back(entry); }).ok());
    RC_ASSERT(read == entries);
  }));
}

}  // namespace
}  // namespace torchcts
