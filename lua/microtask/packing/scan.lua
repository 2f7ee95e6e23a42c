-- The modules that some Lua names: in a `require`, a `worker.spawn` or a `worker.cluster`, with a
-- literal string.

local lpeg = require "lpeg"
local tokens = require "microtask.syntax.tokens"

--- A string is a list of its source, so that it is never taken for a name or a sign.
---@alias microtask.Token string|string[]

local TOKENS = lpeg.Ct(
  (tokens.space + tokens.comment + lpeg.Ct(lpeg.C(tokens.string)) + lpeg.C(tokens.word + 1)) ^ 0
)

--- The functions of the workers' module whose first argument names a module.
local SPAWNERS = { spawn = "spawn", cluster = "spawn" }

--- `for` and `while` are closed by the `end` of their `do`.
local NESTING = {
  ["("] = 1,
  ["{"] = 1,
  ["function"] = 1,
  ["do"] = 1,
  ["if"] = 1,
  [")"] = -1,
  ["}"] = -1,
  ["end"] = -1,
}

--- Reads what follows a function: `"x"`, `("x")`, or `, "x")` as in a `pcall`.
---@param list microtask.Token[]
---@param at integer
---@return string? text, integer after
local function readLiteral(list, at)
  local literal, after = list[at], at + 1
  if (literal == "(" or literal == ",") and (list[at + 2] == ")" or list[at + 2] == ",") then
    literal, after = list[at + 1], at + 3
  end
  return type(literal) == "table" and load("return " .. literal[1])() or nil, after
end

--- Gives the place of the comma after the handler of an `xpcall`, which may be any expression.
---@param list microtask.Token[]
---@param comma integer the place of the one before it
---@return integer
local function skipHandler(list, comma)
  local at, depth = comma, 0
  repeat
    at = at + 1
    depth = depth + (NESTING[list[at]] or 0)
  until list[at] == nil or depth < 0 or depth == 0 and list[at] == ","
  return at
end

--- Reads the first argument of the function whose expression lies from `at` until `after`.
---@param list microtask.Token[]
---@param at integer
---@param after integer
---@return string? text, integer after
local function readArgument(list, at, after)
  if list[at - 2] == "xpcall" and list[after] == "," then
    after = skipHandler(list, after)
  end
  return readLiteral(list, after)
end

--- Gives the variable or field that the expression at a place is assigned to.
---@param list microtask.Token[]
---@param at integer
---@return string?
local function findTarget(list, at)
  local hasAttribute = list[at - 2] == ">"
  local target = list[at - 1] == "=" and list[hasAttribute and at - 5 or at - 2]
  return type(target) == "string" and target:match "^[%a_].*" or nil
end

---@param code string which Lua can load
---@return string[] names
return function(code)
  local list, names = TOKENS:match(code), {}
  -- A variable may stand for `require`, for the workers' module, or for one of those functions.
  local meanings = { require = "require", worker = "module" }
  for at, token in ipairs(list) do
    local meaning, after = meanings[token], at + 1
    if meaning == "require" then
      local name, afterName = readArgument(list, at, after)
      if name then
        names[#names + 1], after = name, afterName
        meaning = name == "microtask.worker" and "module" or nil
      end
    elseif meaning == "spawn" and list[at - 1] == "." then
      meaning = nil
    end
    if meaning == "module" and list[after] == "." then
      meaning, after = SPAWNERS[list[after + 1]], after + 2
    end
    local name = meaning == "spawn" and readArgument(list, at, after) or nil
    names[#names + 1] = name
    -- A `pcall` gives the module second, so that too goes to the name before the `=`.
    local isInPcall = meaning == "module" and (list[at - 2] == "pcall" or list[at - 2] == "xpcall")
    local target = meaning and findTarget(list, isInPcall and at - 2 or at)
    if target and not name and list[after] ~= "(" then
      meanings[target] = meaning
    end
  end
  return names
end
