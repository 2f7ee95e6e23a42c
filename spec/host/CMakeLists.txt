# The rest use POSIX threads, or a linker's option.
set(programs allocation hosting run)
if(UNIX)
  list(APPEND programs api copier threads)
else()
  add_executable(interrupt interrupt.c)
endif()
foreach(name IN LISTS programs)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE microtask::microtask ${system_libraries})
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
endforeach()
if(NOT UNIX)
  return()
endif()

target_link_options(copier PRIVATE -Wl,--wrap=malloc,--wrap=realloc)

# These are loaded ahead of any sanitizer's runtime, so they must not need one.
foreach(name IN ITEMS failing_malloc fake_resolver slow_lookup)
  add_library(${name} MODULE ${name}.c)
  set_target_properties(${name} PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")
endforeach()
target_include_directories(failing_malloc PRIVATE ${LUA_INCLUDE_DIR})

add_lua_module(primes ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/examples/module/primes.c)
target_include_directories(primes PRIVATE ${PROJECT_SOURCE_DIR}/csrc/include)
