rockspec_format = "3.0"
package = "microtask-http"
version = "scm-1"

-- This file is for `luarocks make` in a checkout. scripts/pack writes those that fetch a source.
source = { url = "git+file://." }

description = {
  summary = "An HTTP server, a router and WebSockets for microtask",
  license = "MIT",
  labels = { "async", "http", "web" },
}

dependencies = { "lua >= 5.4, < 5.6", "microtask", "microtask-io" }

supported_platforms = { "linux" }

-- llhttp is no library on Debian 12, so scripts/find-llhttp looks for that. In a source rock it
-- finds the sources that scripts/pack has put into build/llhttp.
external_dependencies = {
  BROTLI = { header = "brotli/encode.h", library = "brotlienc" },
  NGHTTP2 = { header = "nghttp2/nghttp2.h", library = "nghttp2" },
  OPENSSL = { header = "openssl/evp.h", library = "crypto" },
  ZLIB = { header = "zlib.h", library = "z" },
}

local function with(name, libraries)
  return (" -I'$(@_INCDIR)' -L'$(@_LIBDIR)' -Wl,-rpath,'$(@_LIBDIR)' "):gsub("@", name) .. libraries
end

-- The builtin type would install all of lua/, which holds the modules of every rock.
build = {
  type = "command",
  build_command = "mkdir -p build && sh scripts/find-llhttp build/llhttp >build/llhttp.arguments"
    .. " && $(CC) $(CFLAGS) $(LIBFLAG) -fno-plt -fvisibility=hidden -I'$(LUA_INCDIR)' csrc/http/wire.c"
    .. " @build/llhttp.arguments -o wire.so"
    .. with("OPENSSL", "-lcrypto")
    .. " && $(CC) $(CFLAGS) $(LIBFLAG) -fno-plt -fvisibility=hidden -I'$(LUA_INCDIR)' csrc/http/h2/nghttp2.c"
    .. " -o nghttp2.so"
    .. with("NGHTTP2", "-lnghttp2")
    .. " && $(CC) $(CFLAGS) $(LIBFLAG) -fno-plt -I'$(LUA_INCDIR)' csrc/http/encoder.c -o encoder.so"
    .. with("ZLIB", "-lz")
    .. with("BROTLI", "-lbrotlienc"),
  install_command = "mkdir -p '$(LUADIR)/microtask' && cp -R lua/microtask/http '$(LUADIR)/microtask'",
  install = {
    lib = {
      ["microtask.http.encoder"] = "encoder.so",
      ["microtask.http.nghttp2"] = "nghttp2.so",
      ["microtask.http.wire"] = "wire.so",
    },
  },
  copy_directories = {},
}
