// Words about crashes that one program writes and another acts on.
#pragma once

namespace torchcts {

// The source of an Isolation that a crash rule asks for.
inline constexpr char kCrashRuleSource[] = "known_segfault";

// In a failure's message: the case died of what another had done to their process.
inline constexpr char kSurvivesAlone[] = "This case survives alone";

}  // namespace torchcts
