-- Amends the comments above an async function, so that they describe what its callers get.

local lpeg = require "lpeg"

local P, S, V = lpeg.P, lpeg.S, lpeg.V

local annotations = {}

--- A type ends at a space, unless that is within brackets or quotes, or beside a `|` or a `:`.
local typeName = P {
  (V "Nested" + P " " ^ 0 * S "|:" * P " " ^ 0 + (1 - S " \t\r\n,#")) ^ 1,
  Nested = S "(<[{" * (V "Nested" + (1 - S ")>]}(<[{\r\n")) ^ 0 * S ")>]}" ^ -1
    + '"' * (1 - S '"\r\n') ^ 0 * '"',
}

---@param source string
---@param position integer
---@return integer position of the line break before it, or 0
local function findBreakBefore(source, position)
  repeat
    position = position - 1
  until position < 1 or source:find("^[\r\n]", position)
  return source:sub(position - 1, position) == "\r\n" and position - 1 or position
end

---@param source string
---@param lineBreak integer
---@return integer position of the line break before the comment lines that end at this one, or 0
local function findComments(source, lineBreak)
  while lineBreak > 0 do
    local previous = findBreakBefore(source, lineBreak)
    local text = source:sub(math.max(previous, 1), lineBreak):match "^[%s\239\187\191]*%-%-(.*)"
    -- What is above a `--]]` is inside a long comment, where an annotation would not be read.
    if not text or text:find "^[%s-]*%]=*%]" then
      break
    end
    lineBreak = previous
  end
  return lineBreak
end

--- Turns `@return T` into a promise of T.
---@param rewriter microtask.EditorRewriter
---@param start integer of the type
---@return string type of the promise's value
local function wrapResult(rewriter, start)
  local after = typeName:match(rewriter.source, start) or start
  local declared = rewriter.source:sub(start, after - 1)
  if declared == "" or declared:find "^microtask%.Promise" then
    return declared:match "^microtask%.Promise<(.+)>$" or "any"
  end
  rewriter:insert(start - 1, " microtask.Promise<")
  rewriter:insert(after, ">")
  return declared
end

--- Marks the function `@nodiscard`, and has its `@return` give a promise.
---@param rewriter microtask.EditorRewriter
---@param position integer of the word `async`
---@param isGenerator boolean?
---@return string? type that its returns must have, if it has a `@return`
function annotations.amend(rewriter, position, isGenerator)
  local source = rewriter.source
  -- Comments belong to the first function of the next line, and one so far along it has no name.
  local nearby = source:sub(math.max(position - 200, 1), position - 1)
  local before = nearby:match "^.*[\r\n](.*)" or #nearby < 200 and nearby
  if not before or before:find "[(,]" then
    return nil
  end
  local lineBreak = findBreakBefore(source, position)
  local top = findComments(source, lineBreak)
  if top > 0 then
    rewriter:insert(top, "\n---@nodiscard")
  else
    rewriter:insert(source:find "^\239\187\191" and 4 or 1, "---@nodiscard\n")
  end
  local comments = source:sub(top + 1, lineBreak)
  local offset = comments:match "%-%-%- ?@return[ \t]+()"
  if not offset then
    return nil
  end
  local declared = isGenerator and "any" or wrapResult(rewriter, top + offset)
  -- The name of a generic type means nothing within the body.
  return comments:find "@generic" and "any" or declared
end

return annotations
