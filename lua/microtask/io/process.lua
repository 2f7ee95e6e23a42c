-- Child processes, signals and standard input.

require "microtask.claim"()
local check = require "microtask.check"
local children = require "microtask.io.process.child"
local driver = require("microtask.core").driver
local errors = require "microtask.io.errors"
local fileStream = require "microtask.io.backend.file"
local handles = require "microtask.io.backend.handles"
local microtask = require "microtask"
local signals = require "microtask.io.backend.signals"
local socket = require "microtask.io.backend.socket"
local streams = require "microtask.io.stream"
local uv = require("microtask.poller").uv

local await, isCString = microtask.await, check.isCString

local KILL_AFTER_MS = 500
local RUN_OPTIONS = { stdin = true, cwd = true, env = true, killAfterMs = true, maxBytes = true }
local SPAWN_OPTIONS =
  { stdin = true, stdout = true, stderr = true, cwd = true, env = true, killAfterMs = true }
local STDIO_MODES = { pipe = true, inherit = true, ignore = true }

---@param argv any
---@return string? problem
local function findArgvProblem(argv)
  local length, problem = driver.listLength(argv)
  if not length or length == 0 then
    return ("%s; no shell is used, so write { 'ls', '-l' }"):format(problem or "the list is empty")
  end
  for index = 1, length do
    if not isCString(argv[index]) then
      return ("item %d must be a string with no NUL byte"):format(index)
    end
  end
end

---@param env table<string, string>
---@return string[]? entries nil if one is invalid
local function listEnvironment(env)
  local entries = {}
  for name, value in pairs(env) do
    if not (isCString(name) and name:find "^[^=]+$" and isCString(value)) then
      return nil
    end
    entries[#entries + 1] = name .. "=" .. value
  end
  table.sort(entries)
  return entries
end

--- Returns what is wrong instead of raising it, so that the error can point at the caller.
---@param argv any
---@param options table
---@return microtask.Launch launch, (integer|string)? place, string? problem
local function describeLaunch(argv, options)
  local env = type(options.env) == "table" and listEnvironment(options.env) or nil
  local killAfterMs = check.default(options.killAfterMs, KILL_AFTER_MS)
  local launch =
    { argv = argv, cwd = options.cwd, env = env, killAfterMs = killAfterMs, stdio = {} }
  if options.cwd ~= nil and not isCString(options.cwd) then
    return launch, "cwd", "a string with no NUL byte expected"
  elseif options.env ~= nil and not env then
    return launch, "env", "a table from names to strings expected, with no NUL byte"
  elseif not (math.type(killAfterMs) and killAfterMs >= 0) then
    return launch, "killAfterMs", "non-negative number expected"
  end
  return launch, 1, findArgvProblem(argv)
end

local function ignore() end

--- A child need not read all of its input, so a broken pipe is no failure.
---@param child microtask.Child
---@param input string?
---@param limit {maxBytes: number}
---@return table
local function communicate(child, input, limit)
  if input then
    child.stdin:write(input):catch(ignore)
    child.stdin:shutdown():catch(ignore)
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

---@param launch microtask.Launch
---@param input string?
---@param maxBytes number
---@return table
local function runToEnd(launch, input, maxBytes)
  if microtask.isCancelled() then
    await()
  end
  local child <close> = children.start(launch)
  local ok, result = pcall(communicate, child, input, { maxBytes = maxBytes })
  if not ok then
    children.stop(child)
    error(result, 0)
  end
  return result
end

local process = {}

---@param argv string[]
---@param options? table `stdin`, `cwd`, `env`, `killAfterMs` and `maxBytes`
---@return microtask.Promise result `ok`, `code`, `signal`, `stdout` and `stderr`
function process.run(argv, options)
  options = check.options("run", 2, options, RUN_OPTIONS)
  local launch, place, problem = describeLaunch(argv, options)
  local maxBytes = check.default(options.maxBytes, streams.MAX_BYTES)
  check.that("run", place or 1, not problem, problem or "")
  check.optional("run", "stdin", options.stdin, "string")
  check.count("run", "maxBytes", maxBytes, 0)
  launch.stdio = { options.stdin and "pipe" or "ignore", "pipe", "pipe" }
  return driver.noteSite(microtask.spawn(runToEnd, launch, options.stdin, maxBytes))
end

---@param argv string[]
---@param options? table `stdin`, `stdout`, `stderr`, `cwd`, `env` and `killAfterMs`
---@return microtask.Child
function process.spawn(argv, options)
  options = check.options("spawn", 2, options, SPAWN_OPTIONS)
  local launch, place, problem = describeLaunch(argv, options)
  check.that("spawn", place or 1, not problem, problem or "")
  for index, name in ipairs { "stdin", "stdout", "stderr" } do
    launch.stdio[index] = check.default(options[name], "pipe")
    check.that(
      "spawn",
      name,
      STDIO_MODES[launch.stdio[index]],
      "'pipe', 'inherit' or 'ignore' expected"
    )
  end
  return children.start(launch)
end

--- As in Node, a listener does not keep the loop alive.
---@param signal string such as "SIGTERM"
---@param listener fun(signal: string)
---@return fun() remove
function process.onSignal(signal, listener)
  local number = signals.numbers[signal]
  check.that("onSignal", 1, number, signals.EXPECTED)
  check.callable("onSignal", 2, listener)
  local handle, callInContext = handles.adopt(uv.new_signal()), driver.captureContext()
  local function onCompletion()
    return handle:is_closing() or callInContext(listener, signals.names[number])
  end
  local ok, message = handle:start(number, function()
    driver.queueCompletion(onCompletion)
  end)
  if not ok then
    handles.close(handle)
    error(errors.fromLuv("listen for " .. signal, message))
  end
  return function()
    handles.close(handle)
  end
end

---@return microtask.Stream
local function openStandardInput()
  local kind = uv.guess_handle(0)
  if kind == "tty" then
    return socket.stream(handles.adopt(assert(uv.new_tty(0, true))), "r", "stdin")
  end
  return (kind == "file" and fileStream or socket.pipeStream)(0, "r", "stdin")
end

-- `stdin` is opened at first use, because that makes a pipe non-blocking for `io.read` too.
return setmetatable(process, {
  __index = function(_, key)
    if key == "stdin" then
      process.stdin = openStandardInput()
      return process.stdin
    end
  end,
})
