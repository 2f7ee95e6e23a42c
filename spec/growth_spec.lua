-- Work must grow no faster than the job. Each spec counts what does not depend on the machine.
local microtask = require "microtask"

--- The kilobytes that `work(size)` allocates.
local function allocatedBy(work, size)
  collectgarbage "stop"
  local before = collectgarbage "count"
  work(size)
  local kilobytes = collectgarbage "count" - before
  collectgarbage "restart"
  return kilobytes
end

describe("adding and removing listeners takes linear work", function()
  for name, add in pairs {
    on = function()
      return microtask.on("beforeExit", type)
    end,
    onCompleted = function()
      return microtask.defaultQueue:onCompleted(type)
    end,
  } do
    it("for " .. name, function()
      local function work(size)
        local removers = {}
        for index = 1, size do
          removers[index] = add()
        end
        for _, remove in ipairs(removers) do
          remove()
        end
      end
      assert.is_true(allocatedBy(work, 2000) < 15 * allocatedBy(work, 200))
    end)
  end
end)

describe("nested groups that each leave an operation behind", function()
  it("end with linear work", function()
    local function work(size)
      local channel = microtask.Channel.new()
      local function nest(depth)
        return microtask.group(function()
          channel:receive()
          return depth > 0 and nest(depth - 1)
        end)
      end
      microtask.await(nest(size))
      channel:close()
    end
    assert.is_true(allocatedBy(work, 8000) < 6 * allocatedBy(work, 2000))
  end)
end)
