-- A strong etag stands for exact bytes, so a compressed body needs one of its own. It gets the
-- handler's with the coding at its end, and that is taken off again when a client sends it back.
-- So a handler compares only its own etags.
--
-- `if-range` keeps the ending, as does `if-match` beside a range, and so they never match. Ranges
-- are of the bytes before compression, and must not be joined to a part of those after it.

local MARKED = '~(%l+)"'

local etags = {}

---@param etag string
---@param coding string
---@return string
function etags.mark(etag, coding)
  return etag:find '^".*"$' and ('%s~%s"'):format(etag:sub(1, -2), coding) or etag
end

--- A cache may ask about a copy in a coding that its client cannot take. That must not match.
---@param asked table<string, string> the request's headers, which this changes
---@param weights microtask.Weights
function etags.unmark(asked, weights)
  local wanted, unwanted = asked["if-match"], asked["if-none-match"]
  if wanted and not asked.range then
    asked["if-match"] = wanted:gsub(MARKED, { gzip = '"', br = '"' })
  end
  if unwanted then
    local endings = { gzip = weights.gzip > 0 and '"', br = weights.br > 0 and '"' }
    asked["if-none-match"] = unwanted:gsub(MARKED, endings)
  end
end

--- A 304 must name the copy that the client holds.
---@param etag string the handler's
---@param held string? `if-none-match` as it was sent
---@param weights microtask.Weights
---@return string
function etags.findHeld(etag, held, weights)
  for _, coding in ipairs { "br", "gzip" } do
    local marked = etags.mark(etag, coding)
    if held and weights[coding] > 0 and held:find(marked, 1, true) then
      return marked
    end
  end
  return etag
end

return etags
