#pragma once

namespace torchcts {

inline constexpr char kVersion[] = "0.1.0";

// Client, coordinator and worker refuse each other unless theirs are equal.
inline constexpr int kProtocol = 1;

}  // namespace torchcts
