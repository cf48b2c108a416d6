#include "proto/rpc/address.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "proto/shared/key_value.h"
#include "tests/proto/support.h"

namespace torchcts {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(ParseAddress, TakesSockets) {
  EXPECT_EQ(Must(ParseAddress("unix:///run/a.sock")).ToString(), "unix:/run/a.sock");
  EXPECT_TRUE(Must(ParseAddress("unix:a.sock")).socket.is_absolute());
  EXPECT_THAT(ParseAddress("unix:/a,b").status(), FailsWith(kInvalid, "comma"));
  EXPECT_THAT(ParseAddress("unix:/" + std::string(107, 'a')).status(),
              FailsWith(kInvalid, "shorter"));
}

TEST(ParseAddress, APortHasTlsUnlessItIsOnLoopbackAndSaysOtherwise) {
  EXPECT_EQ(Must(ParseAddress(" Lab.Example:7410\r\n")).ToString(), "lab.example:7410");
  for (const char* text : {"lab:7410", "[2001:db8::1]:1", "127.0.0.1:0"}) {
    EXPECT_TRUE(Must(ParseAddress(text)).tls);
  }
  for (const char* text : {"tcp://127.0.0.2:1", "tcp://[::1]:1", "TCP://localhost:1"}) {
    EXPECT_FALSE(Must(ParseAddress(text)).tls);
  }
  for (const char* text :
       {"tcp://lab:1", "tcp://0.0.0.0:1", "tcp://127.example:1", "tcp://[::]:1"}) {
    EXPECT_THAT(ParseAddress(text).status(), FailsWith(kInvalid, "in the clear"));
  }
  for (const char* text :
       {"", "unix:", "/run/a.sock", "lab", "lab:65536", "https://lab:1", "::1:1"}) {
    EXPECT_THAT(ParseAddress(text).status(), FailsWith(kInvalid, "HOST:PORT")) << text;
  }
}

TEST(ParseAddress, WhatItTakesPrintsAndReadsBack) {
  const auto piece =
      rc::gen::element<std::string>("tcp://", "unix:", "[", "]", ":", "::1", "/", ".", "127.0.0.1",
                                    "localhost", "lab", ":7", "0", " ");
  EXPECT_TRUE(rc::check([&] {
    std::string text;
    for (int pieces = *rc::gen::inRange(1, 5); pieces > 0; --pieces) text += *piece;
    const absl::StatusOr<Address> address = ParseAddress(text);
    if (!address.ok()) return;
    RC_ASSERT(!address->is_tcp() || address->tls || address->is_loopback());
    RC_ASSERT(Must(ParseAddress(address->ToString())).ToString() == address->ToString());
  }));
}

TEST(ParseKeyValues, SplitsAtTheFirstEqualsSign) {
  EXPECT_EQ(Must(ParseKeyValues("--label", {"Rack = a=b", "rack=a=b"})).at("rack"), "a=b");
  EXPECT_THAT(ParseKeyValues("--label", {"rack"}).status(), FailsWith(kInvalid, "KEY=VALUE"));
  EXPECT_THAT(ParseKeyValues("--label", {"a=1", "A=2"}).status(),
              FailsWith(kInvalid, "two values"));
}

}  // namespace
}  // namespace torchcts
