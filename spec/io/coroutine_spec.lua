-- `wrap` closes the variables of a coroutine that has failed, and they cannot await there.
local coroutine = require "microtask.coroutine"
local fs = require "microtask.fs"
local microtask = require "microtask"
local process = require "microtask.process"
local support = require "spec.support.init"

local await = microtask.await

describe("a wrapped coroutine that fails", function()
  it("keeps its error, and its file is still written and closed", function()
    local directory <close> = support.directory()
    local path, opened = directory.path .. "/file", nil
    support.raises(
      "its own",
      coroutine.wrap(function()
        local file <close> = await(fs.open(path, "w"))
        opened = file
        file:write "text"
        error "its own"
      end)
    )
    await(opened:close())
    assert.equal("text", support.readFile(path))
  end)

  it("keeps its cancellation, and its child is still stopped", function()
    local started
    support.cancelAfter(
      await,
      coroutine.wrap(function()
        local child <close> = process.spawn { "sleep", "60" }
        started = child
        await(support.never())
      end)
    )
    assert.equal("SIGTERM", await(started:wait()).signal)
    await(started:close())
  end)
end)
