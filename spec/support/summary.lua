-- A busted output handler: the failures, and then one plain line of counts.
return function()
  local busted = require "busted"
  local handler = require "busted.outputHandlers.base"()

  local function report(heading, entries)
    for _, entry in ipairs(entries) do
      print(("\n%s: %s\n%s"):format(heading, entry.name, entry.message or ""))
    end
  end

  busted.subscribe({ "suite", "end" }, function()
    report("SKIPPED", handler.pendings)
    report("FAILED", handler.failures)
    report("ERROR", handler.errors)
    local skipped = handler.pendingsCount > 0 and (", %d skipped"):format(handler.pendingsCount)
    local failed = handler.failuresCount + handler.errorsCount
    print(("%d passed, %d failed%s"):format(handler.successesCount, failed, skipped or ""))
    return nil, true
  end)

  return handler
end
