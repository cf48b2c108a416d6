#include "worker/executor/judge/judge.h"

#include <torch/library.h>

#include "tests/worker/executor/support.h"
#include "worker/executor/calls/layouts.h"
#include "worker/executor/cases/result.h"

namespace torchcts {
namespace {

CaseResult ResultOfGappedSignOnCpu() {
  Trial trial = TrialOf("sign_", R"({"self": {"sizes": [4]}})");
  Step(trial.call.operands.at(0));
  const Device cpu("cpu");
  const Settings settings;
  ProgressPage page{};
  Progress progress(page);
  CaseResult result;
  result.Add("s0", trial.call, JudgeTrial(trial, {cpu, settings, progress, Dtype::Float}));
  return result;
}

at::Tensor& SignThatFillsAGap(at::Tensor& self) {
  if (!self.is_contiguous()) self.as_strided({2}, {1})[1].fill_(7);
  return self.copy_(self.sign());
}

TEST(Judge, AStrayWriteThatCpuSharesEndsTheExecutor) {
  EXPECT_FALSE(ResultOfGappedSignOnCpu().restart);
  torch::Library library(torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__, __LINE__);
  library.impl("sign_", SignThatFillsAGap);
  const CaseResult result = ResultOfGappedSignOnCpu();
  EXPECT_EQ(result.trials, 0);
  EXPECT_TRUE(result.restart);
}

}  // namespace
}  // namespace torchcts
