local core = require "microtask.core"
local microtask = require "microtask"
local support = require "spec.support.init"

local driver = core.driver

describe("a completion", function()
  it("runs although the realm that queued it has closed, and can start work", function()
    local log, note = support.journal()
    local function queue(word)
      driver.queueCompletion(microtask.setImmediate, note, word)
    end
    local plugin = microtask.Realm.new { globals = { queue = queue } }
    local function closeAndQueue()
      plugin:close()
      queue "after"
    end
    plugin.env.closeAndQueue = closeAndQueue
    plugin:eval [[ queue "before" closeAndQueue() ]]
    microtask.run()
    assert.same({ "before", "after" }, log)
  end)

  it("is dropped if its callback is a function of a closed realm", function()
    local log, note = support.journal()
    local plugin = microtask.Realm.new { globals = { note = note } }
    local callback = plugin:eval [[ return function(word) note(word) end ]]
    driver.queueCompletion(callback, "open")
    microtask.run()
    driver.queueCompletion(callback, "before")
    plugin:close()
    driver.queueCompletion(callback, "after")
    microtask.run()
    assert.same({ "open" }, log)
  end)
end)
