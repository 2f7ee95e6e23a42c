-- Child processes, signals, the standard streams, and exiting.

local MAX_DESCRIPTOR = require("microtask.io.net.address").MAX_DESCRIPTOR
local children = require "microtask.io.process.child"
local errors = require "microtask.io.errors"
local lend = require "microtask.io.stream.lend"
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local newStandard = require "microtask.io.backend.standard"
local processes = require "microtask.io.backend.processes"
local signals = require "microtask.io.backend.signals"
local start = require "microtask.io.start"
local streams = require "microtask.io.stream"

local await, check, isCString = microtask.await, lowlevel.check, lowlevel.check.isCString
local rules = check.rules

local ENV_EXPECTED = "a table from names to strings expected, with no NUL byte"
local STDIO_MODES = { pipe = true, inherit = true, ignore = true }

---@class microtask.ChildOptions
---@field cwd string?
---@field env table<string, string>? in the place of this process's environment
---@field killAfterMs number? from SIGTERM to SIGKILL; 500 by default
---@field terminal boolean? it stays in our process group, and so can open the terminal

---@class microtask.RunOptions: microtask.ChildOptions
---@field stdin string?
---@field maxBytes number? of each output

---@alias microtask.Stdio "pipe"|"inherit"|"ignore"|microtask.Stream

---@class microtask.SpawnOptions: microtask.ChildOptions
---@field stdin microtask.Stdio?
---@field stdout microtask.Stdio?
---@field stderr microtask.Stdio?
---@field descriptors integer[]? of ours, which the child has as 3, 4 and so on

---@class microtask.RunResult: microtask.Exit
---@field stdout string
---@field stderr string

---@param argv any
---@return string? problem
local function findArgvProblem(argv)
  local length, problem = lowlevel.listLength(argv)
  if not length or length == 0 then
    return ("%s; no shell is used, so write { 'ls', '-l' }"):format(problem or "the list is empty")
  end
  for index = 1, length do
    if not isCString(argv[index]) then
      return ("item %d must be a string with no NUL byte"):format(index)
    end
  end
end

---@type microtask.Rule
local function listEnvironment(env)
  if type(env) ~= "table" then
    return ENV_EXPECTED
  end
  local entries = {}
  for name, value in pairs(env) do
    if not (isCString(name) and name:find "^[^=]+$" and isCString(value)) then
      return ENV_EXPECTED
    end
    entries[#entries + 1] = name .. "=" .. value
  end
  table.sort(entries)
  return nil, entries
end

local STDIO = rules.expect("'pipe', 'inherit', 'ignore' or a stream", function(value)
  return STDIO_MODES[value] or streams.is(value)
end)
local CHILD_OPTIONS = {
  cwd = rules.cString,
  env = listEnvironment,
  killAfterMs = { rules.nonNegative, default = 500 },
  terminal = rules.type "boolean",
}
local RUN_OPTIONS = check.extend(CHILD_OPTIONS, {
  stdin = rules.type "string",
  maxBytes = { rules.count(0), default = streams.MAX_BYTES },
})
local SPAWN_OPTIONS = check.extend(CHILD_OPTIONS, {
  stdin = STDIO,
  stdout = STDIO,
  stderr = STDIO,
  descriptors = rules.list("a list of descriptors", function(item)
    return math.type(item) and item % 1 == 0 and item >= 0 and item <= MAX_DESCRIPTOR
  end),
})

--- A child need not read all of its input, so a broken pipe is no failure.
---@param child microtask.Child
---@param input string?
---@param limit {maxBytes: number}
---@return table
local function communicate(child, input, limit)
  if input then
    child.stdin:write(input):catch(errors.ignore)
    child.stdin:shutdown():catch(errors.ignore)
  end
  local parts = await(
    microtask.Promise.all { child.stdout:readAll(limit), child.stderr:readAll(limit), child:wait() }
  )
  local exit = parts[3]
  return {
    ok = exit.ok,
    code = exit.code,
    signal = exit.signal,
    stdout = parts[1],
    stderr = parts[2],
  }
end

---@param launch table a `microtask.Launch` with the options of `run`
---@return table
local function runToEnd(launch)
  lowlevel.checkpoint()
  local child <close> = children.start(launch, true)
  local result = communicate(child, launch.stdin, { maxBytes = launch.maxBytes })
  children.release(child)
  return result
end

---@class microtask.process
---@field stdin microtask.Stream
---@field stdout microtask.Stream
---@field stderr microtask.Stream
local process = {}

---@param argv string[]
---@param options? microtask.RunOptions
---@return microtask.Promise<microtask.RunResult> result
---@nodiscard
function process.run(argv, options, ...)
  check.noOptions("run", 3, ...)
  local launch = check.options("run", 2, check.default(options, {}), RUN_OPTIONS)
  local problem = findArgvProblem(argv)
  check.that("run", 1, not problem, problem or "")
  launch.argv, launch.stdio = argv, { launch.stdin and "pipe" or "ignore", "pipe", "pipe" }
  return start(runToEnd, launch)
end

---@param argv string[]
---@param options? microtask.SpawnOptions
---@return microtask.Child
function process.spawn(argv, options, ...)
  check.noOptions("spawn", 3, ...)
  local launch = check.options("spawn", 2, check.default(options, {}), SPAWN_OPTIONS)
  local problem = findArgvProblem(argv)
  check.that("spawn", 1, not problem, problem or "")
  launch.argv, launch.stdio = argv, {}
  local lent = {}
  for index, name in ipairs(processes.STREAMS) do
    local given = launch[name] or "pipe"
    if streams.is(given) then
      launch.stdio[index], problem = lend(given --[[@as microtask.Stream]], name == "stdin")
      check.that("spawn", name, not problem, problem or "")
      lent[given] = true
    else
      launch.stdio[index] = given
    end
  end
  local hasStarted, result = pcall(children.start, launch)
  for stream in pairs(lent) do
    if stream.transport.endLoan and stream.transport:endLoan(hasStarted) then
      stream:close()
    end
  end
  if not hasStarted then
    error(result, 0)
  end
  return result
end

--- As in Node, a listener does not keep the loop alive.
---@param signal string such as "SIGTERM"
---@param listener fun(signal: string)
---@return fun() remove
function process.onSignal(signal, listener, ...)
  check.noOptions("onSignal", 3, ...)
  local number = signals.numbers[signal]
  check.that("onSignal", 1, number, signals.EXPECTED)
  check.callable("onSignal", 2, listener)
  local listening = signals.listen(number, lowlevel.inOwnRealm(listener))
  return function()
    lowlevel.close(listening)
  end
end

--- Unwinds the script, and then ends the process. What it has written to files and to its
--- standard outputs is not withdrawn.
---@param status? integer 0 by default
function process.exit(status, ...)
  check.noOptions("exit", 2, ...)
  status = check.default(status, 0)
  local isStatus = math.type(status) and math.tointeger(status) and status >= 0 and status <= 255
  check.that("exit", 1, isStatus, "whole number from 0 to 255 expected")
  local exit = lowlevel.findExit()
    or error("process.exit works only under the microtask command, and not in a worker", 2)
  exit(math.tointeger(status) --[[@as integer]])
end

-- Each of these streams takes a descriptor, so it is opened at its first use. It is no realm's.
return setmetatable(process, {
  __index = function(_, key)
    if key == "stdin" or key == "stdout" or key == "stderr" then
      process[key] = streams.new(newStandard(key), nil, true)
      return process[key]
    end
  end,
})
