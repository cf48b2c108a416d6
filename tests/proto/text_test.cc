#include "proto/shared/text.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "tests/proto/support.h"
#include "torchcts/v1/case.pb.h"

namespace torchcts {
namespace {

bool ProtobufAccepts(const std::string& text) {
  v1::Failure failure;
  failure.set_message(text);
  return failure.ParseFromString(failure.SerializeAsString());
}

TEST(ValidUtf8, KeepsWhatIsValid) { EXPECT_EQ(ValidUtf8("a é € 😀\n"), "a é € 😀\n"); }

TEST(ValidUtf8, ReplacesOverlongSurrogateAndCutSequences) {
  EXPECT_EQ(ValidUtf8("\xC0\x80"), "��");
  EXPECT_EQ(ValidUtf8("\xED\xA0\x80"), "���");
  EXPECT_EQ(ValidUtf8("\xF4\x90\x80\x80"), "����");
  EXPECT_EQ(ValidUtf8("a\xE2\x82"), "a��");
}

TEST(TerminalSafe, WritesOutControlCharacters) {
  EXPECT_EQ(TerminalSafe("\x1b[2J\r\tok\n\xC2\x9B"), "\\x1b[2J\\x0d\tok\n\\x9b");
  EXPECT_EQ(TerminalSafe(std::string({'\xE2', '\x80', '\xAE'})), "\\u202e");
}

TEST(Text, CutsBetweenCharacters) {
  EXPECT_EQ(TextHead("€€€€", 10), "€€...");
  EXPECT_EQ(TextTail("€€€€", 10), "...€€");
  EXPECT_EQ(TextTail("€€€€", 12), "€€€€");
}

TEST(Text, AnyBytesBecomeValidAndShortEnough) {
  EXPECT_TRUE(rc::check([](const std::string& bytes, uint8_t limit) {
    RC_ASSERT(ProtobufAccepts(ValidUtf8(bytes)));
    for (const std::string& cut : {TextHead(bytes, limit), TextTail(bytes, limit)}) {
      RC_ASSERT(ProtobufAccepts(cut) && cut.size() <= limit);
    }
  }));
}

}  // namespace
}  // namespace torchcts
