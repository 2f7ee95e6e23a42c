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

--- All the calls that wait for one name, so that a name that hangs takes one thread.
---@class (private) microtask.Question: microtask.FifoEntry
---@field name string
---@field waiters microtask.Fifo of tables with `resolve` and `reject`

---@type table<string, microtask.Question>
local questions = {}
local withoutThread, threadCount = lowlevel.newFifo(), 0

local lookups = {}

---@param question microtask.Question
---@param how "resolve"|"reject"
---@param ... any to resolve: the addresses, or else nil and an errno or a message
local function answer(question, how, ...)
  questions[question.name] = nil
  for waiter in question.waiters.take, question.waiters do
    waiter[how](...)
  end
end

---@param question microtask.Question
---@param raised any
local function fail(question, raised)
  answer(question, "reject", errors.fromRaised("lookup " .. question.name, raised))
end

local startThreads

---@param question microtask.Question
local function startThread(question)
  local lookup = posix.newLookup(question.name)
  local descriptor, errno = lookup:start()
  if not descriptor then
    lookup:close()
    return answer(question, "resolve", nil, errno)
  end
  local readiness = Readiness.new("lookup " .. question.name, descriptor)
  threadCount = threadCount + 1
  readiness:start(function()
    threadCount = threadCount - 1
    readiness:close()
    startThreads()
    answer(question, "resolve", lookup:readResult())
    lookup:close()
  end, function(raised)
    fail(question, raised)
  end)
end

function startThreads()
  while withoutThread.count > 0 and threadCount < MAX_THREADS do
    local question = withoutThread:take()
    local ok, raised = pcall(startThread, question)
    if not ok then
      fail(question, raised)
    end
  end
end

---@param name string
---@param waiter {resolve: function, reject: function}
---@return fun() withdraw
local function ask(name, waiter)
  local question = questions[name]
  if not question then
    question = { name = name, waiters = lowlevel.newFifo() }
    withoutThread:push(question)
    lowlevel.setShared(questions, name, question)
  end
  question.waiters:push(waiter)
  startThreads()
  return function()
    question.waiters:remove(waiter)
    if question.waiters.count == 0 and withoutThread:remove(question) then
      questions[name] = nil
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
  local answered = lowlevel.operation(what, function(resolve, reject)
    return ask(name, { resolve = resolve, reject = reject })
  end)
  return readAnswer(what, microtask.await(answered))
end

--- The first address of a host of this machine. It does not wait for the loop.
---@param what string
---@param host string
---@return string address, "inet"|"inet6" family
function lookups.findOwn(what, host)
  lowlevel.checkOpen()
  local lookup = posix.newLookup(toName(what, host))
  lookup:run()
  local address = readAnswer(what, lookup:readResult())[1]
  return address, address:find ":" and "inet6" or "inet"
end

return lookups
