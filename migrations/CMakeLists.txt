# The numbered scripts, as C++ string literals for server/store/migrations.cc. A script that has
# been released never changes: add the next number.
file(GLOB scripts CONFIGURE_DEPENDS *.sql)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
set(literals "")
foreach(script IN LISTS scripts)
  file(READ ${script} sql)
  string(APPEND literals "R\"sql(${sql})sql\",\n")
endforeach()
file(CONFIGURE OUTPUT migrations.inc CONTENT "@literals@" @ONLY)

add_library(migrations INTERFACE)
target_include_directories(migrations INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
