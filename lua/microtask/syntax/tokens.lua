-- Lua's tokens, as LPeg patterns. None of them consumes the space that follows it.

local lpeg = require "lpeg"

local P, R, S, Cmt = lpeg.P, lpeg.R, lpeg.S, lpeg.Cmt

local KEYWORDS = [[
  and break do elseif else end false for function goto if in local nil not or repeat return then
  true until while
]]

local tokens = {}

--- Ends the parse.
---@param position integer
---@param message string
---@param isIncomplete? boolean whether more text could mend it
function tokens.raise(position, message, isIncomplete)
  error({ position = position, message = message, isIncomplete = isIncomplete }, 0)
end

---@param message string
---@return any pattern
local function refuse(message)
  return Cmt(true, function(_, position)
    tokens.raise(position, message)
  end)
end

local digit, hexDigit = R "09", R("09", "af", "AF")
local letter = R("az", "AZ") + "_"
local lineBreak = P "\r\n" + "\n\r" + S "\r\n"

tokens.space = S " \t\v\f\r\n"
tokens.wordEnd = -(letter + digit)

local keyword = P(false)
for word in KEYWORDS:gmatch "%S+" do
  keyword = keyword + P(word) * tokens.wordEnd
end
tokens.word = letter * (letter + digit) ^ 0
tokens.name = -keyword * tokens.word

---@param digits any
---@param exponent string
---@return any pattern
local function numeral(digits, exponent)
  local mantissa = digits ^ 1 * ("." * digits ^ 0) ^ -1 + "." * digits ^ 1
  return mantissa * (S(exponent) * S "+-" ^ -1 * digit ^ 1) ^ -1 * -(letter + digit + ".")
end

tokens.numberStart = P "." ^ -1 * digit
tokens.number = #tokens.numberStart
  * ("0" * S "xX" * numeral(hexDigit, "pP") + numeral(digit, "eE") + refuse "malformed number")

local escape = S "abfnrtv\\\"'"
  + lineBreak
  + "z" * tokens.space ^ 0
  + "x" * hexDigit * hexDigit
  + digit
  + "u{" * hexDigit ^ 1 * "}"

---@param quote string
---@return any pattern
local function quoted(quote)
  local body = ((1 - S(quote .. "\\\r\n")) ^ 1 + "\\" * escape) ^ 0
  local broken = Cmt(lpeg.Cp() * quote * body, function(source, position, start)
    if source:find("^\\.", position) then
      tokens.raise(position, "invalid escape sequence in a string")
    end
    tokens.raise(
      start,
      ("expected %s to close this string"):format(quote),
      position >= #source and source:sub(-1) == "\\"
    )
  end)
  return quote * body * quote + broken
end

tokens.longOpening = "[" * P "=" ^ 0 * "["

---@param what string
---@return any pattern
local function longBracket(what)
  return Cmt(lpeg.C(tokens.longOpening), function(source, position, opening)
    local closing = opening:gsub("%[", "]")
    local _, last = source:find(closing, position, true)
    if not last then
      tokens.raise(
        position - #opening,
        ("expected '%s' to close this %s"):format(closing, what),
        true
      )
    end
    return last + 1
  end)
end

tokens.string = quoted '"' + quoted "'" + longBracket "string"
tokens.comment = "--" * (longBracket "comment" + (1 - S "\r\n") ^ 0)

local commentInLine = Cmt(lpeg.C("--" * longBracket "comment"), function(_, _, text)
  return not text:find "[\r\n]"
end)

--- What may stand between two tokens of one line.
tokens.gap = (S " \t\v\f" + commentInLine) ^ 0

tokens.emptyParameters = "(" * (tokens.space + tokens.comment) ^ 0 * ")"

return tokens
