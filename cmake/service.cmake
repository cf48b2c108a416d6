# The libraries and target recipes of everything but the executor.

find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(Boost CONFIG REQUIRED COMPONENTS process regex)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(SQLite3 REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(pugixml CONFIG REQUIRED)

# One precompiled header serves every service target: parsing these is most of a file's cost.
set(TORCHCTS_COMMON_HEADERS
    <algorithm> <chrono> <filesystem> <fstream> <functional> <map> <optional> <set> <thread>
    <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h> <absl/status/statusor.h>
    <absl/strings/str_cat.h> <absl/strings/str_format.h> <absl/strings/str_join.h>
    <absl/strings/str_split.h> <absl/synchronization/mutex.h> <absl/time/time.h>
    <google/protobuf/generated_message_reflection.h> <google/protobuf/message.h>
    <nlohmann/json.hpp>)

function(torchcts_precompile name)
  file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/empty.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PRIVATE protobuf::libprotobuf nlohmann_json::nlohmann_json)
  target_precompile_headers(${name} PRIVATE ${TORCHCTS_COMMON_HEADERS} ${ARGN})
  torchcts_summarise_pch(${name})
endfunction()
torchcts_precompile(service_pch)

# A static library of a folder's sources, less its main.cc, linked to the libraries that follow.
function(torchcts_library name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources} ${CMAKE_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PUBLIC ${ARGN})
  target_precompile_headers(${name} REUSE_FROM service_pch)
endfunction()

function(torchcts_program name main)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()
