# Which Lua to build against: the parent's own target, or else one that is installed.
if(MICROTASK_LUA_TARGET)
  return()
endif()

# CMake's own search may not know of 5.5, so a Lua that is named is taken as it is.
if(NOT (LUA_INCLUDE_DIR AND LUA_LIBRARY))
  find_package(Lua 5.4)
endif()
if(NOT (LUA_INCLUDE_DIR AND LUA_LIBRARY) OR (DEFINED LUA_FOUND AND NOT LUA_FOUND))
  message(FATAL_ERROR "microtask needs Lua 5.4 or 5.5 and its headers (on Debian, liblua5.4-dev). "
                      "Name yours in MICROTASK_LUA_TARGET, or in LUA_INCLUDE_DIR and LUA_LIBRARY.")
endif()
set(LUA_LIBRARIES ${LUA_LIBRARY})
if(UNIX)
  list(APPEND LUA_LIBRARIES -lm)
endif()
