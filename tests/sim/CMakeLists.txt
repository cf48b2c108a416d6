# The same package as the wheel, laid out in build/sim/.
set(package ${CMAKE_BINARY_DIR}/sim/torchcts_sim)

file(GLOB sources CONFIGURE_DEPENDS csrc/*.cc)
add_library(sim MODULE ${sources})
target_link_libraries(sim PRIVATE torch_libraries)
target_precompile_headers(sim REUSE_FROM torch_pch)
# Unlike the tests beside it, sim is on the path of every trial.
# Under ASan it has the precompiled header's level, or could not use it.
target_compile_options(sim PRIVATE -O$<IF:$<STREQUAL:${TORCHCTS_SANITIZER},address>,1,2>)
set_target_properties(sim PROPERTIES OUTPUT_NAME torchcts_sim LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/torchcts_sim
     torchcts_sim/*.py)
foreach(module IN LISTS modules)
  configure_file(torchcts_sim/${module} ${package}/${module} COPYONLY)
endforeach()
