-- Choosing a coding by a request's `accept-encoding`.

local codings = {}

--- How much a client wants each coding, from 0, which refuses it, to 1.
---@alias microtask.Weights {gzip: number, br: number, identity: number}

---@param parameters string what follows a coding's name
---@return number weight 0 for one that cannot be read
local function readWeight(parameters)
  local text = parameters:match ";[ \t]*q[ \t]*=[ \t]*([^ \t;]*)"
  if not text then
    return 1
  end
  return text:find "^[01]%.?%d*$" and tonumber(text) or 0
end

--- Bytes that are not compressed can always be sent, so they compete only if they are listed.
---@param header string
---@return microtask.Weights
local function readWeights(header)
  local listed = {}
  for name, parameters in header:lower():gmatch "([^, \t;]+)([^,]*)" do
    listed[name] = readWeight(parameters)
  end
  local others = listed["*"] or 0
  return {
    gzip = listed.gzip or listed["x-gzip"] or others,
    br = listed.br or others,
    identity = listed.identity or others,
  }
end

-- Most clients send the same header.
local lastHeader, lastWeights = "", readWeights ""

---@param header string?
---@return microtask.Weights weights which must not be changed
function codings.read(header)
  header = header or ""
  if header ~= lastHeader then
    lastHeader, lastWeights = header, readWeights(header)
  end
  return lastWeights
end

--- Brotli gives fewer bytes, but holds six times as much memory for a stream that stays open.
---@param weights microtask.Weights
---@param isOpenEnded boolean the body has no known length
---@return "gzip"|"br"|nil
function codings.choose(weights, isOpenEnded)
  local isBrotli = weights.br > weights.gzip or weights.br == weights.gzip and not isOpenEnded
  local coding = isBrotli and "br" or "gzip"
  return weights[coding] > 0 and weights[coding] >= weights.identity and coding or nil
end

return codings
