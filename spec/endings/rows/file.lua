local echoes = require "spec.endings.echoes"
local fs = require "microtask.fs"
local microtask = require "microtask"

local await = microtask.await

local BYTES = ("x"):rep(1 << 19)

return {
  mayBeDropped = true,
  open = function(use)
    return await(fs.open(use.setting.folder .. "/data", "r+"))
  end,
  close = function(file)
    return file:close()
  end,
  probe = function(file)
    local mark = echoes.newMark()
    await(file:seek "set")
    await(file:write(mark))
    await(file:seek "set")
    assert(await(file:read(#mark)) == mark, "the file has lost a write")
    return true
  end,
  works = {
    ["waiting to read"] = function(file, use)
      use:track("the read", file:readAll())
    end,
    ["writes, a seek and a sync"] = function(file, use)
      use:track("the first write", file:write(BYTES))
      use:track("the seek", file:seek "set")
      use:track("the second write", file:write "behind it")
      use:track("the sync", file:sync())
    end,
    ["seeks and reads"] = function(file, use)
      use:loop("the seeks and reads", function()
        await(file:seek "set")
        await(file:read(1))
      end)
    end,
    ["waiting for whole files"] = function(_, use)
      local data, copy = use.setting.folder .. "/data", use.setting.folder .. "/copy"
      use:track("writeFile", fs.writeFile(copy, BYTES))
      use:track("appendFile", fs.appendFile(copy, BYTES))
      use:track("copyFile", fs.copyFile(data, copy))
      use:track("readFile", fs.readFile(data))
    end,
  },
}
