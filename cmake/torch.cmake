# libtorch, found through its interpreter. find_package(Torch) would demand protobuf on conda and
# a CUDA toolkit on CUDA wheels.
include_guard(GLOBAL)

if(NOT TORCH_PACKAGE_DIR)
  execute_process(
    COMMAND ${Python3_EXECUTABLE} -c
      "import torch; print(torch.__path__[0], int(torch.compiled_with_cxx11_abi()), torch.__version__, sep=';', end='')"
    OUTPUT_VARIABLE facts
    COMMAND_ERROR_IS_FATAL ANY)
  list(POP_FRONT facts package abi version)
  set(TORCH_PACKAGE_DIR ${package} CACHE INTERNAL "")
  set(TORCH_CXX11_ABI ${abi} CACHE INTERNAL "")
  set(TORCH_FULL_VERSION ${version} CACHE INTERNAL "")
endif()

# A wheel keeps its headers in the package; conda keeps them in the environment's prefix.
find_path(TORCH_INCLUDE_DIR ATen/core/Tensor.h REQUIRED NO_DEFAULT_PATH
          PATHS ${TORCH_PACKAGE_DIR}/include ${TORCH_PACKAGE_DIR}/../../../../include)
find_library(TORCH_CPU_LIBRARY torch_cpu REQUIRED NO_DEFAULT_PATH PATHS ${TORCH_PACKAGE_DIR}/lib)
find_library(TORCH_C10_LIBRARY c10 REQUIRED NO_DEFAULT_PATH PATHS ${TORCH_PACKAGE_DIR}/lib)
file(REAL_PATH ${TORCH_CPU_LIBRARY} TORCH_CPU_LIBRARY)
file(REAL_PATH ${TORCH_C10_LIBRARY} TORCH_C10_LIBRARY)

add_library(torch_libraries INTERFACE)
target_include_directories(torch_libraries SYSTEM INTERFACE ${TORCH_INCLUDE_DIR})
target_compile_definitions(torch_libraries INTERFACE _GLIBCXX_USE_CXX11_ABI=${TORCH_CXX11_ABI})
target_link_libraries(torch_libraries INTERFACE ${TORCH_CPU_LIBRARY} ${TORCH_C10_LIBRARY})
# CMake leaves a folder out of the run path if the compiler searches it, as conda's does its own.
cmake_path(GET TORCH_CPU_LIBRARY PARENT_PATH torch_library_dir)
target_link_options(torch_libraries INTERFACE LINKER:-rpath,${torch_library_dir})

file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/empty.cc CONTENT "")
add_library(torch_pch OBJECT ${CMAKE_BINARY_DIR}/empty.cc)
target_link_libraries(torch_pch PRIVATE torch_libraries)
target_precompile_headers(torch_pch PRIVATE
  <algorithm> <filesystem> <functional> <map> <optional> <set> <string> <vector>
  <ATen/core/Tensor.h> <ATen/core/dispatch/Dispatcher.h> <ATen/TensorOperators.h> <torch/library.h>)
torchcts_summarise_pch(torch_pch)
