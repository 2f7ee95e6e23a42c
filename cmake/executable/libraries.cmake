# What the executable holds beside Lua and our own code: `held_libraries`, `held_modules` and
# `llhttp_sources`.
include(ExternalProject)
find_package(Threads REQUIRED)

# Debian's own libcurl would bring in Kerberos, LDAP and SSH. `fetch` gives it the authorities.
set(curl_prefix ${PROJECT_BINARY_DIR}/curl)
ExternalProject_Add(
  curl
  SOURCE_DIR ${CURL_SOURCES}
  PREFIX ${curl_prefix}
  CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${curl_prefix} -DCMAKE_INSTALL_LIBDIR=lib
             "-DCMAKE_C_FLAGS=-O2 -fstack-protector-strong -D_FORTIFY_SOURCE=2 -ffunction-sections"
             -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF -DBUILD_CURL_EXE=OFF
             -DBUILD_TESTING=OFF -DENABLE_MANUAL=OFF -DHTTP_ONLY=ON -DCURL_USE_OPENSSL=ON
             -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none -DCURL_ZLIB=OFF -DCURL_BROTLI=OFF -DCURL_ZSTD=OFF
             -DCURL_USE_LIBPSL=OFF -DCURL_USE_LIBSSH2=OFF -DUSE_LIBIDN2=OFF -DUSE_NGHTTP2=OFF
  BUILD_BYPRODUCTS ${curl_prefix}/lib/libcurl.a)

file(GLOB llhttp_sources ${LLHTTP_SHARE}/llhttp/*.c)

add_library(held_libraries INTERFACE)
add_dependencies(held_libraries curl)
target_compile_definitions(held_libraries INTERFACE LLHTTP_STRICT_MODE=1)
target_include_directories(held_libraries SYSTEM INTERFACE ${curl_prefix}/include ${LLHTTP_SHARE}/include/llhttp)
target_link_libraries(held_libraries INTERFACE ${curl_prefix}/lib/libcurl.a)
foreach(name lua5.4-luv uv_a lua5.4-lpeg ssl crypto idn2 unistring z brotlienc brotlidec brotlicommon nghttp2)
  find_library(${name}_LIBRARY lib${name}.a REQUIRED)
  target_link_libraries(held_libraries INTERFACE ${${name}_LIBRARY})
endforeach()
target_link_libraries(held_libraries INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)

foreach(name argparse dkjson re)
  find_file(${name}_MODULE ${name}.lua PATHS /usr/share/lua/5.4 REQUIRED)
  list(APPEND held_modules ${${name}_MODULE})
endforeach()
