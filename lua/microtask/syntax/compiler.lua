-- Compiling one chunk. The grammar judges its form, and Lua itself the rest: labels, `...`,
-- constants, and its own limits.

require "microtask.base.claim"()
local Rewriter = require "microtask.syntax.rewriter"
local grammar = require "microtask.syntax.grammar"
local report = require "microtask.syntax.report"

local compiler = {}

--- A file may begin with a byte order mark and a `#!` line, which `load` does not take.
---@param source string
---@return integer start of the code
---@return string comment that can stand for the `#!` line
local function skipPreamble(source)
  local first = source:find "^\239\187\191" and 4 or 1
  local shebang = source:match("^#[^\r\n]*", first) or ""
  return first + #shebang, shebang ~= "" and "--" .. shebang or ""
end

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
  line = (text:find "^no visible" or token == "break") and text:match "at line (%d+)" or line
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
---@return string? code that `load` takes
---@return microtask.SyntaxProblem|boolean problem or else whether it has forms
local function translate(source, start, comment)
  local rewriter = Rewriter.new(source, start)
  local ok, problem = pcall(grammar.match, grammar, source, start, rewriter)
  if not ok then
    return nil, type(problem) == "table" and problem or error(problem, 0)
  end
  local code = (rewriter.hasForms and rewriter:prelude() or "") .. comment .. rewriter:result()
  local message = findLuaError(code)
  if message then
    return nil, fromLuaMessage(source, message)
  end
  return code, rewriter.hasForms
end

---@class microtask.Compiled
---@field code string for `load`
---@field hasForms boolean

---@param source string
---@param name string
---@return microtask.Compiled? compiled, string? message, boolean? isIncomplete
function compiler.compile(source, name)
  local start, comment = skipPreamble(source)
  local code, result = translate(source, start, comment)
  if code then
    return { code = code, hasForms = result == true }
  end
  -- Such as `x = await y = 1`, which is two statements of Lua.
  code = comment .. source:sub(start)
  if not findLuaError(code) then
    return { code = code, hasForms = false }
  end
  local problem = result --[[@as microtask.SyntaxProblem]]
  local isIncomplete = problem.isIncomplete or problem.expected and problem.position > #source
  return nil, report.format(source, (name:gsub("^[=@]", "")), problem), isIncomplete
end

return compiler
