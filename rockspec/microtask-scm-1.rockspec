rockspec_format = "3.0"
package = "microtask"
version = "scm-1"

-- This file is for `luarocks make` in a checkout. scripts/pack writes those that fetch a source.
source = { url = "git+file://." }

description = {
  summary = "An async runtime for Lua 5.4 and 5.5 with JavaScript's promise and microtask model",
  license = "MIT",
  labels = { "async", "promise", "event-loop" },
}

dependencies = { "lua >= 5.4, < 5.6", "lpeg >= 1.0", "argparse >= 0.7", "dkjson >= 2.5" }

local function forPlatform(flags, extension, libraries, install)
  local function compile(source, name)
    return ("$(CC) $(CFLAGS) $(LIBFLAG) %s %s -o %s.%s %s"):format(flags, source, name, extension, libraries)
  end
  return {
    build_command = compile("csrc/microtask.c", "core")
      .. " && "
      .. compile("csrc/worker/threads/threads.c", "threads"),
    install_command = install,
    install = {
      lib = {
        ["microtask.core"] = "core." .. extension,
        ["microtask.worker.threads"] = "threads." .. extension,
      },
    },
  }
end

-- This rock has all of lua/ but the folders of the other two.
local copyOnUnix = "mkdir -p '$(LUADIR)' && cp -R lua/. '$(LUADIR)'"
  .. " && rm -r '$(LUADIR)/microtask/io' '$(LUADIR)/microtask/http'"
local copyOnWindows = [[xcopy lua "$(LUADIR)" /E /I /Q /Y]]
  .. [[ && rmdir /S /Q "$(LUADIR)\microtask\io" "$(LUADIR)\microtask\http"]]

-- The builtin type would install all of lua/, which holds the modules of every rock.
build = {
  type = "command",
  platforms = {
    unix = forPlatform("-pthread -I'$(LUA_INCDIR)'", "so", "-lm -ldl", copyOnUnix),
    windows = forPlatform('-I"$(LUA_INCDIR)"', "dll", '"$(LUA_LIBDIR)/$(LUALIB)"', copyOnWindows),
  },
  install = {
    bin = { microtask = "bin/microtask" },
    conf = {
      "rockspec/start/amend.lua",
      "rockspec/start/cache.lua",
      "rockspec/start/compile.lua",
      "rockspec/start/trees.lua",
    },
    lua = {
      ["microtask.include.api"] = "csrc/include/microtask.h",
      ["microtask.include.module"] = "csrc/include/microtask_module.h",
    },
  },
  copy_directories = {},
}

-- This makes the command start sooner. The files in rockspec/start/ say how.
hooks = {
  platforms = {
    unix = {
      post_install = "'$(LUA)' '$(CONFDIR)/compile.lua' '$(PREFIX)'"
        .. " && '$(LUA)' '$(CONFDIR)/amend.lua' '$(PREFIX)' '$(SCRIPTS_DIR)/microtask'",
    },
  },
}
