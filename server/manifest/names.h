// The closed sets of names that a manifest uses, and help with a name that is in none.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace torchcts {

using Names = std::span<const std::string_view>;

// In report order.
Names CapabilityNames();
Names ContainerFormatNames();
Names ToleranceCategoryNames();

bool Contains(Names names, std::string_view name);

// The candidate that `name` is most likely a slip for. Empty if none is close.
std::string_view NearestName(std::string_view name, Names candidates);

// `did you mean "x"?` if a candidate is close, else `allowed: a, b, c`.
std::string SuggestName(std::string_view name, Names candidates);

// A user's text for a message: in quotes, on one line, valid UTF-8, and cut short if long.
std::string Quoted(std::string_view text);

}  // namespace torchcts
