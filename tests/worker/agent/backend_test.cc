#include "worker/agent/backend.h"

#include <gtest/gtest.h>

#include "proto/rpc/credentials.h"

#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "tests/proto/support.h"
#include "worker/agent/backend_files.h"
#include "worker/agent/case_tally.h"
#include "worker/agent/catalog_cache.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

TEST(Backend, PythonHostsAnImportOrAnotherInterpreter) {
  EXPECT_FALSE(NeedsPythonHost({.library = "libsim.so"}));
  EXPECT_FALSE(NeedsPythonHost({.python = *BuiltInPython()}));
  EXPECT_TRUE(NeedsPythonHost({.import = "sim"}));
  const TempFolder venv;
  fs::create_symlink(*BuiltInPython(), venv / "python");
  EXPECT_TRUE(NeedsPythonHost({.python = venv / "python"}));
}

TEST(Backend, AnExecutorGetsOneThreadUnlessTheUserChoseAndNoToken) {
  setenv("OMP_NUM_THREADS", "7", 1);
  unsetenv("MKL_NUM_THREADS");
  setenv("TORCHCTS_TOKEN", "secret", 1);
  HideToken();
  ProcessOptions options = ExecutorCommand({.device = "cpu"});
  options.command = {"sh", "-c", "echo $OMP_NUM_THREADS $MKL_NUM_THREADS $TORCHCTS_TOKEN"};
  EXPECT_EQ(Must(RunAndCapture(options)).out, "7 1\n");
  unsetenv("OMP_NUM_THREADS");
}

TEST(Backend, TheReferenceKeepsToCommonKernelsUnlessTheUserChose) {
  const auto limit = [](ProcessOptions options) {
    options.command = {"sh", "-c", "echo $ONEDNN_MAX_CPU_ISA"};
    return Must(RunAndCapture(options)).out;
  };
  setenv("ONEDNN_MAX_CPU_ISA", "ALL", 1);
  EXPECT_EQ(limit(ExecutorCommand({.device = "cpu"})), "ALL\n");
  unsetenv("ONEDNN_MAX_CPU_ISA");
  EXPECT_EQ(limit(ExecutorCommand({.device = "cpu"})), "AVX512_CORE_BF16\n");
  EXPECT_EQ(limit(RecorderCommand({}, "corpus", "bool", false)), "AVX512_CORE_BF16\n");
}

TEST(BackendFiles, PyTorchsOwnDeviceKernelsArePartOfTheBuild) {
  const TempFolder site;
  fs::create_directories(site / "torch/lib");
  ASSERT_TRUE(WriteFile(site / "torch/__init__.py", "").ok());
  ASSERT_TRUE(WriteFile(site / "torch/lib/libtorch_cuda.so", "one build").ok());
  const fs::path before = fs::current_path();
  fs::current_path(site / ".");
  BackendFiles files({.device = "cuda"});
  const std::string first = files.Digest();
  EXPECT_TRUE(WriteFile(site / "torch/lib/libtorch_cuda.so", "another").ok());
  EXPECT_NE(files.Digest(), first);
  fs::current_path(before);
}

TEST(HardwareKey, IsAsInTorchCts) {
  constexpr uint64_t kMemory = uint64_t{128} << 30;
  v1::DeviceInfo device;
  device.set_device_name("sim");
  EXPECT_EQ(HardwareKey(device, "../rig-7.lab", kMemory), "sim_rig7lab_128gb");
  device.set_device_name("mps");
  device.set_hardware_name("Apple M3 Max");
  EXPECT_EQ(HardwareKey(device, "host", kMemory), "Apple_M3_Max_128gb");
  device.set_device_name("cuda");
  device.set_hardware_name("NVIDIA A100-SXM4");
  device.set_device_memory_gb(39.6);
  EXPECT_EQ(HardwareKey(device, "host", kMemory), "NVIDIA_A100SXM4_39gb");
}

TEST(CatalogCache, ServesOnlyAWholeCatalogOfTheSameKey) {
  v1::ExecutorReply::Catalog catalog;
  for (int i = 0; i < 3000; ++i) catalog.add_cases()->set_id(std::string(1000, 'x'));
  const v1::PackedCatalog packed = PackCatalog(catalog);
  int cases = 0;
  for (const std::string& bytes : packed.parts()) {
    v1::CatalogPart part;
    ASSERT_TRUE(part.ParseFromString(bytes));
    cases += part.cases_size();
  }
  EXPECT_EQ(cases, 3000);
  EXPECT_EQ(packed.parts_size(), 3);
  EXPECT_NE(PackCatalog({}).digest(), packed.digest());

  const TempFolder folder;
  const CatalogCache cache(folder / "catalogs");
  const CatalogCache::Key key = {"build", "int8", "corpus"};
  Must(cache.Save(key, packed));
  EXPECT_EQ(cache.Load(key).value().digest(), packed.digest());
  EXPECT_FALSE(cache.Load({"rebuilt", "int8", "corpus"}));

  v1::PackedCatalog shorter = packed;
  shorter.mutable_parts()->RemoveLast();
  const fs::path file = fs::directory_iterator(folder / "catalogs")->path();
  for (const size_t bytes : {shorter.ByteSizeLong(), size_t{1000}, size_t{0}}) {
    fs::resize_file(file, bytes);
    EXPECT_FALSE(cache.Load(key)) << bytes;
  }
}

TEST(BoundResult, KeepsAnyResultFarBelowTheMessageLimit) {
  v1::CaseResult result;
  for (int i = 0; i < 100; ++i) result.add_failures()->set_message(std::string(100'000, 'x'));
  BoundResult(result);
  EXPECT_LT(result.ByteSizeLong(), 1 << 20);
}

}  // namespace
}  // namespace torchcts
