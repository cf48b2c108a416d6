#include "worker/executor/shapes/substitute.h"

#include <cctype>
#include <cmath>
#include <cstdint>

namespace torchcts::shapes {
namespace {

// Two such numbers multiply without overflow.
constexpr double kLargestNumber = 0x1p31;
// Ends a value that is defined by itself, and bounds the stack.
constexpr int kMostSteps = 1000;

int64_t WholeNumber(const Json& value) {
  if (!value.is_number_integer() || std::abs(value.get<double>()) > kLargestNumber)
    Refuse("arithmetic needs whole numbers up to 2^31, and found ", value);
  return value.get<int64_t>();
}

Json AsList(Json value) {
  if (!value.is_array()) Refuse("expected a list, and found ", value);
  return value;
}

// Lists go element by element, and a number meets each element.
Json Calculate(char sign, const Json& left, const Json& right) {
  if (left.is_array() || right.is_array()) {
    if (left.is_array() && right.is_array() && left.size() != right.size())
      Refuse(left, " and ", right, " differ in length");
    Json list = Json::array();
    for (size_t i = 0; i < (left.is_array() ? left : right).size(); ++i) {
      list.push_back(
          Calculate(sign, left.is_array() ? left[i] : left, right.is_array() ? right[i] : right));
    }
    return list;
  }
  const int64_t a = WholeNumber(left);
  const int64_t b = WholeNumber(right);
  if (sign == '+') return a + b;
  if (sign == '-') return a - b;
  if (sign == '*') return a * b;
  if (b == 0) Refuse("it divides by 0");
  return sign == '/' ? a / b : a % b;
}

Json Broadcast(const Json& left, const Json& right) {
  if (AsList(left).size() < AsList(right).size()) return Broadcast(right, left);
  Json sizes = left;
  for (size_t i = 0; i < right.size(); ++i) {
    Json& size = sizes[left.size() - right.size() + i];
    if (WholeNumber(size) == 1) {
      size = right[i];
    } else if (WholeNumber(right[i]) != 1 && right[i] != size) {
      Refuse(left, " and ", right, " do not broadcast");
    }
  }
  return sizes;
}

class Substitution {
 public:
  explicit Substitution(const Json& values) : values_(values) {}

  Json Of(const Json& pattern) {
    Step();
    if (pattern.is_object()) {
      Json object = Json::object();
      for (const auto& entry : pattern.items()) object[entry.key()] = Of(entry.value());
      return object;
    }
    if (pattern.is_array()) {
      Json list = Json::array();
      for (const Json& item : pattern) {
        Json value = Of(item);
        if (item.is_string() && value.is_array()) {
          list.insert(list.end(), value.begin(), value.end());
        } else {
          list.push_back(std::move(value));
        }
      }
      return list;
    }
    if (!pattern.is_string()) return pattern;
    std::string_view rest = pattern.get_ref<const std::string&>();
    if (!Take(rest, '$')) return pattern;
    Json value = Sum(rest);
    if (!rest.empty()) Refuse(pattern, " cannot be read from \"", rest, "\" on");
    return value;
  }

 private:
  void Step() {
    if (++steps_ > kMostSteps) Refuse("a value is too long, or is defined by itself");
  }

  static bool Take(std::string_view& rest, char mark) {
    if (!rest.starts_with(mark)) return false;
    rest.remove_prefix(1);
    return true;
  }

  static void Expect(std::string_view& rest, char mark) {
    if (!Take(rest, mark)) Refuse("an expression lacks a '", mark, "' before \"", rest, '"');
  }

  Json Chain(std::string_view& rest, std::string_view signs,
             Json (Substitution::*operand)(std::string_view&)) {
    Json value = (this->*operand)(rest);
    while (!rest.empty() && signs.find(rest[0]) != std::string_view::npos) {
      const char sign = rest[0];
      rest.remove_prefix(1);
      value = Calculate(sign, value, (this->*operand)(rest));
    }
    return value;
  }
  Json Sum(std::string_view& rest) { return Chain(rest, "+-", &Substitution::Product); }
  Json Product(std::string_view& rest) { return Chain(rest, "*/%", &Substitution::Factor); }

  Json Factor(std::string_view& rest) {
    Step();
    const auto end = std::ranges::find_if_not(
        rest, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
    const std::string word(rest.begin(), end);
    rest.remove_prefix(word.size());
    if (Take(rest, '(')) {
      Json value = Function(word, rest);
      Expect(rest, ')');
      return value;
    }
    if (word.empty()) Refuse("an expression lacks a name or a number before \"", rest, '"');
    if (word.size() <= 10 && word.find_first_not_of("0123456789") == std::string::npos)
      return static_cast<int64_t>(std::stoll(word));
    return Of(Member(values_, word));
  }

  // With no name, the parentheses only group.
  Json Function(const std::string& name, std::string_view& rest) {
    Json first = Sum(rest);
    if (name.empty()) return first;
    RequireAmong("function", name, Words{"len", "prod", "broadcast"});
    if (name == "len") return static_cast<int64_t>(AsList(first).size());
    if (name == "broadcast") {
      Expect(rest, ',');
      return Broadcast(first, Sum(rest));
    }
    Json product = 1;
    for (const Json& factor : AsList(first)) product = Calculate('*', product, factor);
    return product;
  }

  const Json& values_;
  int steps_ = 0;
};

}  // namespace

Json Substitute(const Json& pattern, const Json& values) {
  return Substitution(values).Of(pattern);
}

}  // namespace torchcts::shapes
