# For the presets `sanitize` and `thread`. The options hang on protobuf's target, since all of the
# service links that and the executor does not.
function(torchcts_for_service property)
  set_property(TARGET protobuf::libprotobuf APPEND PROPERTY INTERFACE_${property} ${ARGN})
endfunction()

if(TORCHCTS_SANITIZER)
  # abseil's and protobuf's headers change their layouts under a sanitizer, and their libraries were
  # built with none.
  torchcts_for_service(COMPILE_OPTIONS -w -U__SANITIZE_ADDRESS__ -U__SANITIZE_THREAD__
                       "-D__has_feature(x)=0")
endif()

if(TORCHCTS_SANITIZER STREQUAL "address")
  # With these, GCC will not compare a function's address in a constant expression, as abseil does.
  torchcts_for_service(COMPILE_OPTIONS -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
elseif(TORCHCTS_SANITIZER STREQUAL "thread")
  torchcts_for_service(COMPILE_OPTIONS -fsanitize=thread -O1 -g1 -D_GLIBCXX_TSAN=1)
  torchcts_for_service(LINK_OPTIONS -fsanitize=thread -rdynamic)
  torchcts_for_service(LINK_LIBRARIES $<TARGET_OBJECTS:tsan_locks> ${CMAKE_DL_LIBS})
endif()

# In every preset, so that it is compiled and linted.
add_library(tsan_locks OBJECT ${TORCHCTS_ROOT}/tests/sanitizers/tsan_locks.cc)
target_link_libraries(tsan_locks PRIVATE absl::synchronization)
if(TORCHCTS_SANITIZER STREQUAL "thread")
  target_compile_options(tsan_locks PRIVATE
                         $<TARGET_PROPERTY:protobuf::libprotobuf,INTERFACE_COMPILE_OPTIONS>)
endif()
