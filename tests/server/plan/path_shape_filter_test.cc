#include "server/plan/path_shape_filter.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "server/plan/selector.h"
#include "tests/server/plan/cases.h"

namespace torchcts {
namespace {

using testing::HasSubstr;
using Labels = std::vector<std::string>;

constexpr char kHeavyId[] = "operators/fft_heavy/path_shape/float32";

v1::CaseInfo Shape(std::string_view family, std::string_view tier) {
  const std::string name = absl::StrCat(family, "_", tier);
  v1::CaseInfo info = MakeCase(absl::StrCat("operators/", name, "/path_shape/float32"));
  info.add_labels(absl::StrCat("family=", family));
  info.add_labels(absl::StrCat("resource_tier=", tier));
  info.add_labels("case=" + name);
  return info;
}

v1::Selection With(const Labels& labels) {
  v1::Selection selection;
  selection.mutable_path_shape_labels()->Assign(labels.begin(), labels.end());
  return selection;
}

std::string Reason(const v1::Selection& selection, const v1::CaseInfo& info) {
  return std::string(Selector::Create(selection).value().Choose(info).reason);
}

TEST(PathShapeFilter, AHeavyCaseRunsOnlyByItsTierItsRowOrItsWholeId) {
  const v1::CaseInfo heavy = Shape("fft", "heavy");
  EXPECT_EQ(Reason({}, Shape("fft", "smoke")), "");
  EXPECT_EQ(Reason({}, Shape("fft", "standard")), "");
  EXPECT_EQ(Reason(With({"family=fft"}), heavy), "deselected_by_tier");
  EXPECT_EQ(Reason(With({"resource_tier=heavy"}), heavy), "");
  EXPECT_EQ(Reason(With({"case=fft_heavy"}), heavy), "");
  v1::Selection selection;
  selection.add_targets("operators/fft_heavy");
  EXPECT_EQ(Reason(selection, heavy), "deselected_by_tier");
  selection.add_targets(kHeavyId);
  EXPECT_EQ(Reason(selection, heavy), "");
}

TEST(PathShapeFilter, OneValueOfEachKeyMustMatch) {
  const v1::Selection selection = With({"family=matmul", "family=fft", "resource_tier=smoke"});
  EXPECT_EQ(Reason(selection, Shape("fft", "smoke")), "");
  EXPECT_EQ(Reason(selection, Shape("fft", "standard")), "deselected_by_path_shape");
  EXPECT_EQ(Reason(selection, Shape("sorting", "smoke")), "deselected_by_path_shape");
}

TEST(PathShapeFilter, LabelsLeaveOtherCasesAlone) {
  const v1::CaseInfo other = MakeCase("opinfo/add/forward/float32");
  v1::Selection selection = With({"family=fft"});
  EXPECT_EQ(Reason(selection, other), "");
  selection.set_only_path_shapes(true);
  EXPECT_EQ(Reason(selection, other), "deselected_by_path_shape");
}

TEST(PathShapeFilter, AMalformedLabelIsRefused) {
  EXPECT_THAT(Selector::Create(With({"famly=fft"})).status().message(),
              HasSubstr("did you mean \"family\"?"));
  EXPECT_THAT(Selector::Create(With({"family="})).status().message(), HasSubstr("KEY=VALUE"));
  EXPECT_TRUE(rc::check([](const std::string& value, bool keyed) {
    const std::string label = (keyed ? "runner=" : "") + value;
    const auto filter = PathShapeFilter::Create(With({label}));
    RC_ASSERT(filter.ok() == (keyed && !value.empty()));
  }));
}

}  // namespace
}  // namespace torchcts
