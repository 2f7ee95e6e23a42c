# A Lua that is compiled as C++ raises its errors as exceptions, and has mangled names, which C
# cannot link to. So one generated C++ file takes the address of each function, and a generated
# header turns each name into a call through that pointer. lua.h then declares the pointers itself.

target_compile_options(microtask PRIVATE $<$<COMPILE_LANG_AND_ID:C,GNU,Clang,AppleClang>:-fexceptions>)

# A build says so in one of several ways: by its files, their LANGUAGE, or a compiler's flag.
function(microtask_is_cxx target result)
  set(${result} OFF PARENT_SCOPE)
  if(NOT TARGET ${target})
    return()
  endif()
  get_target_property(type ${target} TYPE)
  if(type STREQUAL INTERFACE_LIBRARY)
    get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
    list(GET libraries 0 first)
    microtask_is_cxx(${first} is_cxx)
    set(${result} ${is_cxx} PARENT_SCOPE)
    return()
  endif()
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  get_target_property(options ${target} COMPILE_OPTIONS)
  get_target_property(flags ${target} COMPILE_FLAGS)
  get_target_property(languages ${target} IMPORTED_LINK_INTERFACE_LANGUAGES)
  set(cxx_sources OFF)
  foreach(source IN LISTS sources)
    if(source MATCHES "\\.(cc|cpp|cxx)$")
      set(cxx_sources ON)
    elseif(source MATCHES "\\.c$")
      get_filename_component(path "${source}" ABSOLUTE BASE_DIR ${folder})
      get_source_file_property(language "${path}" TARGET_DIRECTORY ${target} LANGUAGE)
      if(language STREQUAL CXX)
        set(cxx_sources ON)
      elseif(source MATCHES "(lapi|onelua)\\.c$")
        set(cxx_sources OFF)
        break()
      endif()
    endif()
  endforeach()
  if(cxx_sources OR languages MATCHES CXX OR "${options};${flags}" MATCHES "-x[ ;]?c\\+\\+|[-/]TP")
    set(${result} ON PARENT_SCOPE)
  endif()
endfunction()

if(NOT DEFINED MICROTASK_LUA_IS_CXX)
  microtask_is_cxx(${MICROTASK_LUA_TARGET} MICROTASK_LUA_IS_CXX)
endif()
if(NOT TARGET ${MICROTASK_LUA_TARGET})
  message(WARNING "MICROTASK_LUA_TARGET names '${MICROTASK_LUA_TARGET}', which is no target here yet")
endif()
message(STATUS "microtask uses the target ${MICROTASK_LUA_TARGET}, "
               "with MICROTASK_LUA_IS_CXX=${MICROTASK_LUA_IS_CXX}")
if(NOT MICROTASK_LUA_IS_CXX)
  return()
endif()

# scripts/check-install fails to link if one is missing.
set(functions
    luaL_addlstring luaL_addstring luaL_addvalue luaL_argerror luaL_buffinit luaL_checkany
    luaL_checkinteger luaL_checklstring luaL_checknumber luaL_checkoption luaL_checkstack
    luaL_checktype luaL_checkudata luaL_checkversion_ luaL_error luaL_execresult
    luaL_getmetafield luaL_getsubtable
    luaL_gsub luaL_loadbufferx luaL_newmetatable luaL_newstate luaL_optnumber luaL_prepbuffsize
    luaL_pushresult luaL_ref luaL_setfuncs luaL_setmetatable luaL_testudata luaL_tolstring
    luaL_typeerror
    luaL_where lua_absindex lua_callk lua_checkstack lua_close lua_concat lua_copy lua_createtable
    lua_dump lua_error lua_gc lua_getallocf lua_getfield lua_getglobal lua_gethook lua_gethookcount
    lua_gethookmask lua_getinfo lua_getiuservalue lua_getlocal lua_getmetatable lua_getstack lua_gettop
    lua_getupvalue lua_iscfunction lua_isinteger lua_isstring lua_isuserdata lua_isyieldable lua_newthread
    lua_newuserdatauv lua_next lua_pcallk lua_pushboolean lua_pushcclosure lua_pushfstring
    lua_pushinteger lua_pushlightuserdata lua_pushlstring lua_pushnil lua_pushnumber lua_pushstring
    lua_pushthread lua_pushvalue lua_pushvfstring lua_rawequal lua_rawget lua_rawgeti lua_rawgetp
    lua_rawlen lua_rawset lua_rawseti lua_rawsetp lua_resume lua_rotate lua_setallocf lua_setfield
    lua_sethook lua_setiuservalue lua_setlocal lua_setmetatable lua_settable lua_settop
    lua_setupvalue lua_status lua_toboolean lua_tocfunction lua_toclose lua_tointegerx lua_tolstring
    lua_tonumberx lua_topointer lua_tothread lua_touserdata lua_type lua_typename lua_xmove
    lua_yieldk luaopen_base luaopen_coroutine)
list(TRANSFORM functions REPLACE ".+" "#define \\0 (*microtask_\\0)" OUTPUT_VARIABLE renames)
list(TRANSFORM functions REPLACE ".+" "BRIDGE(\\0)" OUTPUT_VARIABLE pointers)
list(JOIN renames "\n" renames)
list(JOIN pointers "\n" pointers)
configure_file(${CMAKE_CURRENT_LIST_DIR}/lua_bridge.h.in lua_bridge.h @ONLY)
configure_file(${CMAKE_CURRENT_LIST_DIR}/lua_bridge.cpp.in lua_bridge.cpp @ONLY)

enable_language(CXX)
target_sources(microtask PRIVATE ${PROJECT_BINARY_DIR}/lua_bridge.cpp)
target_compile_definitions(microtask PRIVATE MICROTASK_LUA_BRIDGE)

# The host must read lua.h before our header can put it inside extern "C".
file(CONFIGURE OUTPUT include/microtask.h
     CONTENT "#include <lua.h>\n#include \"${PROJECT_SOURCE_DIR}/csrc/include/microtask.h\"\n")
target_include_directories(microtask BEFORE INTERFACE
                           $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
