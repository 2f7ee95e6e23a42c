-- The text of a syntax error.

local utf8 = require "utf8"

local SHOWN_BYTES = 60

-- Each is tried at the error, and a byte before it.
local HINTS = {
  { "^!==?", "Lua writes != as ~=" },
  { "^!", "Lua writes ! as not" },
  { "^&&", "Lua writes && as and" },
  { "^||", "Lua writes || as or" },
  { "^\194\160", "that is a no-break space, as from a web page: type a plain one" },
  { "^\255\254", "this file is in UTF-16: save it as UTF-8" },
  { "^\254\255", "this file is in UTF-16: save it as UTF-8" },
  { "^//", "a comment in Lua begins with --" },
  {
    "^[.:]then%f[%W]",
    "then is a keyword in Lua: write promise:andThen(fn), or await the promise",
  },
}
local LINE_HINTS = {
  { "=>", "Lua has no arrow functions: write function(x) return x end" },
  { "^%s*const%s+[%a_]", "Lua declares a variable with local" },
  { "^%s*let%s+[%a_]", "Lua declares a variable with local" },
  { "^%s*var%s+[%a_]", "Lua declares a variable with local" },
}

--- What the parser raises.
---@class microtask.SyntaxProblem
---@field position integer
---@field message string?
---@field expected string? in place of a message
---@field frame table? the innermost block or bracket that is open
---@field closes boolean? whether `expected` is what closes that
---@field isIncomplete boolean?

local report = {}

--- Counts line breaks as Lua does, for which CRLF and LFCR are one each.
---@param source string
---@return fun(): integer?, integer? iterator where the text of each line starts and ends
local function eachLine(source)
  local start = source:find "^\239\187\191" and 4 or 1 ---@type integer?
  return function()
    local first, stop = start, start and source:find("[\r\n]", start)
    local pair = stop and source:sub(stop, stop + 1)
    start = stop and stop + ((pair == "\r\n" or pair == "\n\r") and 2 or 1)
    return first, stop or #source + 1
  end
end

---@param text string
---@return string text with one byte for each character
local function narrow(text)
  return utf8.len(text) and (text:gsub("[\128-\191]", "")) or text
end

---@param source string
---@param position integer
---@return integer line, integer column, string before, string after
local function locate(source, position)
  local line, before, after = 0, "", ""
  for start, stop in eachLine(source) do
    line = line + 1
    if position <= stop then
      before, after = source:sub(start, position - 1), source:sub(position, stop - 1)
      break
    end
  end
  return line, #narrow(before) + 1, before, after
end

--- Lua's own messages give a line, and at most a token of it.
---@param source string
---@param line integer
---@param token string?
---@return integer position
function report.findOnLine(source, line, token)
  for start, stop in eachLine(source) do
    line = line - 1
    if line == 0 then
      local text = source:sub(start, stop - 1)
      return start - 1 + (token and text:find(token, 1, true) or text:find "%S" or 1)
    end
  end
  return #source + 1
end

---@param after string
---@param isAtEnd boolean
---@return string
local function describeToken(after, isAtEnd)
  if isAtEnd then
    return "the end of the file"
  end
  local token = after:match "^[%w_]+"
    or after:match "^[\194-\244][\128-\191]+"
    or after:match "^[!-~]"
  return token and "'" .. token:sub(1, SHOWN_BYTES) .. "'" or ("byte %d"):format(after:byte() or 10)
end

---@param source string
---@param problem microtask.SyntaxProblem
---@param after string
---@return string
local function describeExpectation(source, problem, after)
  local isAtEnd, frame = problem.position > #source, problem.frame
  local text = ("expected %s, found %s"):format(problem.expected, describeToken(after, isAtEnd))
  while frame and frame.isOperand do
    frame = frame.outer
  end
  if frame and frame.opening and (problem.closes or isAtEnd) then
    local line, column = locate(source, frame.position)
    return ("%s ('%s' at line %d, column %d is not closed)"):format(
      text,
      frame.opening,
      line,
      column
    )
  end
  return text
end

---@param before string
---@param after string
---@return string?
local function findHint(before, after)
  for _, hint in ipairs(HINTS) do
    if after:find(hint[1]) or (before:sub(-1) .. after):find(hint[1]) then
      return hint[2]
    end
  end
  if before:sub(-2) == "==" and after:find "^=" then
    return "Lua writes === as =="
  end
  if after:find "^%.%." and before:find "%f[%w_]yield%s*[\"'(]" then
    return 'before a string or a parenthesis, yield is a call: write yield("a" .. b)'
  end
  for _, hint in ipairs(LINE_HINTS) do
    if (before .. after):find(hint[1]) then
      return hint[2]
    end
  end
end

--- A long line is cut down to what is around the caret, between characters.
---@param before string
---@param after string
---@return string before, string after
local function shorten(before, after)
  if #before > SHOWN_BYTES then
    before = "..." .. before:sub(-SHOWN_BYTES):gsub("^[\128-\191]+", "")
  end
  if #after > SHOWN_BYTES then
    after = after:sub(1, SHOWN_BYTES):gsub("[\194-\244][\128-\191]*$", "") .. "..."
  end
  return before, after
end

---@param source string
---@param name string
---@param problem microtask.SyntaxProblem
---@return string
function report.format(source, name, problem)
  local line, column, before, after = locate(source, problem.position)
  local message = problem.message or describeExpectation(source, problem, after)
  before, after = shorten(before, after)
  local hint = findHint(before, after)
  return table.concat({
    ("%s:%d:%d: %s"):format(name, line, column, message),
    "  " .. (before .. after):gsub("[\0-\8\11-\31\127]", "?"),
    "  " .. narrow(before):gsub("[^\t]", " ") .. "^",
    hint and "hint: " .. hint,
  }, "\n")
end

return report
