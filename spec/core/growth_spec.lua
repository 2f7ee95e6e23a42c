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
  it("end with linear work #large", function()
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

describe("a line whose steady length is a power of two", function()
  it("keeps its order, and gives its memory back #large", function()
    local printed = require("spec.support.init").output [[
      local length, sent, isInOrder = 65536, 0, true
      local channel = microtask.Channel.new(length)
      local function send() sent = sent + 1 channel:send(sent) end
      for _ = 1, 2 * length do send() end
      for expected = 1, 6 * length do
        isInOrder = isInOrder and select(2, channel:receive():status()) == expected
        if expected <= 4 * length then send() end
      end
      print(isInOrder)
      collectgarbage() collectgarbage()
      print(collectgarbage "count" < 1000, microtask.Channel.is(channel))
    ]]
    assert.equal("true\ntrue\ttrue\n", printed)
  end)
end)
