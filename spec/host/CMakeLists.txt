foreach(name api allocation copier hosting run threads)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE microtask::microtask)
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
endforeach()
target_link_options(copier PRIVATE -Wl,--wrap=malloc,--wrap=realloc)

# It is loaded ahead of any sanitizer's runtime, so it must not need one.
add_library(slow_lookup MODULE slow_lookup.c)
set_target_properties(slow_lookup PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")

add_lua_module(primes ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/examples/module/primes.c)
target_include_directories(primes PRIVATE ${PROJECT_SOURCE_DIR}/csrc/include)
