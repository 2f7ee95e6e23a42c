-- The edits that turn a `.alua` text into Lua for lua-language-server, however unfinished it is.

local Rewriter = require "microtask.editor.rewriter"
local grammar = require "microtask.syntax.grammar"
local splitPreamble = require "microtask.syntax.preamble"
local tokens = require "microtask.syntax.tokens"

--- The bytes from `start` to `finish` give way to `text`. An insertion finishes before it starts.
---@alias microtask.Edit {start: integer, finish: integer, text: string, order: integer?}

--- Reads statements for as long as it can.
---@param rewriter microtask.EditorRewriter
---@param start integer
---@return integer position at which to try again
local function readFrom(rewriter, start)
  local source = rewriter.source
  local ok, result = pcall(grammar.match, grammar, source, start, rewriter)
  if ok then
    return tokens.word:match(source, result) or result + 1
  elseif type(result) ~= "table" then
    error(result, 0)
  end
  -- A broken string or number spoils the rest of its line, and an open long bracket all the rest.
  rewriter:abandon(result.position)
  return result.isIncomplete and #source + 1 or source:match("^.?[^\r\n]*()", result.position)
end

--- The server's sort is not stable, so edits that touch are given to it as one.
---@param edits microtask.Edit[]
---@return microtask.Edit[]
local function join(edits)
  table.sort(edits, function(a, b)
    if a.start ~= b.start then
      return a.start < b.start
    elseif a.finish ~= b.finish then
      return a.finish < b.finish
    end
    return a.order < b.order
  end)
  local joined = {}
  for _, edit in ipairs(edits) do
    local last = joined[#joined]
    if last and edit.start <= last.finish + 1 then
      last.finish, last.text = math.max(last.finish, edit.finish), last.text .. edit.text
    else
      joined[#joined + 1] = edit
    end
  end
  return joined
end

---@param source string
---@return microtask.Edit[]? edits in order, or nil if it is plain Lua
return function(source)
  local position = splitPreamble(source)
  local rewriter = Rewriter.new(source, position)
  while position <= #source do
    position = readFrom(rewriter, position)
  end
  return rewriter.edits[1] and join(rewriter.edits)
end
