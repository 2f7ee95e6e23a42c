-- What a response's headers say of the length and the coding of its body.

local Decoding = require "microtask.io.fetch.decoding"

-- These have no body, or only a part of the coded bytes, which cannot be decoded.
local UNDECODED_STATUSES = { [204] = true, [206] = true, [304] = true }
local ALWAYS_FITS_DIGITS = 18

local framing = {}

--- RFC 9110 lets one length be repeated. libcurl would take the last, up to its first letter.
---@param values string[]
---@return string? length
local function findLength(values)
  if #values == 1 and #values[1] <= ALWAYS_FITS_DIGITS and values[1]:find "^[1-9]%d*$" then
    return values[1]
  end
  local length
  for item in (table.concat(values, ",") .. ","):gmatch "([^,]*)," do
    local digits = item:match "^[ \t]*(%d+)[ \t]*$"
    local number = digits and math.type(tonumber(digits)) == "integer" and tonumber(digits)
    if not number or length and length ~= number then
      return nil
    end
    length = number
  end
  return tostring(length)
end

--- Leaves one length, or none if the body comes in chunks.
---@param values table<string, string[]>
---@return string? problem
local function checkLength(values)
  local lengths, codings = values["content-length"], values["transfer-encoding"]
  local coding = codings and table.concat(codings, ", "):lower()
  if coding == "chunked" then
    values["content-length"] = nil
  elseif coding and coding ~= "identity" then
    return "the response has a transfer-encoding other than chunked"
  elseif lengths then
    values["content-length"] = { findLength(lengths) }
    return not values["content-length"][1] and "the content-length is not one whole number" or nil
  end
end

--- Makes the headers true of the body as its reader will get it.
---@param head microtask.Head
---@param method string
---@return microtask.Decoding? decoding, string? problem
function framing.read(head, method)
  local values = head.values
  local problem, codings = checkLength(values), values["content-encoding"]
  if problem or not codings or method == "HEAD" or UNDECODED_STATUSES[head.status] then
    return nil, problem
  end
  local decoding, tooMany = Decoding.new(table.concat(codings, ","))
  if decoding then
    values["content-encoding"], values["content-length"] = nil, nil
  end
  return decoding, tooMany
end

return framing
