#include "worker/executor/recording/format.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "proto/shared/zlib_stream.h"
#include "worker/executor/recording/names.h"

namespace torchcts::recording {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kHeader = R"({"format":"torchcts_recording","format_version":1,)"
                            R"("pytorch_version":"2.12.1","dtype":"float32","exit_code":0})"
                            "\n";
const std::string kEnd = "\n{\"end\":true}\n";
const json kEntry = json::parse(R"({
  "op": "aten::index_select", "count": 3, "backward": true, "gradients": ["self"],
  "args": {"self": {"tensor": 0}, "dim": 0, "index": {"tensor": 1}},
  "tensors": [
    {"dtype": "float32", "sizes": [4, 5], "strides": [10, 1], "offset": 7,
     "stats": {"low": -1, "high": 1, "mean": 0, "deviation": 1, "shares": [[{"float": "nan"}, 0.5]]}},
    {"dtype": "int64", "sizes": [6], "runs": [[0, 4], [3, 2]]}]})");

Recording ParseWith(const char* pointer, const char* value) {
  json entry = kEntry;
  entry[json::json_pointer(pointer)] = json::parse(value);
  return Parse(kHeader + entry.dump() + kEnd);
}

TEST(Recording, IsReadWithWhatItsTensorsReachOver) {
  const Recording read = Parse(kHeader + "\r\n" + kEntry.dump() + kEnd);
  ASSERT_THAT(read.problems, IsEmpty());
  const Entry& entry = read.entries.at(0);
  EXPECT_EQ(entry.line, 3);
  EXPECT_EQ(entry.count, 3);
  EXPECT_THAT(entry.gradients, ElementsAre("self"));
  EXPECT_EQ(entry.largest_tensor, 42);
  EXPECT_EQ(entry.elements, 48);
}

TEST(Recording, NamesEachBadEntryAndItsFault) {
  const char* const rows[][3] = {{"/op", R"("aten::from_file.out")", "effects outside its tensors"},
                                 {"/op", R"("aten::_print")", "effects outside its tensors"},
                                 {"/op", R"("c10d::send")", "only ATen's"},
                                 {"/op", R"("aten::a/b")", "no operator's name"},
                                 {"/count", "-1", "count must be"},
                                 {"/extra", "1", "unknown key extra"},
                                 {"/gradients", R"(["other"])", "names no argument"},
                                 {"/args/self/tensor", "2", "one of the entry's tensors"},
                                 {"/args/dim", "[[0]]", "neither a plain value"},
                                 {"/tensors/0/sizes", "[4000000, 5000000]", "pass the limit"},
                                 {"/tensors/0/offset", "17179869184", "pass the limit"},
                                 {"/tensors/0/strides", "[1]", "a stride for each size"},
                                 {"/tensors/0/strides/0", "-10", "strides must be"},
                                 {"/tensors/0/stats/low", "2", "low above high"},
                                 {"/tensors/0/stats/shares/0/1", "1.5", "from 0 to 1"},
                                 {"/tensors/1/runs/0/1", "5", "as many values"},
                                 {"/tensors/1/runs/0/0", R"("x")", "not a number"}};
  for (const auto& [pointer, value, words] : rows) {
    EXPECT_THAT(ParseWith(pointer, value).problems,
                ElementsAre(testing::AllOf(testing::StartsWith("line 2"), HasSubstr(words))))
        << pointer;
  }
}

TEST(Recording, SaysWhatIsWrongWithTheWhole) {
  std::string later = kHeader;
  later.replace(later.find(":1,"), 3, ":2,");
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
  const std::pair<std::string, const char*> rows[] = {
      {"", "empty"},
      {"import torch\n", "not a recording"},
      {later + kEntry.dump() + kEnd, "use a newer torchcts"},
      {kHeader + kEnd, "no entry"},
      {kHeader + kEntry.dump() + kEnd + kEntry.dump(), "follows the recording's end"},
      {kHeader + R"({"op":"aten::abs","count":1,"tensors":[],"args":{"self":)" + deep + "}}" + kEnd,
       "neither a plain value"}};
  for (const auto& [text, words] : rows)
    EXPECT_THAT(Parse(text).problems, ElementsAre(HasSubstr(words)));
}

TEST(Recording, NoCutGoesUnnoticed) {
  const std::string text = kHeader + kEntry.dump() + kEnd;
  for (size_t size = 0; size + 1 < text.size(); ++size)
    EXPECT_FALSE(Parse(text.substr(0, size)).problems.empty()) << size;
}

TEST(Recording, AnyValueInAnyPlaceIsReadOrRefused) {
  EXPECT_TRUE(rc::check([] {
    const json flat = kEntry.flatten();
    json::json_pointer place(std::next(flat.begin(), *rc::gen::inRange<int>(0, flat.size())).key());
    for (int up = *rc::gen::inRange(0, 3); up > 0 && !place.empty(); --up) place.pop_back();
    const Recording read =
        ParseWith(place.to_string().c_str(),
                  *rc::gen::element<const char*>("null", "true", "-1", "0", "1e300", "\"\"", "[]",
                                                 "{}", "[null]", "[[]]", "18446744073709551615"));
    RC_ASSERT(read.problems.size() + read.entries.size() == 1U);
    for (const Entry& entry : read.entries) RC_ASSERT(entry.elements <= 0x1p34);
  }));
}

TEST(Recording, HasANameThatIsSafeInAnId) {
  EXPECT_EQ(NameOf("../out/my model.v2#1.recording"), "my_model_v2_1");
  EXPECT_EQ(NameOf("gpt-2"), "gpt-2");
  EXPECT_EQ(NameOf(".recording"), "_");
}

TEST(Recording, IsInflatedOnlyWithinItsLimit) {
  const std::string packed = Deflate(std::string(1000, 'x'));
  EXPECT_EQ(*Inflate(packed, 1000), std::string(1000, 'x'));
  EXPECT_THAT(Inflate(packed, 999).status().message(), HasSubstr("more than 999"));
  EXPECT_FALSE(Inflate(packed.substr(0, packed.size() - 1), 2000).ok());
}

}  // namespace
}  // namespace torchcts::recording
