-- A row whose every kind of work plants one fault, for the matrix to find.
local microtask = require "microtask"
local process = require "microtask.process"

local await = microtask.await

local works, kept = {}, {}

local function never()
  return (microtask.Promise.withResolvers())
end

function works.descriptor()
  kept.file = io.open "/dev/zero"
end

function works.thread()
  kept.worker = require("microtask.worker").spawn "spec.endings.guest"
end

function works.child()
  kept.pipe = io.popen("cat", "w")
end

function works.zombie()
  kept.pipe = io.popen "echo $$"
  local stat = "/proc/" .. kept.pipe:read "l" .. "/stat"
  repeat
    local file <close> = assert(io.open(stat))
  until file:read("a"):find "%) Z"
end

function works.file(_, use)
  io.open(use.setting.folder .. "/draft", "w"):close()
end

function works.handler()
  process.onSignal("SIGWINCH", type)
end

function works.wait()
  microtask.sleep(1e9)
end

function works.pending(_, use)
  use:track("the planted promise", never())
end

function works.reason(_, use)
  use:track("the planted promise", microtask.Promise.reject "a slip")
end

function works.suppressed()
  microtask.reportSuppressed(microtask.Promise.reject "a slip")
end

function works.jam(resource)
  resource.isJammed = true
end

function works.unclosable(resource)
  resource.ignoresClose = true
end

works["waiting, and broken"] = function(resource)
  resource.isOpen = false
end

function works.crash()
  local uv = require "luv"
  uv.kill(uv.os_getpid(), "sigkill")
end

function works.status()
  os.exit(0)
end

function works.hang()
  await(microtask.sleep(1e9))
end

function works.orphan(_, use)
  local pipe <close> = io.popen "setsid -f sh -c 'echo $$; exec sleep 100' 2>/dev/null"
  use:noteChild(pipe:read "n")
end

return {
  works = works,
  open = function()
    return { isOpen = true }
  end,
  close = function(resource)
    resource.isOpen = resource.ignoresClose
  end,
  probe = function(resource)
    if resource.isJammed then
      await(never())
    end
    return resource.isOpen
  end,
}
