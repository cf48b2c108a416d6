#include "worker/executor/shrink/edits.h"

#include <ATen/ops/arange.h>

#include "tests/worker/executor/support.h"
#include "worker/executor/calls/layouts.h"

namespace torchcts {
namespace {

TEST(Edits, NarrowingKeepsEachExpandedAxisExpanded) {
  Call call = TrialOf("sin", R"({"self": {"sizes": [2, 3, 4]}})").call;
  call.operands.at(0).values = at::arange(24.0).view({2, 3, 4});
  Expand(call.operands[0], 0);
  Expand(call.operands[0], 1);
  const AxisGroup last{.slots = {{.operand = 0, .position = 2}}, .extent = 4};
  ASSERT_TRUE(Narrow(call, last, 2, /*keep_last=*/true));
  const Operand& narrowed = call.operands[0];
  EXPECT_TRUE(narrowed.values.equal(at::arange(2.0, 4.0).expand({2, 3, 2})));
  EXPECT_THAT(narrowed.layout.value().strides, testing::ElementsAre(0, 0, testing::Gt(0)));
}

}  // namespace
}  // namespace torchcts
