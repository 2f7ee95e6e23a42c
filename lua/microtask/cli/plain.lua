-- Loading a `.lua` script, which never has the keywords.
--
-- Lua reads `local text = await fs.readFile(path)` as two statements, and so it does
-- `local async function f() end`. Only the compiler can find such a line, and it takes milliseconds
-- to load. So it is asked only if Lua refuses the script, or one of those words is before another.

local splitPreamble = require "microtask.syntax.preamble"

local NO_KEYWORDS = "a .lua script has no keywords async, await and yield: "
  .. "name it .alua, or use parentheses, as in await(...)"

--- Lua takes "@" only in a comment or a string, so it can tell whether all the matches are there.
---@param code string
---@param word string
---@return boolean
local function isBeforeWord(code, word)
  local pieces, copied = {}, 1
  local first, last = code:find(word, 1, true)
  while first do
    local isFollowed = code:find("^[ \t]+[%a_]", last + 1) or code:find("^[ \t]*%-%-%[", last + 1)
    if isFollowed and code:find("^%f[%w_]", first) then
      pieces[#pieces + 1], copied = code:sub(copied, last), last + 1
    end
    first, last = code:find(word, last + 1, true)
  end
  pieces[#pieces + 1] = code:sub(copied)
  return #pieces > 1 and not load(table.concat(pieces, "@"))
end

---@param source string
---@param name string
---@return function? chunk, string? message
return function(source, name)
  local start, comment = splitPreamble(source)
  local code = comment .. source:sub(start)
  local chunk = load(code, name, "t")
  local mayHaveAsync = not chunk or isBeforeWord(code, "async")
  if not (mayHaveAsync or isBeforeWord(code, "await")) then
    return chunk
  end
  local compiled, message = require("microtask.syntax.compiler").compile(source, name)
  if not compiled then
    return nil, message
  end
  -- An `await` that the script has defined, and not taken from a module, may be any value.
  local hasOwnAwait = compiled.bindsAwait and not code:find "%.await%f[^%w_]"
  if not compiled.firstForm or hasOwnAwait and not mayHaveAsync then
    return load(code, name, "t")
  end
  local problem = { position = compiled.firstForm, message = NO_KEYWORDS }
  return nil, require("microtask.syntax.report").format(source, name:sub(2), problem)
end
