-- Compiling one chunk. The grammar judges its form, and Lua itself the rest: labels, `...`,
-- constants, and its own limits.

local Rewriter = require "microtask.syntax.rewriter"
local grammar = require "microtask.syntax.grammar"
local report = require "microtask.syntax.report"
local splitPreamble = require "microtask.syntax.preamble"

local compiler = {}

---@param source string
---@param message string Lua's, for a chunk named "=?"
---@return microtask.SyntaxProblem
local function fromLuaMessage(source, message)
  local line, text = message:match "^%?:(%d+): (.*)"
  if not line then
    local isTooDeep = message:find "overflow" or message:find "levels"
    return { position = 1, message = isTooDeep and "nested too deeply for Lua" or message }
  end
  local token = text:match "<(break)>" or text:match "^(break)" or text:match "'([^']+)'"
  if text:find "^no visible" or token == "break" then
    line = text:match "at line (%d+)" or line
  end
  return { position = report.findOnLine(source, tonumber(line) or 1, token), message = text }
end

--- Without `pcall`, the caller's message handler would be given an overflow, and could change it.
---@param code string
---@return string? message
local function findLuaError(code)
  return (select(3, pcall(load, code, "=?", "t")))
end

---@param source string
---@param start integer
---@param comment string
---@return microtask.Compiled? compiled
---@return microtask.SyntaxProblem? problem
local function translate(source, start, comment)
  local rewriter = Rewriter.new(source, start)
  local ok, problem = pcall(grammar.match, grammar, source, start, rewriter)
  if not ok then
    return nil, type(problem) == "table" and problem or error(problem, 0)
  end
  local code = (rewriter.firstForm and rewriter:prelude() or "") .. comment .. rewriter:result()
  local message = findLuaError(code)
  if message then
    return nil, fromLuaMessage(source, message)
  end
  return { code = code, firstForm = rewriter.firstForm, bindsAwait = rewriter.bindsAwait }
end

---@class microtask.Compiled
---@field code string for `load`
---@field firstForm integer? its position in the source, if that has any of the forms
---@field bindsAwait boolean? it has a variable of that name, or assigns to the global

---@param source string
---@param name string
---@return microtask.Compiled? compiled, string? message, boolean? isIncomplete
function compiler.compile(source, name)
  local start, comment = splitPreamble(source)
  local compiled, result = translate(source, start, comment)
  if compiled then
    return compiled
  end
  -- Such as `x = await y = 1`, which is two statements of Lua.
  local code = comment .. source:sub(start)
  if not findLuaError(code) then
    return { code = code }
  end
  local problem = result --[[@as microtask.SyntaxProblem]]
  local isIncomplete = problem.isIncomplete or problem.expected and problem.position > #source
  return nil, report.format(source, (name:gsub("^[=@]", "")), problem), isIncomplete
end

return compiler
