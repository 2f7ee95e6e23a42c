foreach(name api allocation threads)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE microtask::microtask)
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
endforeach()

# It is loaded ahead of any sanitizer's runtime, so it must not need one.
add_library(slow_lookup MODULE slow_lookup.c)
set_target_properties(slow_lookup PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")
