-- Finding the addresses of a host. Each name that is being looked up has a thread, which goes on
-- until the resolver answers, even when nobody waits for it any more.

local Readiness = require "microtask.io.backend.readiness"
local errors = require "microtask.io.errors"
local failures = require "microtask.io.backend.failures"
local handles = require "microtask.io.backend.handles"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local openssl = require "microtask.io.openssl"
local posix = require "microtask.io.posix"

-- Past this many, names wait their turn.
local MAX_THREADS = 128
local MAX_NAME_BYTES = 255
local NUMBERS_ONLY = { socktype = "stream", numerichost = true }

--- It gets the addresses, or else an errno or a message.
---@alias microtask.LookupWaiter fun(found: string[]?, problem: integer|string|nil)

--- All the calls that wait for one name, so that a name that hangs takes one thread.
---@class (private) microtask.Question
---@field name string
---@field waiters microtask.LookupWaiter[] the oldest first
---@field place integer? in the queue, until it has a thread

---@type table<string, microtask.Question>
local questions = {}
---@type table<integer, microtask.Question> with a hole for each that was withdrawn
local queue, first, last, threadCount = {}, 1, 0, 0

local lookups = {}

---@param question microtask.Question
---@param found string[]?
---@param problem integer|string|nil
local function answer(question, found, problem)
  questions[question.name] = nil
  for _, waiter in ipairs(question.waiters) do
    lowlevel.queueCompletion(waiter, found, problem)
  end
end

local startQueued

---@param question microtask.Question
local function start(question)
  local lookup = posix.newLookup(question.name)
  local descriptor, errno = lookup:start()
  if not descriptor then
    lookup:close()
    return answer(question, nil, errno)
  end
  local readiness = Readiness.new("lookup " .. question.name, descriptor)
  threadCount = threadCount + 1
  readiness:start(function()
    threadCount = threadCount - 1
    readiness:close()
    answer(question, lookup:readResult())
    lookup:close()
    startQueued()
  end)
end

function startQueued()
  while first <= last and threadCount < MAX_THREADS do
    local question = queue[first]
    queue[first], first = nil, first + 1
    if question then
      question.place = nil
      start(question)
    end
  end
end

---@param name string
---@param waiter microtask.LookupWaiter
---@return fun() withdraw
local function ask(name, waiter)
  local question = questions[name]
  if not question then
    last = last + 1
    question = { name = name, waiters = {}, place = last }
    questions[name], queue[last] = question, question
  end
  local waiters = question.waiters
  waiters[#waiters + 1] = waiter
  startQueued()
  return function()
    for index = #waiters, 1, -1 do
      if waiters[index] == waiter then
        table.remove(waiters, index)
      end
    end
    if question.place and #waiters == 0 then
      questions[name], queue[question.place] = nil, nil
    end
  end
end

--- The resolver knows an international name by its ASCII form.
---@param what string
---@param host string
---@return string name
local function toName(what, host)
  local name, problem = host, nil ---@type string?, string?
  if host:find "[\128-\255]" then
    name, problem = openssl.toAscii(host)
  end
  if not name or name == "" or #name > MAX_NAME_BYTES then
    error(errors.new(what, "EINVAL", problem or "a host's name has 1 to 255 bytes"))
  end
  return name
end

---@param what string
---@param found string[]?
---@param problem integer|string|nil
---@return string[] addresses a list of the caller's own, with no repeats
local function readAnswer(what, found, problem)
  if type(problem) == "number" then
    error(failures.fromErrno(what, problem))
  end
  local addresses, seen = {}, {}
  for _, address in
    ipairs(failures.check(what, found, problem --[[@as string?]]))
  do
    addresses[#addresses + 1] = not seen[address] and address or nil
    seen[address] = true
  end
  return addresses
end

--- Awaits the addresses. One in numbers needs no resolver, and so no thread.
---@param what string
---@param host string
---@return string[] addresses
function lookups.find(what, host)
  local name = toName(what, host)
  local numeric = handles.uv.getaddrinfo(name, nil, NUMBERS_ONLY)
  if numeric then
    return { numeric[1].addr }
  end
  local wait = { what = what, site = lowlevel.callSite() }
  wait.promise = microtask.cancellable(function(resolve)
    local withdraw = ask(name, function(found, problem)
      lowlevel.endWait(wait)
      resolve(found, problem)
    end)
    lowlevel.beginWait(wait)
    return function()
      lowlevel.endWait(wait)
      withdraw()
    end
  end)
  return readAnswer(what, microtask.await(wait.promise))
end

--- The first address of a host of this machine. It does not wait for the loop.
---@param what string
---@param host string
---@return string address, "inet"|"inet6" family
function lookups.findOwn(what, host)
  handles.checkOpen()
  local lookup = posix.newLookup(toName(what, host))
  lookup:run()
  local address = readAnswer(what, lookup:readResult())[1]
  return address, address:find ":" and "inet6" or "inet"
end

return lookups
