local support = require "spec.support.init"

local function sorted(list)
  table.sort(list)
  return list
end

describe("the lists of what the project holds", function()
  it("the type definitions have the C module's functions, and no others", function()
    local function functionsOf(module, prefix, names)
      prefix, names = prefix or "", names or {}
      for name, value in pairs(module) do
        names[#names + 1] = type(value) == "function" and prefix .. name or nil
        if type(value) == "table" and name ~= "shared" and name ~= "loaders" then
          functionsOf(value, prefix .. name .. ".", names)
        end
      end
      return sorted(names)
    end
    assert.same(
      functionsOf((require "microtask.core")),
      functionsOf(dofile "lua/microtask/types/core.lua")
    )
    for _, name in ipairs {
      "io.curl",
      "io.fields",
      "io.openssl",
      "io.posix",
      "io.codec",
      "http.encoder",
      "http.nghttp2",
      "http.wire",
      "worker.threads",
    } do
      local definitions =
        dofile(("lua/microtask/%s.lua"):format(name:gsub("%.", "/types/"):gsub("^worker/", "")))
      assert.same(functionsOf((require("microtask." .. name))), functionsOf(definitions))
    end
  end)

  it("the rockspecs install every file of lua/, once", function()
    local installed = {}
    for _, path in ipairs(support.lines "ls rockspec/*.rockspec") do
      local rockspec = {}
      assert(loadfile(path, "t", rockspec))()
      local build = rockspec.build.platforms and rockspec.build.platforms.unix or rockspec.build
      local folder = support.lines("mktemp -d")[1]
      assert(os.execute((build.install_command:gsub("%$%(LUADIR%)", folder))))
      local files = support.lines(("find %s -type f -printf 'lua/%%P\n'"):format(folder))
      assert(os.execute("rm -r " .. folder))
      table.move(files, 1, #files, #installed + 1, installed)
    end
    assert.same(sorted(support.lines "find lua -type f"), sorted(installed))
  end)
end)
