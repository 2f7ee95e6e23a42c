rockspec_format = "3.0"
package = "microtask-io"
version = "scm-1"

-- This file is for `luarocks make` in a checkout. scripts/pack writes those that fetch a source.
source = { url = "git+file://." }

description = {
  summary = "Files, sockets, TLS, child processes, fetch and JSON for microtask",
  license = "MIT",
  labels = { "async", "http", "network" },
}

dependencies = { "lua >= 5.4, < 5.6", "microtask", "luv >= 1.44.2" }

supported_platforms = { "linux" }

external_dependencies = {
  BROTLI = { header = "brotli/decode.h", library = "brotlidec" },
  -- LuaRocks 3.8 would not find the header, which Debian has in a folder for each architecture.
  CURL = { library = "curl" },
  IDN2 = { header = "idn2.h", library = "idn2" },
  OPENSSL = { header = "openssl/ssl.h", library = "ssl" },
  ZLIB = { header = "zlib.h", library = "z" },
}

local function compile(source, libraries)
  return ("$(CC) $(CFLAGS) $(LIBFLAG) -fno-plt -I'$(LUA_INCDIR)' csrc/io/%s.c -o %s.so"):format(source, source:match "%w+$")
    .. libraries
end

local function with(name, libraries)
  return (" -I'$(@_INCDIR)' -L'$(@_LIBDIR)' -Wl,-rpath,'$(@_LIBDIR)' "):gsub("@", name) .. libraries
end

-- A signal handler, a thread that looks up a name, and what OpenSSL keeps, may outlive the state
-- that loaded their module.
local stay = " -Wl,-z,nodelete"
local decoders = with("ZLIB", "-lz") .. with("BROTLI", "-lbrotlidec")

-- The builtin type would install all of lua/, which holds the modules of every rock.
build = {
  type = "command",
  build_command = (compile("posix/posix", " -pthread" .. stay) .. " && ")
    .. (compile("fetch/curl", with("CURL", "-lcurl") .. decoders .. stay) .. " && ")
    .. (compile("tls/openssl", with("OPENSSL", "-lssl -lcrypto") .. with("IDN2", "-lidn2") .. stay) .. " && ")
    .. (compile("message/fields", "") .. " && ")
    .. compile("json/codec", " -lm"),
  install_command = "mkdir -p '$(LUADIR)/microtask' && cp -R lua/microtask/io '$(LUADIR)/microtask'",
  install = {
    lib = {
      ["microtask.io.curl"] = "curl.so",
      ["microtask.io.fields"] = "fields.so",
      ["microtask.io.openssl"] = "openssl.so",
      ["microtask.io.posix"] = "posix.so",
      ["microtask.io.codec"] = "codec.so",
    },
  },
  copy_directories = {},
}
