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

describe("driver.callOutside", function()
  local id = microtask.AsyncLocal.new()

  it("leaves the locals behind, gives every result, and comes back", function()
    id:run("inside", function()
      local results = table.pack(driver.callOutside(function(...)
        return id:get(), ...
      end, 1, nil))
      assert.same({ nil, 1, nil, n = 3 }, results)
      assert.equal("inside", id:get())
    end)
  end)

  it("passes an error on, and comes back", function()
    id:run("inside", function()
      local reason = {}
      assert.equal(reason, select(2, pcall(driver.callOutside, error, reason)))
      assert.equal("inside", id:get())
    end)
  end)

  it("starts work that the caller's scope and realm do not end", function()
    local plugin = microtask.Realm.new {
      globals = { outside = driver.callOutside, hostSleep = microtask.sleep },
    }
    local slept = plugin:eval [[ return outside(hostSleep, 1) ]]
    plugin:close()
    assert.equal("fulfilled", microtask.await(microtask.Promise.allSettled { slept })[1].status)
  end)
end)

describe("polling.beginClosing", function()
  it("keeps what is queued afterwards out of the report", function()
    local result = support.script [[
      local microtask = require "microtask"
      microtask.setTimeout(print, 1)
      require("microtask.core").polling.beginClosing()
      microtask.setTimeout(print, 1)
      microtask.queueMicrotask(print)
    ]]
    support.contains(result.stderr, "work left (1 timer)")
  end)
end)
