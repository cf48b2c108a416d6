#include "worker/executor/device/placement.h"

#include "tests/worker/executor/support.h"
#include "worker/executor/calls/layouts.h"

namespace torchcts {
namespace {

Operand AnyLaidOutOperand() {
  const auto sizes = *rc::gen::container<std::vector<int64_t>>(*rc::gen::inRange(0, 6),
                                                               rc::gen::inRange<int64_t>(1, 5));
  Rng rng(*rc::gen::arbitrary<uint64_t>());
  Operand operand{RandomTensor(sizes, *rc::gen::elementOf(TestedDtypes()), 0, 100, rng)};
  (*rc::gen::element(&Transpose, &Permute, &Step, &Gap, &ChannelsLast))(operand);
  if (*rc::gen::arbitrary<bool>()) Expand(operand, *rc::gen::inRange(0, 5));
  Offset(operand, *rc::gen::inRange(0, 9));
  return operand;
}

RC_GTEST_PROP(Placement, GivesTheValuesInTheLayoutAskedFor, ()) {
  const Operand operand = AnyLaidOutOperand();
  const Placed placed(operand, {c10::kCPU});
  RC_ASSERT(SameBits(ReadBack(placed.tensor()), operand.values));
  RC_ASSERT(placed.tensor().storage_offset() == operand.layout->offset);
  for (int64_t axis = 0; axis < operand.values.dim(); ++axis) {
    RC_ASSERT(operand.values.size(axis) == 1 ||
              placed.tensor().stride(axis) == operand.layout->strides[axis]);
  }
  const Placed::Contents contents = placed.Inspect();
  RC_ASSERT(contents.changed_inside + contents.changed_outside == 0);
}

RC_GTEST_PROP(Placement, SeesAnyOneChangedElementOfTheBase, ()) {
  const Operand operand = AnyLaidOutOperand();
  const Placed placed(operand, {.device = c10::kCPU, .flavour = 1});
  const c10::Storage& storage = placed.tensor().storage();
  static_cast<char*>(storage.mutable_data())[*rc::gen::inRange<size_t>(0, storage.nbytes())] ^= 1;
  const Placed::Contents contents = placed.Inspect();
  RC_ASSERT((contents.changed_inside > 0) != (contents.changed_outside > 0));
}

TEST(Placement, ATargetMayChangeButItsGapsMayNot) {
  Operand operand{TensorOf({1, 2, 3})};
  Step(operand);
  const Placed placed(operand, {.device = c10::kCPU, .written = true});
  placed.tensor().fill_(7);
  EXPECT_EQ(placed.Inspect().changed_outside, 0);
  EXPECT_TRUE(SameBits(placed.Inspect().values, TensorOf({7, 7, 7})));
  placed.tensor().as_strided({1}, {1}, 1).fill_(NAN);
  EXPECT_EQ(placed.Inspect().changed_outside, 1);
}

}  // namespace
}  // namespace torchcts
