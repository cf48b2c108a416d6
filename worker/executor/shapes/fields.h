// Reading the corpus's JSON. What is wrong throws, with a message that names the key.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace torchcts::shapes {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

template <class... Parts>
std::string Text(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void Refuse(const Parts&... parts) {
  throw std::runtime_error(Text(parts...));
}

// Empty pieces are dropped.
inline Words WordsOf(const std::string& text, char separator = ' ') {
  Words words;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, separator);) {
    if (!word.empty()) words.push_back(word);
  }
  return words;
}

template <class Names>
void RequireAmong(std::string_view kind, const std::string& name, const Names& names) {
  if (std::ranges::find(names, name) != std::ranges::end(names)) return;
  std::string allowed;
  for (const auto& each : names) allowed.append(allowed.empty() ? "" : ", ").append(each);
  Refuse("unknown ", kind, " \"", name, "\"; allowed: ", allowed);
}

inline const Json& Member(const Json& object, std::string_view key) {
  if (!object.is_object()) Refuse("expected an object with \"", key, "\", and found ", object);
  if (!object.contains(key)) Refuse('"', key, "\" is missing");
  return object[key];
}

inline const std::string& TextAt(const Json& object, std::string_view key) {
  const Json& value = Member(object, key);
  if (!value.is_string()) Refuse('"', key, "\" is ", value, ", and must be a string");
  return value.get_ref<const std::string&>();
}

inline const Json& ListAt(const Json& object, std::string_view key) {
  const Json& value = Member(object, key);
  if (!value.is_array()) Refuse('"', key, "\" is ", value, ", and must be a list");
  return value;
}

inline int CountAt(const Json& object, std::string_view key) {
  const Json& value = Member(object, key);
  if (!value.is_number_integer() || value.get<double>() < 0 || value.get<double>() > 1e9)
    Refuse('"', key, "\" is ", value, ", and must be a whole number from 0");
  return value.get<int>();
}

}  // namespace torchcts::shapes
