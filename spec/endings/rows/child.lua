local echoes = require "spec.endings.echoes"
local process = require "microtask.process"

return echoes.complete {
  endsWithScope = true,
  large = ("x"):rep(1 << 20),
  open = function(use)
    -- It outlives its pipes, so that only a signal ends it. An orphan stays in its group until the
    -- system reaps it, which stopping the child would wait for.
    local child = process.spawn({ "sh", "-c", "cat; exec sleep 100" }, { killAfterMs = 10 })
    use:noteChild(child.pid)
    return child
  end,
  close = function(child)
    return child:close()
  end,
  write = function(child, bytes)
    return child.stdin:write(bytes)
  end,
  read = function(child)
    return child.stdout:read()
  end,
  works = {
    ["waiting for its end"] = function(child, use)
      use:track("the wait", child:wait())
    end,
    ["waiting for another to run"] = function(_, use)
      use:track("the run", process.run({ "cat" }, { stdin = ("x"):rep(100000) }))
    end,
  },
}
