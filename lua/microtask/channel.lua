-- Channels. A message moves only when both sides' promises can be settled, so none is ever lost.

require "microtask.claim"()
local check = require "microtask.check"
local core = require "microtask.core"
local waitlist = require "microtask.waitlist"

local cancellable = core.cancellable

---@class microtask.Channel
---@field package capacity number
---@field package buffer table<integer, any> messages `first` to `last`
---@field package first integer
---@field package last integer
---@field package senders microtask.Waitlist
---@field package receivers microtask.Waitlist
---@field package isClosed boolean
local Channel = {}
local channelMeta = { __name = "Channel", __index = Channel }

---@param capacity? number
---@return microtask.Channel
local function new(capacity)
  capacity = check.default(capacity, 0)
  check.count("Channel.new", 1, capacity, 0)
  return setmetatable({
    capacity = capacity,
    buffer = {},
    first = 1,
    last = 0,
    senders = waitlist.new(),
    receivers = waitlist.new(),
    isClosed = false,
  }, channelMeta)
end

---@return microtask.Error
local function closedError()
  return core.newError("ClosedError", "the channel is closed")
end

---@param channel microtask.Channel
---@param message any
local function store(channel, message)
  channel.last = channel.last + 1
  channel.buffer[channel.last] = message
end

--- Takes the oldest message, which makes room for that of the oldest waiting sender.
---@param channel microtask.Channel
---@return any message nil if there is none
local function take(channel)
  local sender = waitlist.take(channel.senders)
  if sender then
    store(channel, sender.message)
    sender.resolve()
  end
  local message = channel.buffer[channel.first]
  if message ~= nil then
    channel.buffer[channel.first], channel.first = nil, channel.first + 1
  end
  return message
end

--- Cancelling it withdraws the message.
---@param message any
---@return microtask.Promise
function Channel:send(message)
  check.self("send", self, channelMeta)
  check.that("send", 1, message ~= nil, "a channel cannot carry nil")
  return cancellable(function(resolve, reject)
    if self.isClosed then
      return reject(closedError())
    end
    local receiver = waitlist.take(self.receivers)
    if receiver then
      receiver.resolve(message)
    elseif self.last - self.first + 1 < self.capacity then
      store(self, message)
    else
      return waitlist.join(self.senders, { message = message, resolve = resolve, reject = reject })
    end
    resolve()
  end)
end

--- Cancelling it takes no message.
---@return microtask.Promise
function Channel:receive()
  check.self("receive", self, channelMeta)
  return cancellable(function(resolve)
    local message = take(self)
    if message == nil and not self.isClosed then
      return waitlist.join(self.receivers, { resolve = resolve })
    end
    resolve(message)
  end)
end

function Channel:close()
  check.self("close", self, channelMeta)
  self.isClosed = true
  for receiver in waitlist.take, self.receivers do
    receiver.resolve(nil)
  end
  for sender in waitlist.take, self.senders do
    sender.reject(closedError())
  end
end

channelMeta.__close = Channel.close

--- A message comes before the news that another channel is closed.
---@param channels microtask.Channel[]
---@return any message, microtask.Channel? channel
local function takeFromAny(channels)
  local closed
  for _, channel in ipairs(channels) do
    local message = take(channel)
    if message ~= nil then
      return message, channel
    end
    closed = closed or channel.isClosed and channel or nil
  end
  return nil, closed
end

---@param channels microtask.Channel[]
---@param resolve function
---@return fun() leaveAll
local function waitForAny(channels, resolve)
  local leavers = {}
  local function leaveAll()
    for _, leave in ipairs(leavers) do
      leave()
    end
  end
  for index, channel in ipairs(channels) do
    leavers[index] = waitlist.join(channel.receivers, {
      resolve = function(message)
        leaveAll()
        resolve(message, channel)
      end,
    })
  end
  return leaveAll
end

--- Cancelling it takes no message.
---@param channels microtask.Channel[]
---@return microtask.Promise
local function select(channels)
  local length, problem = core.listLength(channels)
  check.that("Channel.select", 1, length and length > 0, problem or "the list is empty")
  for index = 1, length do
    check.instance("Channel.select", 1, channels[index], channelMeta)
  end
  return cancellable(function(resolve)
    local message, channel = takeFromAny(channels)
    if not channel then
      return waitForAny(channels, resolve)
    end
    resolve(message, channel)
  end)
end

---@param value any
---@return boolean
local function is(value)
  return getmetatable(value) == channelMeta
end

return { new = new, select = select, is = is }
