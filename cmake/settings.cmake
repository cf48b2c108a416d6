# What the whole build and a build of the executor alone have in common.
include_guard(GLOBAL)

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH TORCHCTS_ROOT)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# conda-forge's abseil links only with NDEBUG, whatever the build type.
add_compile_definitions(NDEBUG)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
include_directories(${TORCHCTS_ROOT})

find_package(Python3 REQUIRED COMPONENTS Interpreter)

# For ccache to serve a second clone, nothing that it hashes may hold the clone's path. Unity files
# would; and so does a precompiled header, for which it reads this summary instead. Ours hold only
# libraries' headers, which the environment fixes.
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
function(torchcts_summarise_pch target)
  get_target_property(headers ${target} PRECOMPILE_HEADERS)
  file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/cmake_pch.hxx.gch.sum
       CONTENT "${CMAKE_CXX_COMPILER} ${headers}")
endfunction()

# Programs look for their data in ../share/torchcts. In a build tree that is a set of links.
function(torchcts_share name source)
  set(link ${CMAKE_BINARY_DIR}/share/torchcts/${name})
  cmake_path(GET link PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${source} ${link} SYMBOLIC)
endfunction()
torchcts_share(contracts ${TORCHCTS_ROOT}/contracts)
