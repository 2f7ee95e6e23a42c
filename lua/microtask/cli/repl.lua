-- The read-eval-print loop.

local compiler = require "microtask.syntax.compiler"
local microtask = require "microtask"
local runner = require("microtask.core").runner
local session = require "microtask.cli.session"
local show = require "microtask.cli.show"
local terminal = require "microtask.cli.terminal"

--- An entry is tried as an expression first, so that its value can be shown.
---@param text string
---@return function? chunk, string? message, boolean? isIncomplete
local function compileEntry(text)
  local compiled, message, isIncomplete = compiler.compile("return " .. text, "stdin")
  local mayBeExpression = isIncomplete
  if not compiled then
    compiled, message, isIncomplete = compiler.compile(text, "stdin")
  end
  return compiled and load(compiled.code, "=stdin", "t"), message, isIncomplete or mayBeExpression
end

---@return function|false|nil chunk false if there is nothing to run, and nil at the end of input
---@return microtask.Stop? stop
local function readEntry()
  local text
  repeat
    local line, stop = terminal.readLine(text and ">> " or "> ")
    if not line then
      io.stdout:write "\n"
      return line, stop
    end
    text = text and text .. "\n" .. line or line
    local chunk, message, isIncomplete = compileEntry(text)
    if chunk then
      return chunk
    elseif not isIncomplete then
      io.stderr:write(message, "\n")
    end
  until not isIncomplete
  return false
end

---@param ... any
local function printValues(...)
  local texts = table.pack(...)
  for index = 1, texts.n do
    texts[index] = show(texts[index])
  end
  if texts.n > 0 then
    print(table.concat(texts, "\t"))
  end
end

--- A report has only the address of a table that was raised.
---@param outcome microtask.ScriptOutcome
local function printFailure(outcome)
  local address = type(outcome.reason) == "table" and ("table: %p"):format(outcome.reason)
  local report = address and outcome.report:gsub(address, { [address] = show(outcome.reason) })
  io.stderr:write(report or outcome.report, "\n")
end

---@param chunk function
---@return microtask.Stop? stop
local function evaluate(chunk)
  local _, stop = session.run(function()
    printValues(chunk())
    runner.drain(false)
  end, printFailure, true)
  if stop and stop.isInterruption then
    io.stderr:write "interrupted\n"
  end
  return stop
end

---@return microtask.Stop? stop absent at the end of input
local function converse()
  for chunk, stopAtPrompt in readEntry do
    local stop = stopAtPrompt or chunk and evaluate(chunk)
    if stop and not stop.isInterruption then
      return stop
    end
  end
end

--- Each entry has a scope of its own, for Ctrl-C. One around them all holds what they have left.
---@return integer status
return function()
  print(("microtask %s on %s. Ctrl-D leaves."):format(microtask.version, _VERSION))
  local status = session.run(converse, printFailure)
  terminal.close()
  return status
end
