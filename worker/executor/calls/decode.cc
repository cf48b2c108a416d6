#include "worker/executor/calls/decode.h"

#include <ATen/ops/empty.h>

#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "worker/executor/base/rng.h"
#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/layouts.h"

namespace torchcts {
namespace {

struct UnknownDtype : std::exception {};

Dtype DecodeDtype(const Json& json, Dtype tested) {
  if (json == "tested") return tested;
  const std::optional<Dtype> dtype = FindDtype(json.get<std::string_view>());
  if (!dtype) throw UnknownDtype();
  return *dtype;
}

double DecodeDouble(const Json& json) {
  return json.is_object() ? std::stod(json.at("float").get<std::string>()) : json.get<double>();
}

c10::IValue DecodeNumber(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (!json.contains("complex")) return DecodeDouble(json);
  const Json& parts = json["complex"];
  return c10::complex<double>(DecodeDouble(parts.at(0)), DecodeDouble(parts.at(1)));
}

template <class T, class Decode>
c10::List<T> DecodeList(const Json& json, const Param& param, Decode decode) {
  c10::List<T> list;
  if (json.is_array()) {
    for (const Json& item : json) list.push_back(decode(item));
  } else {
    for (int i = 0; i < param.length; ++i) list.push_back(decode(json));
  }
  return list;
}

c10::IValue DecodeValue(const Json& json, const Param& param, Dtype tested) {
  static const std::map<std::string, c10::MemoryFormat> formats = {
      {"contiguous_format", c10::MemoryFormat::Contiguous},
      {"preserve_format", c10::MemoryFormat::Preserve},
      {"channels_last", c10::MemoryFormat::ChannelsLast},
      {"channels_last_3d", c10::MemoryFormat::ChannelsLast3d}};
  const auto integer = [](const Json& item) {
    return item.is_boolean() ? int64_t{item.get<bool>()} : item.get<int64_t>();
  };
  const auto truth = [&](const Json& item) { return integer(item) != 0; };
  if (json.is_null()) return {};
  switch (param.kind) {
    case Param::kTensor:
    case Param::kScalar:
      return DecodeNumber(json);
    case Param::kScalarList:
      return DecodeList<at::Scalar>(json, param,
                                    [](const Json& item) { return DecodeNumber(item).toScalar(); });
    case Param::kInt:
      return integer(json);
    case Param::kIntList:
      return DecodeList<int64_t>(json, param, integer);
    case Param::kFloat:
      return DecodeDouble(json);
    case Param::kFloatList:
      return DecodeList<double>(json, param, DecodeDouble);
    case Param::kBool:
      return truth(json);
    case Param::kBoolList:
      return DecodeList<bool>(json, param, truth);
    case Param::kString:
      return json.get<std::string>();
    case Param::kDtype:
      return DecodeDtype(json, tested);
    case Param::kMemoryFormat:
      return formats.at(json.get<std::string>());
    case Param::kLayout:
      return c10::kStrided;
    case Param::kDevice:
      return c10::Device(c10::kCPU);
    default:
      throw std::runtime_error(Cat("a call cannot hold the argument ", param.name));
  }
}

Operand RecordedOperand(const Json& json, Dtype dtype, std::string_view file) {
  const auto sizes = json.at("sizes").get<std::vector<int64_t>>();
  const auto [start, length] = json.at("data").get<std::pair<size_t, size_t>>();
  const std::string_view bytes = file.substr(start, length);
  at::Tensor storage =
      at::empty({static_cast<int64_t>(bytes.size() / c10::elementSize(dtype))}, dtype);
  if (!bytes.empty()) std::memcpy(storage.data_ptr(), bytes.data(), storage.nbytes());
  if (json.contains("repeat_to")) storage = Repeated(storage, json["repeat_to"].get<int64_t>());

  Operand operand{.conj = json.value("conj", false), .neg = json.value("neg", false)};
  const bool strided = json.contains("strides");
  Layout layout{strided ? json["strides"].get<std::vector<int64_t>>() : PackedStrides(sizes),
                json.value("offset", int64_t{0}), storage};
  at::Tensor view = storage.as_strided(sizes, layout.strides, layout.offset);
  // as_strided and its kin can reach the part of a storage that lies past a contiguous tensor.
  if (strided || view.numel() < storage.numel()) operand.layout = std::move(layout);
  if (operand.conj) view = view.conj().resolve_conj();
  if (operand.neg) view = view.neg();
  operand.values = Packed(view);
  return operand;
}

Operand AuthoredOperand(const Json& json, Dtype dtype, Rng& rng) {
  const auto sizes = json.at("sizes").get<std::vector<int64_t>>();
  if (json.contains("values")) {
    return {Cast(TensorOf(json["values"].get<std::vector<double>>()), dtype).view(sizes)};
  }
  if (json.contains("rows")) {
    const at::Tensor rows = Cast(TensorOf(json["rows"].get<std::vector<double>>()), dtype);
    return {Packed(rows.view({-1, 1}).expand({-1, c10::multiply_integers(sizes) / rows.numel()}))
                .view(sizes)};
  }
  const auto [low, high] = json.value("range", std::pair(-9.0, 9.0));
  return {RandomTensor(sizes, dtype, low, high, rng)};
}

Call DecodeArguments(const Operator& op, const Json& json, Dtype tested, const MakeOperand& make) {
  Call call{&op, std::vector<Argument>(op.params.size())};
  Rng rng(Hash(op.name));
  std::map<size_t, int> places;  // Of recorded tensors, which may be passed twice.
  const auto add_tensor = [&](int param, const Json& item) {
    std::vector<int>& list = call.args[param].operands;
    if (item.is_null() && op.params[param].kind == Param::kOptionalTensorList)
      return list.push_back(-1);
    const bool recorded = item.contains("tensor");
    const size_t number = item.value("tensor", size_t{0});
    if (recorded && places.contains(number)) return list.push_back(places[number]);
    const Json& tensor = recorded ? json.at("tensors").at(number) : item;
    const Dtype dtype = DecodeDtype(tensor.value("dtype", Json("tested")), tested);
    Operand operand = recorded ? make(tensor, dtype) : AuthoredOperand(tensor, dtype, rng);
    if (tensor.value("transposed", false)) Transpose(operand);
    operand.on_host = op.rules.Names(Rule::kHostArguments, op.params[param].name);
    places[number] = call.Append(param, std::move(operand));
  };

  const Json& given = json.at("args");
  for (const auto& entry : given.items()) {
    if (op.Find(entry.key()) < 0) throw std::runtime_error(Cat("no argument ", entry.key()));
  }
  for (int i = 0; i < std::ssize(op.params); ++i) {
    const Param& param = op.params[i];
    const auto value = given.find(param.name);
    if (value == given.end()) {
      if (!param.default_value && !param.optional) {
        throw std::runtime_error(Cat("the argument ", param.name, " is missing"));
      }
      call.args[i].value = param.default_value.value_or(c10::IValue());
    } else if (param.HoldsTensors() && param.kind != Param::kTensor && value->is_array()) {
      for (const Json& item : *value) add_tensor(i, item);
    } else if (param.HoldsTensors() && (value->contains("tensor") || value->contains("sizes"))) {
      add_tensor(i, *value);
    } else {
      call.args[i].value = DecodeValue(*value, param, tested);
    }
  }
  return call;
}

}  // namespace

std::optional<Call> DecodeCall(const Json& json, Dtype dtype, std::string_view file) {
  return DecodeCall(json, dtype, [file](const Json& tensor, Dtype as) {
    return RecordedOperand(tensor, as, file);
  });
}

std::optional<Call> DecodeCall(const Json& json, Dtype dtype, const MakeOperand& make) {
  const Operator* op = FindOperator(json.at("op").get<std::string>());
  if (op == nullptr) return std::nullopt;
  try {
    return DecodeArguments(*op, json, dtype, make);
  } catch (const UnknownDtype&) {
    return std::nullopt;
  } catch (const std::exception& error) {
    throw std::runtime_error(
        Cat("a call of ", op->name, " does not fit its schema: ", error.what()));
  }
}

}  // namespace torchcts
