#include "cli/manifest_file/manifest_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "proto/shared/files.h"
#include "server/manifest/manifest.h"

namespace torchcts {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class ManifestFileTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "manifest XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  void Write(std::string_view name, std::string_view text) {
    ASSERT_TRUE(WriteFile(folder_ / name, text).ok());
  }

  absl::StatusOr<ManifestFile> Find() { return LoadManifestFile({.folder = folder_}); }

  // The file's manifest, or as a string, why there is none.
  json Load(std::string_view name, std::string_view text) {
    Write(name, text);
    const absl::StatusOr<ManifestFile> file = LoadManifestFile({.path = folder_ / name});
    return file.ok() ? json::parse(file->json) : json(file.status().message());
  }

  std::string ErrorOf(std::string_view name, std::string_view text) {
    return Load(name, text).dump();
  }

  // Takes the place of PyTorch, which would cost seconds to import.
  void WriteRealTorch() {
    Write("torch.py", R"(
class dtype:
    itemsize = 4
    def __repr__(self): return "torch.float32"
float32 = dtype()
def finfo(of): return 32 if of is float32 else None
)");
  }

  std::filesystem::path folder_;
};

TEST_F(ManifestFileTest, LooksInEachPlaceInTurn) {
  EXPECT_TRUE(Find()->is_default);
  Write("pyproject.toml", "[tool.ruff]\n");
  EXPECT_TRUE(Find()->is_default);
  EXPECT_EQ(ParseManifest(Find()->json)->semantic_level, 2);
  for (const char* table : {"torchcts", "torch-cts", "backend-validator"}) {
    Write("pyproject.toml", absl::StrCat("[tool.", table, "]\nn = 1\n"));
    EXPECT_EQ(Find()->json, R"({"n":1})");
  }
  Write("manifest.json", R"({"n": 2})");
  EXPECT_EQ(Find()->json, R"({"n": 2})");
  Write("manifest.py", "manifest = {'n': 3}");
  EXPECT_EQ(Find()->json, R"({"n": 3})");
  EXPECT_FALSE(Find()->is_default);
}

TEST_F(ManifestFileTest, ABrokenManifestIsNeverPassedOver) {
  Write("pyproject.toml", "[tool.torchcts]\nn = \n");
  EXPECT_THAT(Find().status().message(), HasSubstr("pyproject.toml:2: not valid TOML"));
  std::filesystem::create_symlink("gone.py", folder_ / "manifest.py");
  EXPECT_THAT(Find().status().message(), HasSubstr("manifest.py: No such file"));
}

TEST_F(ManifestFileTest, RunsRealPython) {
  setenv("MANIFEST_TEST_DEVICE", "ocl", 1);
  WriteRealTorch();
  Write("sibling.py", "LEVEL = 4");
  EXPECT_EQ(Load("manifest.py", R"(
import copy, os, pathlib, sys
import sibling, torch
from torchcts.core.tolerances import Tol, TieredTol
print("chatter"); os.write(1, b"more chatter")
manifest = copy.deepcopy({
    "device": os.environ["MANIFEST_TEST_DEVICE"], "level": sibling.LEVEL, "text": "é$\n",
    "file": pathlib.Path(pathlib.Path(__file__).name), "stand_in": "finfo" not in vars(torch),
    "dtypes": {d: d is torch.float16 for d in (torch.half, torch.long)}, "ops": {"b", "a"},
    "tols": {("fft", torch.float): Tol(1, atol=2), "x": TieredTol(Tol(3, 4), (5, 6))},
}))"),
            json::parse(R"({
    "device": "ocl", "level": 4, "text": "é$\n", "file": "manifest.py", "stand_in": true,
    "dtypes": {"torch.float16": true, "torch.int64": false}, "ops": ["a", "b"],
    "tols": {"fft:torch.float32": {"rtol": 1, "atol": 2},
             "x": {"golden": {"rtol": 3, "atol": 4}, "usable": [5, 6]}}})"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "__pycache__"));
}

TEST_F(ManifestFileTest, StartsAgainWithTheRealTorchForAnythingMore) {
  WriteRealTorch();
  EXPECT_EQ(Load("manifest.py", R"(
import torch
early = torch.float32
try:
    manifest = {early: torch.finfo(early)}
except BaseException:
    manifest = {})"),
            json::parse(R"({"torch.float32": 32})"));
  EXPECT_EQ(Load("manifest.py", "from torch import float32\nmanifest = {'n': float32.itemsize}"),
            json::parse(R"({"n": 4})"));
}

TEST_F(ManifestFileTest, APythonErrorNamesItsLine) {
  WriteRealTorch();
  const std::pair<const char*, const char*> cases[] = {
      {"x = 1\nmanifest = {'a': }", "manifest.py:2: SyntaxError"},
      {"\n\nmanifest = {'a': true}", "manifest.py:3: NameError"},
      {"import sys\nsys.exit(0)", "manifest.py:2: it called sys.exit(0)"},
      {"import torch\ntorch.flaot32", "did you mean torch.float32?"},
      {"import no_such_backend", "TORCHCTS_PYTHON"},
      {"MANIFEST = {}", "does not define `manifest`"},
      {"import os\nos.kill(os.getpid(), 9)", "was killed by SIGKILL"},
      {"manifest = {'a': [0] * 10**6}", "more than 200000 values"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(ErrorOf("manifest.py", text), HasSubstr(message)) << text;
  }
}

TEST_F(ManifestFileTest, WhatJsonCannotHoldIsReportedByKeyWithTheRest) {
  Write("manifest.py", R"(
import torch
loop = []; loop.append(loop)
manifest = {"manifest_version": 1, "capabilities": {3: True}, "device_name": len, "skip_ops": loop,
            "hardware": {"system_memory_gb": float("nan")},
            "supported_dtypes": {torch.bool: True, "torch.bool": False}})");
  EXPECT_THAT(CheckManifest(Find()->json).errors,
              ElementsAre(HasSubstr(R"(supported_dtypes["torch.bool"]: the key is given twice)"),
                          HasSubstr("capabilities.3: unknown capability"),
                          HasSubstr("device_name: found a Python builtin_function"),
                          HasSubstr("hardware.system_memory_gb: found nan"),
                          HasSubstr("skip_ops[0]: found a value that holds itself")));
}

TEST_F(ManifestFileTest, AMissingInterpreterIsNamed) {
  Write("manifest.py", "manifest = {}");
  EXPECT_THAT(LoadManifestFile({.python = "no-such-python", .folder = folder_}).status().message(),
              AllOf(HasSubstr("no-such-python"), HasSubstr("--python")));
}

TEST_F(ManifestFileTest, ConvertsToml) {
  EXPECT_EQ(Load("pyproject.toml", R"(
[tool.torchcts]
limit = inf
supported_dtypes = {torch.float32 = true, "torch.half" = 'a\.b', bool = false}
tolerance_overrides."fft:half" = [1e-3, 0]
)"),
            json::parse(R"({"limit": {"$opaque": "inf"},
    "supported_dtypes": {"torch.float32": true, "torch.half": "a\\.b", "bool": false},
    "tolerance_overrides": {"fft:half": [1e-3, 0]}})"));
  EXPECT_THAT(ErrorOf("pyproject.toml", "x = 1"), HasSubstr("no [tool.torchcts] table"));
  EXPECT_THAT(ErrorOf("pyproject.toml", "x = " + std::string(100'000, '[')),
              HasSubstr("not valid TOML"));
  const auto dotted = [](int dots) {
    return absl::StrCat("[tool.torchcts]\n",
                        absl::StrJoin(std::vector<std::string>(dots, "a"), "."), " = 1");
  };
  EXPECT_THAT(ErrorOf("pyproject.toml", dotted(400'000)), HasSubstr("more than 20000 dots"));
  Write("pyproject.toml", dotted(19'999));
  EXPECT_THAT(CheckManifest(Find()->json).errors, ElementsAre(HasSubstr("nested more than")));
}

TEST_F(ManifestFileTest, ReadsFilesAsWindowsSavesThem) {
  const std::pair<const char*, const char*> files[] = {
      {"manifest.py", "manifest = {\n'n': 1\n}\n"},
      {"MANIFEST.JSON", "{\n\"n\": 1\n}\n"},
      {"pyproject.toml", "[tool.torchcts]\nn = 1\n"},
  };
  for (const auto& [name, text] : files) {
    EXPECT_EQ(Load(name, "\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", "\r\n"}})),
              json::parse(R"({"n": 1})"));
    EXPECT_THAT(ErrorOf(name, std::string_view("\xFF\xFE{\0}\0", 6)), HasSubstr("as UTF-8"));
  }
  EXPECT_THAT(ErrorOf("manifest.json", "{\"\xE9\": 1}"), HasSubstr("as UTF-8"));
}

TEST_F(ManifestFileTest, WarnsOfAMissingTestFolder) {
  std::filesystem::create_directory(folder_ / "here");
  Write("manifest.json", R"({"custom_test_dirs": ["here", "gone"]})");
  EXPECT_THAT(Find()->warnings, ElementsAre(HasSubstr("\"gone\"")));
}

TEST(Templates, AreCleanAndClaimWhatTheirNamesSay) {
  const struct {
    const char* name;
    int level;
    int samples;
    size_t dtypes;
    int capabilities;
  } templates[] = {{"smoke", 1, 1, 1, 2},
                   {"minimal", 2, 0, 3, 2},
                   {"inference", 4, 0, 13, 8},
                   {"training", 4, 0, 13, 16},
                   {"complete", 8, 0, 16, 29}};
  for (const auto& expected : templates) {
    SCOPED_TRACE(expected.name);
    const ManifestCheck check =
        CheckManifest(LoadManifestFile({.path = TemplatePath(expected.name)}).value().json);
    EXPECT_THAT(check.errors, IsEmpty());
    EXPECT_THAT(check.warnings, IsEmpty());
    EXPECT_EQ(check.manifest.semantic_level, expected.level);
    EXPECT_EQ(check.manifest.max_samples, expected.samples);
    EXPECT_EQ(check.manifest.max_samples_ieee754, expected.samples);
    EXPECT_THAT(check.manifest.supported_dtypes, SizeIs(expected.dtypes));
    EXPECT_EQ(std::ranges::count_if(check.manifest.capabilities,
                                    [](const auto& entry) { return entry.second.claimed; }),
              expected.capabilities);
  }
}

}  // namespace
}  // namespace torchcts
