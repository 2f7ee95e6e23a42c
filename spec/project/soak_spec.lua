local microtask = require "microtask"
local support = require "spec.support.init"

local SOAK = "spec/support/soak.lua"

describe("every public operation, repeated in a scope that stays open", function()
  for way, command in pairs {
    ["in plain Lua"] = support.lua,
    ["under the command"] = support.command,
  } do
    it("keeps memory flat " .. way .. " #large", function()
      local result = support.shell(("%s %s %d 2000"):format(command, SOAK, #way))
      assert.equal("done\n", result.stdout .. result.stderr)
    end)
  end

  -- A sanitizer keeps freed memory for itself, and has its own check for leaks.
  if not support.isSanitized then
    it("keeps memory and descriptors flat for I/O #large", function()
      local directory <close> = support.directory()
      local result = support.shell(
        ("%s spec/support/soak_io.lua %s 1200"):format(support.command, directory.path)
      )
      assert.equal("done\n", result.stdout .. result.stderr)
    end)
  end

  it("is in the soak, unless it only reads or configures, or runs the loop", function()
    local exempt =
      "version now inspect dump loopStats currentRealm mainRealm defaultQueue configure run step"
    local source = support.readFile(SOAK)
    for name in pairs(microtask) do
      local pattern = "%f[%w]" .. name .. "%f[%W]"
      assert(exempt:find(pattern) or source:find("microtask%." .. pattern), name)
    end
  end)
end)
