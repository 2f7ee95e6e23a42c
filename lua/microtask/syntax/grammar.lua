-- The grammar of the Lua that is running, 5.4 or 5.5, with the async forms.
--
-- It never backtracks over more than a few tokens, which keeps its time linear. So it can tell a
-- `microtask.Rewriter` of each construct as it passes, and needs no tree of captures.

local lpeg = require "lpeg"
local tokens = require "microtask.syntax.tokens"

local P, S, V, C, Cp, Cmt = lpeg.P, lpeg.S, lpeg.V, lpeg.C, lpeg.Cp, lpeg.Cmt

-- Room for the deepest nesting that the rewriter allows. LPeg's own limit is 400, and it goes back
-- to that whenever a program loads LPeg anew, so each match begins by raising it.
local raiseStackLimit = P(function()
  lpeg.setmaxstack(10000)
  return true
end)

local rewriter = lpeg.Carg(1)
local onLua55 = P(_VERSION ~= "Lua 5.4")

--- Matches the pattern, and then calls the rewriter's method with where it ended and its captures.
---@param method string
---@param pattern? any
---@return any pattern
local function tell(method, pattern)
  return Cmt(rewriter * (pattern or true), function(_, position, self, ...)
    return self[method](self, position, ...) ~= false
  end)
end

---@param pattern any
---@param what string
---@return any pattern
local function expect(pattern, what)
  return pattern + tell("refuse", lpeg.Cc(what))
end

local skip = V "Skip"

---@param text string
---@return any pattern with no space after it
local function bare(text)
  return text:find "^%a" and P(text) * tokens.wordEnd or P(text)
end

---@param text string
---@return any pattern
local function token(text)
  return bare(text) * skip
end

---@param text string
---@return any pattern
local function need(text)
  return expect(token(text), "'" .. text .. "'")
end

--- A token that opens a block or a bracket.
---@param text string
---@return any pattern
local function open(text)
  return #bare(text) * tell("open", C(text)) * skip
end

---@param text string
---@return any pattern
local function close(text)
  return (tell("close", bare(text)) + tell("refuseUnclosed", lpeg.Cc(text))) * skip
end

local contextual = (P "async" + "await" + "yield") * tokens.wordEnd
local name = V "Name"
local needName = expect(name, "a name")
local declaredName = (#contextual * tell("declare", C(contextual)) * skip) + needName
local expression = expect(V "Expression", "an expression")
local expressions = expression * (token "," * expression) ^ 0
local block = V "Block"

local equals = "=" * -P "=" * skip
local dot = "." * -S ".0123456789" * skip
local colon = ":" * -P ":" * skip
local openBracket = -tokens.longOpening * open "["
local unary = (bare "not" + S "-#" + "~" * -P "=") * skip
local binary = (
  bare "and"
  + bare "or"
  + P ".." * -P "."
  + "<<"
  + ">>"
  + "//"
  + S "<>=~" * "="
  + S "+-*/%&|~<>"
) * skip

local operandStart = tokens.name
  + tokens.numberStart
  + "..."
  + "#"
  + (P "function" + "nil" + "true" + "false" + "not") * tokens.wordEnd

--- One of the three contextual words, where what follows it on its line makes it a keyword.
---@param word string
---@param follower any
---@return any pattern
local function asKeyword(word, follower)
  return #(bare(word) * tokens.gap * follower)
end

--- From `async` to just before the name or the parameters.
---@param form "statement"|"declaration"|"expression"
---@return any pattern
local function asyncHead(form)
  return asKeyword("async", bare "function")
    * tell("beginAsync", lpeg.Cc(form) * Cp() * "async" * tokens.gap * Cp() * "function")
    * skip
    * (tell("markGenerator", "*") * skip) ^ -1
end

local asyncBody = expect(#P "(", "'('") * tell "beginAsyncBody" * V "FunctionBody"

---@type table
local rules = { "Chunk" }

rules.Skip = tokens.space ^ 0
  * (#P "--" * tell("noteComments", Cp() * (tokens.comment * tokens.space ^ 0) ^ 1)) ^ -1
rules.Name = tokens.name * skip

rules.Chunk = raiseStackLimit * skip * block * expect(P(-1), "a statement")
rules.Block = V "Statement" ^ 0 * V "Return" ^ -1
rules.Return = tell("beginReturn", bare "return")
  * skip
  * (V "Expression" * tell "endReturn" * (token "," * expression) ^ 0 + tell "endReturn")
  * token ";" ^ -1
  * expect(#(-1 + bare "end" + bare "else" + bare "elseif" + bare "until"), "the end of the block")

rules.Statement = token ";"
  + V "Local"
  + onLua55 * V "Global"
  + V "If"
  + V "For"
  + open "while" * expression * need "do" * block * close "end"
  + open "do" * block * close "end"
  + open "repeat" * block * close "until" * expression
  + V "Function"
  + #bare "break" * tell("noteBreak", "break") * skip
  + token "goto" * needName
  + token "::" * needName * need "::"
  + asyncHead "statement" * V "FunctionName" * asyncBody
  + V "Await"
  + V "Yield"
  + V "CallOrAssignment"

local attribute = token "<" * needName * need ">"
local variable = declaredName * attribute ^ -1
local variables = variable * (token "," * variable) ^ 0 * (equals * expressions) ^ -1
local functionName = expect(tell("nameDeclaredFunction", C(tokens.name)), "a name") * skip
local declaredFunction = open "function" * functionName * V "FunctionBody"
  + asyncHead "declaration" * functionName * asyncBody

rules.Local = token "local" * (declaredFunction + (onLua55 * attribute) ^ -1 * variables)

-- Unless Lua was built otherwise, `global` is a keyword only where a declaration follows.
local beginsDeclaration = (tokens.space + tokens.comment) ^ 0
  * (tokens.name + bare "function" + S "<*")
rules.Global = #(bare "global" * beginsDeclaration)
  * token "global"
  * (declaredFunction + attribute ^ -1 * (token "*" + variables))

rules.If = open "if"
  * expression
  * need "then"
  * block
  * (token "elseif" * expression * need "then" * block) ^ 0
  * (token "else" * block) ^ -1
  * close "end"

local forAwait = asKeyword("await", tokens.name)
  * tell("beginForAwait", Cp() * "await" * S " \t" ^ 0)
  * skip
  * declaredName
  * (token "," * declaredName) ^ 0
  * need "in"
  * tell "beginSource"
  * expression
  * tell "endOperand"
local numericFor = equals * expression * need "," * expression * (token "," * expression) ^ -1
local genericFor = (token "," * declaredName) ^ 0 * expect(token "in", "'=' or 'in'") * expressions

rules.For = open "for"
  * (forAwait + declaredName * (numericFor + genericFor))
  * need "do"
  * block
  * close "end"

rules.Function = open "function" * V "FunctionName" * V "FunctionBody"
rules.FunctionName = (V "AssignedName" + V "UsedName" + needName)
  * (dot * needName) ^ 0
  * (#colon * tell("markMethod", ":") * skip * needName) ^ -1

local varargs = token "..." * (onLua55 * #tokens.name * declaredName) ^ -1
local parameters = varargs
  + declaredName * (token "," * -P "..." * declaredName) ^ 0 * (token "," * varargs) ^ -1
rules.FunctionBody = need "(" * (#P ")" + parameters) * need ")" * block * close "end"

rules.UsedName = #contextual * tell("noteUse", C(contextual)) * skip
rules.AssignedName = #(contextual * skip * (S ",(" + "=" * -P "="))
  * tell("noteAssignment", C(contextual))
  * skip

rules.Index = dot * needName + openBracket * expression * close "]"
rules.Arguments = open "(" * (#P ")" + expressions) * close ")" + V "Table" + tokens.string * skip
rules.Call = V "Arguments" + colon * needName * expect(V "Arguments", "the arguments of a call")
rules.Primary = V "UsedName" + name + open "(" * expression * close ")"

local suffixes = (V "Index" * tell "noteVariable" + V "Call" * tell "noteCall") ^ 0
rules.Target = (
  -(contextual * skip * "(") * V "AssignedName" * tell "noteVariable"
  + #P "(" * tell "noteLeadingParenthesis" * V "Primary" * tell "noteValue"
  + V "Primary" * tell "noteVariable"
) * suffixes
rules.CallOrAssignment = V "Target"
  * (
    tell "wasCall"
    + tell "needVariable"
      * (token "," * expect(V "Target", "a variable") * tell "needVariable") ^ 0
      * expect(equals, "'=' or the arguments of a call")
      * expressions
  )

local field = openBracket * expression * close "]" * expect(equals, "'='") * expression
  + name * equals * expression
  + V "Expression"
local separator = S ",;" * skip
rules.Table = open "{"
  * (field * (separator * -P "}" * expect(field, "an expression")) ^ 0 * separator ^ -1) ^ -1
  * close "}"

rules.Await = asKeyword("await", operandStart)
  * tell("beginAwait", Cp() * "await" * S " \t" ^ 0)
  * skip
  * V "Operand"
  * tell "endOperand"
rules.Yield = asKeyword("yield", operandStart)
  * tell("beginYield", Cp() * "yield" * S " \t" ^ 0)
  * skip
  * expression
  * tell "endOperand"

rules.Simple = (tokens.number + tokens.string + "..." + bare "nil" + bare "true" + bare "false")
    * skip
  + V "Table"
  + open "function" * V "FunctionBody"
  + asyncHead "expression" * asyncBody
  + V "Await"
  + V "Yield"
  + V "Primary" * (V "Index" + V "Call") ^ 0

-- Only an await needs to know where a tighter operator ends, and `^` is the only one.
rules.Unit = unary ^ 1 * expect(V "Simple", "an expression") + V "Simple"
rules.Operand = V "Unit" * (token "^" * expect(V "Unit", "an expression")) ^ 0
rules.Expression = V "Operand" * (binary * expect(V "Operand", "an expression")) ^ 0

return P(rules)
