#include "worker/executor/shapes/corpus.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <fstream>

#include "proto/shared/paths.h"
#include "proto/shared/random_id.h"
#include "worker/executor/shapes/substitute.h"

namespace torchcts::shapes {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::ThrowsMessage;

const Json kValues = Json::parse(
    R"({"n": 7, "size": [9, 12], "none": [], "half": "$size/2", "loop": "$loop", "word": "x"})");

TEST(Substitute, CalculatesOnNumbersAndLists) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("$1+n*2-n%4")", "12"},
      {R"("$(size+2-3)/2+1")", "[5, 6]"},
      {R"(["$n", "$none", "$half", [1]])", "[7, 4, 6, [1]]"},
      {R"j({"a": "$prod(size)-len(size)", "b": "n", "c": "$word"})j",
       R"({"a": 106, "b": "n", "c": "x"})"},
      {R"j("$broadcast(none,size)")j", "[9, 12]"}};
  for (const auto& [pattern, value] : cases)
    EXPECT_EQ(Substitute(Json::parse(pattern), kValues), Json::parse(value)) << pattern;
}

TEST(Substitute, SaysWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"$m", "\"m\" is missing"},     {"$n/0", "divides by 0"},
      {"$loop", "defined by itself"}, {"$size+none", "differ in length"},
      {"$(n", "lacks a ')'"},         {"$n n", "cannot be read"},
      {"$word+1", "whole numbers"},   {"$9999999999*9999999999", "up to 2^31"},
      {"$sum(size)", "allowed: len"}, {"$broadcast(size,half)", "do not broadcast"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { Substitute(each.first, kValues); },
                ThrowsMessage<std::runtime_error>(HasSubstr(each.second)));
  }
}

TEST(Substitute, AnyTextGivesAValueOrAMessage) {
  const Words pieces = WordsOf(
      "n size none half loop word 0 3 2147483648 + - * / % ( ) , len( "
      "prod( broadcast( $");
  EXPECT_TRUE(rc::check([&] {
    std::string text = "$";
    for (const std::string& piece : *rc::gen::container<Words>(rc::gen::elementOf(pieces)))
      text += piece;
    try {
      RC_ASSERT(!Substitute(text, kValues).dump().starts_with("\"$"));
    } catch (const std::runtime_error& error) {
      RC_ASSERT(*error.what() != '\0');
    }
  }));
}

TEST(Substitute, AgreesWithIntegerArithmetic) {
  EXPECT_TRUE(rc::check([] {
    const int a = *rc::gen::inRange(0, 1000);
    const int b = *rc::gen::inRange(0, 1000);
    const int c = *rc::gen::inRange(1, 1000);
    const Json value = Substitute("$a-b*a/c+(a-b)%c", {{"a", a}, {"b", b}, {"c", c}});
    RC_ASSERT(value.get<int>() == a - b * a / c + (a - b) % c);
  }));
}

// The real runners, and one family with one group.
class CorpusTest : public testing::Test {
 protected:
  CorpusTest() {
    const fs::path real = ShareDir() / kFolder;
    fs::create_directory(folder_);
    fs::copy(real / "runners.jsonc", folder_);
    Json index = Json::parse(std::ifstream(real / "corpus.jsonc"), nullptr, true, true);
    index["families"] = Json::array({index["families"][0]});
    std::ofstream(folder_ / "corpus.jsonc") << index;
  }
  ~CorpusTest() override {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  static std::string FileWith(const std::string& row) {
    return Text(R"({"note": "", "defaults": {"tier": "smoke", "dtypes": "float16 float32",
                    "role": "projection"}, "groups": [{"runner": "linear", "columns": "lead k n",
                    "rows": [["good", [2, 3], 8, 512, "a tail"], )",
                row, "]}]}");
  }

  Corpus Read(const std::string& text) const {
    std::ofstream(folder_ / "matmul.jsonc") << text;
    return ReadCorpus(folder_);
  }

  const fs::path folder_ = fs::temp_directory_path() / ("path-shapes-" + RandomId());
};

TEST_F(CorpusTest, ARowBecomesACallWithItsMemory) {
  const Corpus corpus =
      Read(FileWith(R"(["bare", [], 4, 5, "none", {"bias": null, "layout": "weight=stepped"}])"));
  ASSERT_THAT(corpus.problems, IsEmpty());
  ASSERT_THAT(corpus.rows, SizeIs(2));
  const Row& row = corpus.rows[0];
  EXPECT_EQ(row.id, "matmul_linear_good");
  EXPECT_EQ(row.calls[0].args["input"]["sizes"], Json::array({2, 3, 8}));
  EXPECT_EQ(row.memory.largest, 4 * 512 * 8);
  EXPECT_EQ(MemoryOf(row.calls[0], 2).tensors, 2 * (48 + 512 * 8 + 512 + 6 * 512));
  const Row& bare = corpus.rows[1];
  EXPECT_TRUE(bare.calls[0].args["bias"].is_null());
  EXPECT_EQ(bare.memory.largest, 4 * 2 * 20);
  EXPECT_THAT(bare.Labels(), testing::Contains("category=layout_path_shape"));
}

TEST_F(CorpusTest, AMalformedRowIsNamedAndLeftOut) {
  const std::pair<const char*, const char*> cases[] = {
      {R"([], 4, "x")", "a row is a list of a name"},
      {R"([], -4, 5, "x")", "whole numbers from 0"},
      {R"([], 4.5, 5, "x")", "whole numbers from 0"},
      {R"([], 4, 5, "")", "intent is empty"},
      {R"([], 4, 5, "a tail")", "repeats the intent of matmul_linear_good"},
      {R"([2, 3], 8, 512, "x")", "repeats the calls of matmul_linear_good"},
      {R"([], 4, 5, "x", {"name": "good"})", "repeats the id"},
      {R"([], 4, 5, "x", {"name": "No/pe"})", "a to z"},
      {R"([], 1024, 1024, "x")", "4 MB, and the smoke tier allows 1"},
      {R"([], 4, 5, "x", {"baes": null})", "unknown key \"baes\"; allowed: lead, k, n, bias"},
      {R"([], 4, 5, "x", {"runner": "mm"})", "\"m\" is missing"},
      {R"([], 4, 5, "x", {"runner": "sdpa"})", "unknown runner"},
      {R"([], 4, 5, "x", {"tier": 3})", "must be a string"},
      {R"([], 4, 5, "x", {"role": "none"})", "unknown role"},
      {R"([], 4, 5, "x", {"dtypes": "float32 int8"})", "int8 is not float"},
      {R"([], 4, 5, "x", {"layout": "self=offset"})", "allowed: bias, input, weight"},
      {R"([], 4, 5, "x", {"layout": "input=twisted"})", "unknown layout"}};
  for (const auto& [cells, words] : cases) {
    const Corpus corpus = Read(FileWith(Text("[\"bad\", ", cells, ']')));
    EXPECT_THAT(
        corpus.problems,
        ElementsAre(AllOf(HasSubstr("matmul.jsonc: group 1, row \"bad\": "), HasSubstr(words))));
    EXPECT_THAT(corpus.rows, SizeIs(1));
  }
}

TEST_F(CorpusTest, AFileThatIsNoJsonIsNamed) {
  EXPECT_THAT(Read("{\n[").problems,
              ElementsAre(AllOf(HasSubstr("matmul.jsonc"), HasSubstr("line 2"))));
  EXPECT_THAT(Read(std::string(100'000, '[')).problems, ElementsAre(HasSubstr("nested")));
  EXPECT_THAT(ReadCorpus(folder_ / "none").problems, testing::Each(HasSubstr("cannot be read")));
}

TEST_F(CorpusTest, AnyValueAnywhereGivesRowsOrAProblemThatNamesTheFile) {
  const Json flat = Json::parse(FileWith(R"(["more", [], 4, 5, "x", {"bias": [5]}])")).flatten();
  Words places;
  for (const auto& entry : flat.items()) places.push_back(entry.key());
  const Words values =
      WordsOf(R"(null true -1 0 1e300 18446744073709551615 "" "$k" "$(" [] [[1]] {})");
  EXPECT_TRUE(rc::check([&] {
    Json file = flat.unflatten();
    file["groups"][0]["rows"][1][1] = Json::array();  // Flattening turns [] into null.
    Json::json_pointer place(*rc::gen::elementOf(places));
    for (int up = *rc::gen::inRange(0, 3); up > 0 && !place.empty(); --up) place.pop_back();
    file[place] = Json::parse(*rc::gen::elementOf(values));
    const Corpus corpus = Read(file.dump());
    RC_ASSERT(corpus.rows.size() <= size_t{2});
    for (const std::string& problem : corpus.problems)
      RC_ASSERT(problem.find("matmul.jsonc: ") != std::string::npos);
    for (const Row& row : corpus.rows) RC_ASSERT(Megabytes(row.memory.largest) <= 1);
  }));
}

}  // namespace
}  // namespace torchcts::shapes
