-- For `allocation.c`: wherever memory runs out, no waiter, message or permit is lost.
local microtask = require "microtask"
local Channel, Promise = microtask.Channel, microtask.Promise

local function ignore() end

for _, event in ipairs { "suppressedError", "unhandledRejection", "uncaughtError" } do
  microtask.on(event, ignore)
end

local COUNT = 12
local realm = microtask.Realm.new()
local buffered, other, selected, closed =
  Channel.new(4), Channel.new(), Channel.new(), Channel.new()
local full, semaphore = Channel.new(), microtask.Semaphore.new(1)
local scope, ended = microtask.CancelScope.new()
local generator = microtask.asyncGenerator(function()
  for item = 1, COUNT do
    microtask.yield(item)
  end
end)()

--- The lists are made in advance, so that filling them needs no memory.
local function newList(make)
  local list = {}
  for index = 1, COUNT do
    list[index] = make and make(index) or false
  end
  return list
end

local function keep(promise)
  promise:catch(ignore)
  return promise
end

local channels, receives, requests = { other, selected }, newList(), newList()
local selects, wasSent, isClosed, isCancelled = newList(), newList(), false, false
local sends = newList(function(index)
  return keep(buffered:send(index))
end)
local waiters = newList(function(index)
  return keep(index % 2 == 0 and Channel.select { closed, other } or closed:receive())
end)
local refused = newList(function(index)
  return keep(full:send(index))
end)
local users = newList(function()
  return microtask.spawn(function()
    local _ <close> = microtask.await(semaphore:acquire())
    microtask.await(microtask.nextTurn())
  end)
end)
local stopped = newList(function(index)
  return scope:spawn(function()
    return microtask.cancellable(function()
      return index % 2 == 0 and error or ignore
    end),
      microtask.await(Channel.select { other })
  end)
end)
scope:finish(Promise.all(stopped))

local function receiveInto(index)
  receives[index] = buffered:receive()
end

local function work()
  for index = 1, COUNT do
    if index % 2 == 0 then
      realm:call(receiveInto, index)
    else
      receives[index] = Channel.select { other, buffered }
    end
    selects[index] = Channel.select(channels)
    wasSent[index] = selected:trySend(index)
    requests[index] = generator:next()
  end
  isClosed = true
  closed:close()
  full:close()
  isCancelled = true
  scope:cancel()
  microtask.run()
end

local function assertSettled(name, promises)
  for index, promise in ipairs(promises) do
    assert(not promise or promise:status() ~= "pending", name .. " " .. index .. " is pending")
  end
end

local function checkMessages()
  local seen = {}
  for _, promise in ipairs(receives) do
    seen[promise and select(2, promise:status()) or false] = true
  end
  for message in buffered.tryReceive, buffered do
    seen[message] = true
  end
  for index, promise in ipairs(sends) do
    assert(promise:status() == "rejected" or seen[index], "message " .. index .. " is lost")
    assert(not wasSent[index] or select(2, selects[index]:status()) == index, "a select has lost")
  end
  for index = 1, COUNT do
    selected:trySend(index)
  end
  assertSettled("select", selects)
end

local function check()
  requests[#requests + 1] = generator:next()
  -- Either call may have failed before it had done anything, and its caller then knows.
  if not (isClosed and closed:receive():status() == "fulfilled") then
    closed:close()
  end
  if not (isClosed and full:send(0):status() == "rejected") then
    full:close()
  end
  if not (isCancelled and scope:isCancelled()) then
    scope:cancel()
  end
  microtask.run()
  collectgarbage()
  microtask.run()
  checkMessages()
  for name, list in pairs {
    waiter = waiters,
    sender = refused,
    user = users,
    call = stopped,
    request = requests,
    scope = { ended },
  } do
    assertSettled(name, list)
  end
  assert(semaphore:acquire():status() == "fulfilled", "the permit is lost")
  microtask.run()
end

return work, check
