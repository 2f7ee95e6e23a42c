-- Each check of the matrix can fail: it finds the fault that is planted for it in faulty.lua.
local supervisor = require "spec.endings.supervisor"
local support = require "spec.support.init"

local FAULTS = {
  { "descriptor", "close", "left: a descriptor of /dev/zero" },
  { "thread", "close", "left: a thread" },
  { "child", "close", "left: a child" },
  { "zombie", "close", "left: a zombie" },
  { "file", "close", "left: a file draft" },
  { "handler", "close", "left: a handler of signal" },
  { "wait", "close", "left: a wait (timer)" },
  { "pending", "close", "the planted promise has not settled" },
  { "reason", "close", "the planted promise was rejected with a slip" },
  { "suppressed", "close", "suppressed error: a slip" },
  { "jam", "cancel-user", "it neither works nor says that it is closed" },
  { "unclosable", "close", "it still works, and should be closed" },
  { "waiting, and broken", "realm-close-user", "it should still work" },
  { "crash", "close", "the program ended with SIGKILL" },
  { "status", "close", "the program ended before its last cell" },
  { "status", "exit-sigterm", "the program ended with 0" },
  { "suppressed", "exit-error", "suppressed error: a slip" },
  { "file", "exit-process", "left: a file draft" },
  { "orphan", "exit-os-closing", "left: a child that outlives the program" },
  { "hang", "exit-end", "the program hangs" },
}

describe("the matrix of endings #large", function()
  for _, fault in ipairs(FAULTS) do
    local work, column, problem = table.unpack(fault)
    it(("finds the fault '%s' in the column %s"):format(work, column), function()
      local id = ("faulty/%s/1"):format(column)
      local cell = { id = id, module = "spec.endings.faulty", column = column, work = work }
      cell.seed, cell.stage, cell.turns, cell.jobs, cell.patienceMs = 1, 3, 2, 1, 20
      local failures = supervisor.run({ cell }, { patienceMs = work == "hang" and 50 or 15000 })
      assert.equal(1, #failures)
      support.contains(failures[1], id .. " (" .. work .. ", 2 turns and 1 jobs after the work's")
      support.contains(failures[1], problem)
    end)
  end
end)
