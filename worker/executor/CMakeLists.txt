# The executor needs only libtorch and nlohmann_json, so it also builds alone:
#   cmake -S worker/executor -B DIR -DPython3_EXECUTABLE=PYTHON && cmake --build DIR
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(torchcts_executor LANGUAGES CXX)
endif()
include(../../cmake/settings.cmake)
include(../../cmake/torch.cmake)
find_package(nlohmann_json CONFIG REQUIRED)
torchcts_share(worker ${TORCHCTS_ROOT}/worker/python)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
add_library(executor_objects OBJECT ${sources})
target_link_libraries(executor_objects PUBLIC torch_libraries nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
# Most of a file's cost is ATen's headers, precompiled or not, so each folder is one unit. The
# time of a run goes to PyTorch, and -O2 would only double the build's.
target_compile_options(executor_objects PRIVATE -O1)
set_target_properties(executor_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()

add_library(torchcts_executor SHARED)
target_link_libraries(torchcts_executor PRIVATE executor_objects)

add_executable(torchcts-executor main.cc)
target_link_libraries(torchcts-executor PRIVATE torchcts_executor torch_libraries)
