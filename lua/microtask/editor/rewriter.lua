-- The compiler's rewriter, changed to write Lua that is read by a type checker and never run.
--
-- An async function stays a plain function, so that it keeps its parameters and its annotations,
-- and each of its returns is made to give a promise. Nothing is refused: the parse goes on as if a
-- missing token were there, and the server reports the mistake itself.
--
-- The server takes a cursor at an insertion to be before it. So text is inserted right after a
-- token, and not right before one, or else the first letter of that token would have no hover.

local Base = require "microtask.syntax.rewriter"
local annotations = require "microtask.editor.annotations"

local FORMS = 'require("microtask.types.forms")'

---@class microtask.EditorFrame: microtask.Frame
---@field outer microtask.EditorFrame?
---@field owner microtask.EditorFrame? the innermost function
---@field asyncStart integer?
---@field resultType string? what its `@return` declares
---@field returns boolean? it has a `return`
---@field endsInReturn boolean?

---@class microtask.EditorRewriter: microtask.Rewriter
---@field edits microtask.Edit[]
---@field frame microtask.EditorFrame
local Rewriter = setmetatable({}, { __index = Base })
local rewriterMeta = { __index = Rewriter }

---@param source string
---@param start integer
---@return microtask.EditorRewriter
function Rewriter.new(source, start)
  local self = Base.new(source, start) --[[@as microtask.EditorRewriter]]
  self.edits = {}
  return setmetatable(self, rewriterMeta)
end

---@param from integer
---@param to integer the position after the text that goes
---@param text string
function Rewriter:replace(from, to, text)
  local order = #self.edits + 1
  self.edits[order] = { start = from, finish = to - 1, text = text, order = order }
  self.copied = math.max(self.copied, to)
end

---@param position integer
---@param text string
function Rewriter:insert(position, text)
  self:replace(position, position, text)
end

---@param from integer
---@param word string
function Rewriter:blank(from, word)
  self:replace(from, from + #word, (" "):rep(#word))
end

-- Blocks and brackets

---@param position integer
---@param opening string
function Rewriter:open(position, opening)
  Base.open(self, position, opening)
  self.frame.owner = opening == "function" and self.frame or self.frame.outer.owner
end

---@param frame microtask.EditorFrame of an async function
---@return string text that begins the call which gives its result
local function beginResult(frame)
  if frame.resultType then
    -- The server checks a table against a parameter's type, but cannot do so within a promise.
    local allowed = ("(%s)|microtask.Promise<%s>"):format(frame.resultType, frame.resultType)
    return (" (%s.promise --[=[@as fun(result: %s, ...: any): any, ...]=])("):format(FORMS, allowed)
  end
  return (" %s.%s("):format(FORMS, frame.isGenerator and "generator" or "promise")
end

--- Such a function gives a promise even if it runs off its end. Where it has other returns and no
--- declared type, they say more about that promise than this one would.
---@param frame microtask.EditorFrame
---@param position integer of its `end`
function Rewriter:endAsync(frame, position)
  if not frame.returns or frame.resultType and not frame.endsInReturn then
    -- The `;` keeps the spaces before `end` from trailing. Only our own line goes unchecked.
    local text = ";\n---@diagnostic disable-next-line\nreturn%s)\n"
    self:insert(position, text:format(beginResult(frame)))
  end
end

---@param position integer
function Rewriter:close(position)
  local frame = self.frame
  self.frame, self.depth = frame.outer, self.depth - 1
  if frame.form then
    self:endAsync(frame, position - #"end")
  end
end

-- Mistakes

function Rewriter.refuse() end

function Rewriter:refuseUnclosed()
  self.frame, self.depth = self.frame.outer, self.depth - 1
end

--- Closes all that is open, after a token that cannot be read.
---@param position integer
function Rewriter:abandon(position)
  while self.frame.outer do
    if self.frame.isOperand then
      self:insert(position, ")")
    end
    self:refuseUnclosed()
  end
end

-- The async forms

---@param position integer
---@param form "statement"|"declaration"|"expression"
---@param asyncStart integer
function Rewriter:beginAsync(position, form, asyncStart)
  self:open(position, "function")
  self.frame.form, self.frame.asyncStart = form, asyncStart
  self:blank(asyncStart, "async")
end

---@param position integer
function Rewriter:markGenerator(position)
  self.frame.isGenerator = true
  self:blank(position - 1, "*")
end

function Rewriter:beginAsyncBody()
  local frame = self.frame
  frame.resultType = annotations.amend(self, frame.asyncStart, frame.isGenerator)
end

function Rewriter.markMethod() end
function Rewriter.noteBreak() end

---@param position integer
---@param text string that ends in an opening parenthesis
function Rewriter:beginOperand(position, text)
  self:open(position, "")
  self.frame.isOperand = true
  self:insert(position, text)
end

---@param position integer
function Rewriter:beginReturn(position)
  local owner = self.frame.owner
  if owner and owner.form then
    owner.returns, owner.endsInReturn = true, owner == self.frame
    self:beginOperand(position, beginResult(owner))
  end
end

---@param position integer
function Rewriter:endReturn(position)
  if self.frame.isOperand then
    self:endOperand(position)
  end
end

--- The word stays, and names the global that the types declare.
---@param start integer
function Rewriter:beginAwait(_, start)
  self:beginOperand(start + #"await", "(")
end

---@param start integer
function Rewriter:beginYield(_, start)
  self:insert(start, FORMS .. ".")
  self:beginOperand(start + #"yield", "(")
end

--- `yield` is no global, but the compiler defines it for a call such as `yield "text"`.
---@param position integer
---@param word string
function Rewriter:noteUse(position, word)
  if word == "yield" and not self:isDeclared(word) then
    self:insert(position - #word, FORMS .. ".")
  end
end

---@param start integer
function Rewriter:beginForAwait(_, start)
  self:blank(start, "await")
end

---@param position integer
function Rewriter:beginSource(position)
  self:beginOperand(self:endOfPrevious(position), ' require("microtask").each(')
end

return Rewriter
