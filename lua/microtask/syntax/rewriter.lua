-- Hears of each construct from the grammar, and collects the edits that turn the async forms into
-- calls. No edit adds or removes a line break. Each method is given the position after its text.

local tokens = require "microtask.syntax.tokens"

-- Lua itself stops short of 200 levels.
local MAX_DEPTH = 200
local LOOPS = { ["for"] = true, ["while"] = true, ["repeat"] = true }

--- A block, a bracket or an operand that is open.
---@class microtask.Frame
---@field opening string
---@field position integer
---@field outer microtask.Frame?
---@field loop microtask.Frame? the innermost one in the same function
---@field body microtask.Frame? the innermost async function
---@field declared table<string, true>? which of the contextual words are its variables
---@field form "statement"|"declaration"|"expression"|nil of an async function
---@field isGenerator boolean?
---@field isMethod boolean?
---@field name string? of a function that `local` or `global` declares
---@field isOperand boolean? of an await, a yield or a `for await`
---@field isAwaiting boolean? of a `for await`
---@field label string? where a `break` of such a loop goes

---@class microtask.Rewriter
---@field source string
---@field runtime string the name of the local that holds the module
---@field pieces string[]
---@field copied integer the source before this position is in `pieces`
---@field firstForm integer? the position of the first edit
---@field bindsAwait boolean?
---@field words table<string, boolean> each contextual word used as a global, and whether it is ours
---@field frame microtask.Frame
---@field depth integer
---@field shape "variable"|"call"|"value" of the last target of a statement
---@field commentsStart integer
---@field commentsEnd integer
---@field editEnd integer? where a closing parenthesis was last added
local Rewriter = {}
local rewriterMeta = { __index = Rewriter }

---@param source string
---@param start integer
---@return microtask.Rewriter
function Rewriter.new(source, start)
  local self = { source = source, pieces = {}, copied = start, words = {} }
  self.frame, self.depth, self.commentsStart, self.commentsEnd = {}, 0, 0, 0
  local longest = 0
  for underscores in source:gmatch "_microtask(_*)" do
    longest = math.max(longest, #underscores + 1)
  end
  self.runtime = "_microtask" .. ("_"):rep(longest)
  return setmetatable(self, rewriterMeta)
end

--- Edits come in the order of the source.
---@param from integer
---@param to integer the position after the text that goes
---@param text string
function Rewriter:replace(from, to, text)
  local pieces = self.pieces
  pieces[#pieces + 1] = self.source:sub(self.copied, from - 1)
  pieces[#pieces + 1] = text
  self.copied, self.firstForm = to, self.firstForm or from
end

---@param position integer of a token
---@return integer position after the token before it
function Rewriter:endOfPrevious(position)
  position = position == self.commentsEnd and self.commentsStart or position
  while position > self.copied and self.source:find("^%s", position - 1) do
    position = position - 1
  end
  return position
end

---@param self microtask.Rewriter
---@param position integer
local function addClosingParenthesis(self, position)
  self:replace(position, position, ")")
  self.editEnd = position
end

---@param position integer
---@param start integer
function Rewriter:noteComments(position, start)
  self.commentsStart, self.commentsEnd = start, position
end

-- Blocks and brackets

---@param position integer
---@param opening string
function Rewriter:open(position, opening)
  local outer, start = self.frame, position - #opening
  local frame = { opening = opening, position = start, outer = outer, body = outer.body }
  if LOOPS[opening] then
    frame.loop = frame
  elseif opening ~= "function" then
    frame.loop = outer.loop
  end
  self.frame, self.depth = frame, self.depth + 1
  if self.depth > MAX_DEPTH then
    tokens.raise(start, ("nested too deeply (the limit is %d levels)"):format(MAX_DEPTH))
  end
end

---@param position integer
function Rewriter:close(position)
  local frame = self.frame
  self.frame, self.depth = frame.outer, self.depth - 1
  if frame.form then
    addClosingParenthesis(self, position)
  elseif frame.label then
    self:replace(position, position, (" ::%s::"):format(frame.label))
  end
end

---@param position integer
---@param expected string
function Rewriter:refuse(position, expected)
  error({ position = position, expected = expected, frame = self.frame }, 0)
end

---@param position integer
---@param closing string
function Rewriter:refuseUnclosed(position, closing)
  error(
    { position = position, expected = "'" .. closing .. "'", frame = self.frame, closes = true },
    0
  )
end

-- Statements

function Rewriter:noteVariable()
  self.shape = "variable"
end

function Rewriter:noteCall()
  self.shape = "call"
end

function Rewriter:noteValue()
  self.shape = "value"
end

---@return boolean
function Rewriter:wasCall()
  return self.shape == "call"
end

---@param position integer
function Rewriter:needVariable(position)
  if self.shape ~= "variable" then
    self:refuse(position, "a field, an index or the arguments of a call")
  end
end

--- After a parenthesis of ours, this one would be read as the start of a call.
---@param position integer
function Rewriter:noteLeadingParenthesis(position)
  if self.editEnd == self.copied and self:endOfPrevious(position) == self.editEnd then
    self:replace(self.copied, self.copied, ";")
  end
end

--- Lua 5.4.4 miscompiles some breaks out of a `for` that closes a value. A `goto` is sound.
---@param position integer
function Rewriter:noteBreak(position)
  local loop = self.frame.loop
  if loop and loop.isAwaiting then
    loop.label = self.runtime .. "_break" .. loop.position
    self:replace(position - #"break", position, "goto " .. loop.label)
  end
end

--- Only the editor's rewriter has a use for these two, which surround a return's first value.
function Rewriter.beginReturn() end
function Rewriter.endReturn() end

-- The contextual words as ordinary names

---@param frame microtask.Frame
---@param word string
local function declareIn(frame, word)
  frame.declared = frame.declared or {}
  frame.declared[word] = true
end

---@param word string
function Rewriter:declare(_, word)
  self.bindsAwait = self.bindsAwait or word == "await"
  declareIn(self.frame, word)
end

---@param name string
function Rewriter:nameDeclaredFunction(_, name)
  self.frame.name, self.bindsAwait = name, self.bindsAwait or name == "await"
  declareIn(self.frame.outer, name)
end

--- Whether it is a variable here does no harm, since a variable hides the local that we add.
---@param word string
function Rewriter:noteUse(_, word)
  self.words[word] = self.words[word] ~= false
end

---@param word string
---@return boolean
function Rewriter:isDeclared(word)
  local frame = self.frame
  while frame and not (frame.declared and frame.declared[word]) do
    frame = frame.outer
  end
  return frame ~= nil
end

---@param word string
function Rewriter:noteAssignment(_, word)
  if not self:isDeclared(word) then
    self.words[word], self.bindsAwait = false, self.bindsAwait or word == "await"
  end
end

-- The async forms

---@param position integer
---@param form "statement"|"declaration"|"expression"
---@param asyncStart integer
---@param functionStart integer
function Rewriter:beginAsync(position, form, asyncStart, functionStart)
  self:open(position, "function")
  self.frame.form, self.frame.body = form, self.frame
  local comments = self.source:sub(asyncStart + #"async", functionStart - 1):match "%S.*"
  self:replace(asyncStart, self.source:match("^ *()", position), comments or "")
end

---@param position integer
function Rewriter:markGenerator(position)
  self.frame.isGenerator = true
  self:replace(position - 1, self.source:match("^ *()", position), "")
end

---@param position integer
function Rewriter:markMethod(position)
  if self.frame.form then
    self.frame.isMethod = true
    self:replace(position - 1, position, ".")
  end
end

---@param position integer of the parenthesis before the parameters
function Rewriter:beginAsyncBody(position)
  local frame = self.frame
  local assignment = frame.form == "statement" and " = "
    or frame.form == "declaration" and ("; %s = "):format(frame.name)
    or ""
  local wrapper = frame.isGenerator and "asyncGenerator" or "async"
  local text = ("%s%s.%s(function("):format(assignment, self.runtime, wrapper)
  if frame.isMethod then
    text = text .. (tokens.emptyParameters:match(self.source, position) and "self" or "self, ")
  end
  self:replace(position, position + 1, text)
end

---@param self microtask.Rewriter
---@param from integer
---@param to integer
---@param name string the function that takes the operand
local function beginOperand(self, from, to, name)
  self:open(from + #name, name)
  self.frame.isOperand = true
  self:replace(from, to, ("%s.%s("):format(self.runtime, name))
end

---@param position integer
---@param start integer
function Rewriter:beginAwait(position, start)
  beginOperand(self, start, position, "await")
end

---@param position integer
---@param start integer
function Rewriter:beginYield(position, start)
  if not (self.frame.body and self.frame.body.isGenerator) then
    tokens.raise(start, "'yield' is allowed only inside an 'async function*'")
  end
  beginOperand(self, start, position, "yield")
end

---@param position integer
---@param start integer
function Rewriter:beginForAwait(position, start)
  self.frame.isAwaiting = true
  self:replace(start, position, "")
end

---@param position integer
function Rewriter:beginSource(position)
  self:replace(position, position, self.source:find("^%s", position - 1) and "" or " ")
  beginOperand(self, position, position, "each")
end

---@param position integer
function Rewriter:endOperand(position)
  self:close(position)
  addClosingParenthesis(self, self:endOfPrevious(position))
end

--- The declarations that the edits rely on, for the start of the first line.
---@return string
function Rewriter:prelude()
  local text = ('local %s = require "microtask"; '):format(self.runtime)
  for _, word in ipairs { "async", "await", "yield" } do
    if self.words[word] then
      text = text .. ("local %s = %s.%s; "):format(word, self.runtime, word)
    end
  end
  return text
end

---@return string
function Rewriter:result()
  return table.concat(self.pieces) .. self.source:sub(self.copied)
end

return Rewriter
