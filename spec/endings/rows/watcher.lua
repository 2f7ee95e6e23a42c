local fs = require "microtask.fs"
local lfs = require "lfs"
local microtask = require "microtask"

local function hearsChange(watcher, use)
  assert(lfs.touch(use.setting.folder .. "/data"))
  return not microtask.await(watcher:next()).done
end

return {
  endsWithScope = true,
  open = function(use)
    return fs.watch(use.setting.folder)
  end,
  close = function(watcher)
    return watcher:close()
  end,
  probe = hearsChange,
  works = {
    ["waiting for a change"] = function(watcher, use)
      use:track("the next change", watcher:next())
    end,
    ["changes"] = function(watcher, use)
      use:loop("the changes", function()
        return hearsChange(watcher, use)
      end)
    end,
  },
}
