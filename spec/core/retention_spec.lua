-- What has been delivered, or can never be, must not stay in memory while other things wait.
local microtask = require "microtask"
local support = require "spec.support.init"

local Channel, await, each, run, spawn =
  microtask.Channel, microtask.await, microtask.each, microtask.run, microtask.spawn

local watched

before_each(function()
  watched = setmetatable({}, { __mode = "k" })
end)

local function watch(value)
  watched[value] = true
  return value
end

local function countSurvivors()
  support.kilobytes()
  local count = 0
  for _ in pairs(watched) do
    count = count + 1
  end
  return count
end

describe("each lets go of its last item while it waits", function()
  for name, wrap in pairs {
    ["a channel"] = function(channel)
      return channel
    end,
    ["a receiver"] = function(channel)
      return {
        receive = function()
          return channel:receive()
        end,
      }
    end,
    ["a generator"] = microtask.asyncGenerator(function(channel)
      for item in each(channel) do
        microtask.yield(item)
      end
    end),
  } do
    it("for " .. name, function()
      local channel, count = Channel.new(), 0
      local loop = spawn(function()
        for _ in each { "an outer loop", "goes on" } do
          for item in each(wrap(channel)) do
            count = count + item[1]
          end
          count = count + 100
        end
      end)
      for _ = 1, 3 do
        channel:send(watch { 1 })
        run()
        assert.equal(0, countSurvivors())
      end
      channel:close()
      await(loop)
      assert.equal(203, count)
    end)
  end

  it("but leaves the variables of a caller that is no loop", function()
    local channel = Channel.new(1)
    local step, state = each(channel)
    local kept = {}
    channel:send "next"
    assert.same({ "next", {} }, { step(state, kept), kept })
  end)
end)
