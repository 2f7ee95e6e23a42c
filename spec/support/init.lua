-- What many specs need.
local assert = require "luassert"
local lfs = require "lfs"
local microtask = require "microtask"

local support = {}

support.lua = os.getenv "MICROTASK_LUA" or "lua5.4"
support.executable = os.getenv "MICROTASK_EXECUTABLE"
support.isSanitized = os.getenv "MICROTASK_SANITIZED" ~= nil
support.isLua55 = _VERSION == "Lua 5.5"
support.versionSuffix = _VERSION:gsub("Lua (%d)%.", "_%1_")
support.isWindows = package.config:find "^\\" ~= nil

--- Returns a list and a function that appends to it. `note.later(x)` makes a callback that will.
function support.journal()
  local log = {}
  local note = setmetatable({}, {
    __call = function(_, value)
      log[#log + 1] = value
    end,
  })
  function note.later(value)
    return function()
      note(value)
    end
  end
  return log, note
end

function support.defer(fn)
  return setmetatable({}, { __close = fn })
end

--- Records the first argument of each such event for as long as the result is open.
function support.heard(event)
  local values = {}
  local remove = microtask.on(event, function(value)
    values[#values + 1] = value
  end)
  return setmetatable(values, { __close = remove })
end

--- Has the promise lose a race, and gives it back.
function support.abandon(promise)
  microtask.await(microtask.Promise.race { promise, (microtask.Promise.resolve()) })
  return promise
end

function support.never()
  return (microtask.Promise.withResolvers())
end

function support.reasonOf(promise)
  local ok, reason = pcall(microtask.await, promise)
  assert.is_false(ok, "the promise was fulfilled")
  return reason
end

--- Lets the loop turn that many times. A busy machine makes this longer, and never less thorough.
function support.turns(count)
  for _ = 1, count do
    microtask.await(microtask.nextTurn())
  end
end

--- Runs `fn` in a scope, and cancels that once `wait` has returned. `fn` must still be waiting
--- then, and must fail with the scope's reason.
function support.cancelAfter(wait, fn, ...)
  local scope = microtask.CancelScope.new()
  local call = scope:spawn(fn, ...)
  wait()
  assert.equal("pending", (call:status()))
  scope:cancel()
  assert.equal("AbortError", support.reasonOf(call).name)
end

function support.contains(text, part)
  text = tostring(text)
  assert(text:find(part, 1, true), ("%q is not in:\n%s"):format(part, text), 2)
end

function support.lacks(text, part)
  assert(not tostring(text):find(part, 1, true), ("%q is in:\n%s"):format(part, text), 2)
end

function support.raises(part, fn, ...)
  local ok, message = pcall(fn, ...)
  assert(not ok, "nothing was raised; expected " .. part, 2)
  assert(tostring(message):find(part, 1, true), ("%q is not in: %s"):format(part, message), 2)
  return message
end

--- "file:line" of the caller, or of the line `offset` below.
function support.here(offset)
  local info = debug.getinfo(2, "Sl")
  return ("%s:%d"):format(info.short_src, info.currentline + (offset or 0))
end

function support.kilobytes()
  for _ = 1, 4 do
    collectgarbage()
  end
  return collectgarbage "count"
end

--- Keeps the processor busy, as a long computation would.
function support.spin(ms)
  local deadline = microtask.now() + ms
  repeat
  until microtask.now() >= deadline
end

function support.quote(text)
  if support.isWindows then
    return '"' .. text .. '"'
  end
  return "'" .. text:gsub("'", [['\'']]) .. "'"
end

function support.readFile(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

function support.writeFile(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
  return path
end

local function newTemporaryName()
  return (support.isWindows and os.getenv "TEMP" or "") .. os.tmpname()
end

--- Runs a shell command, and returns its `stdout`, `stderr` and exit `status`.
function support.shell(command)
  local errors = newTemporaryName()
  local line = support.isWindows and "%s 2>%s <NUL" or "{ %s\n} 2>%s </dev/null"
  local pipe = assert(io.popen(line:format(command, errors)))
  local stdout = pipe:read "a"
  local _, how, code = pipe:close()
  local stderr = support.readFile(errors):gsub(support.isWindows and "\r\n" or "\n", "\n")
  os.remove(errors)
  return { stdout = stdout, stderr = stderr, status = how == "exit" and code or 128 + code }
end

function support.lines(command)
  local lines = {}
  for line in support.shell(command).stdout:gmatch "[^\n]+" do
    lines[#lines + 1] = line
  end
  return lines
end

--- Gives busted's `it`, or one that skips its specs if a program is missing.
function support.needing(program, it)
  return support.shell("command -v " .. program).status == 0 and it
    or function(name)
      require("busted").pending(("%s (%s is not on PATH)"):format(name, program))
    end
end

--- A temporary directory that is removed when it is closed.
function support.directory()
  local path = newTemporaryName()
  os.remove(path)
  assert(lfs.mkdir(path))
  local directory = { path = path }
  function directory.write(name, text)
    for slash in name:gmatch "()/" do
      lfs.mkdir(path .. "/" .. name:sub(1, slash - 1))
    end
    return support.writeFile(path .. "/" .. name, text)
  end
  function directory.shell(command)
    return support.shell(("cd %s%s && %s"):format(support.isWindows and "/d " or "", path, command))
  end
  return setmetatable(directory, {
    __close = function()
      support.shell((support.isWindows and "rmdir /s /q " or "rm -rf ") .. path)
    end,
  })
end

support.root = lfs.currentdir()
support.command = support.executable and support.quote(support.executable)
  or support.lua .. " " .. support.quote(support.root .. "/bin/microtask")

local PRELUDE = 'local microtask = require "microtask"; '
  .. "local Promise, async, await = microtask.Promise, microtask.async, microtask.await; "

--- Runs source as script.lua in a Lua of its own, with the usual names defined on its first line.
--- The shell runs `setUp` first.
function support.script(source, setUp)
  local directory <close> = support.directory()
  directory.write("script.lua", PRELUDE .. source)
  return directory.shell((setUp or "") .. support.lua .. " script.lua")
end

--- The same, for a script that must succeed in silence on stderr. Returns what it printed.
function support.output(source, setUp)
  local result = support.script(source, setUp)
  assert(result.status == 0 and result.stderr == "", result.stdout .. result.stderr, 2)
  return result.stdout
end

return support
