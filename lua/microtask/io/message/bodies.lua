-- What the bodies of `fetch` and of the HTTP server have in common.

local json = require "microtask.io.json"
local microtask = require "microtask"

local await = microtask.await

local bodies = {}

--- Whether it is a stream, or a source for `each` that is no list.
---@param value any
---@return boolean
function bodies.isSource(value)
  local kind = type(value)
  if kind ~= "table" and kind ~= "userdata" or microtask.Promise.is(value) then
    return false
  end
  return (kind == "table" and value.read or value.next or value.receive) ~= nil
end

---@param source any
---@return boolean
function bodies.isStream(source)
  return type(source) == "table" and source.read ~= nil
end

--- Or whatever else is read as one is.
---@param source any
---@return boolean
function bodies.isChannel(source)
  return not (bodies.isStream(source) or source.next)
end

--- A channel may have other readers, and so stays open.
---@param source any
---@return microtask.Promise? closed which no cancellation stops
function bodies.close(source)
  if source.close and not bodies.isChannel(source) then
    return microtask.shield(source.close, source)
  end
end

---@param source any
---@return function iterator, any, any, any
function bodies.chunksOf(source)
  if bodies.isStream(source) then
    return function()
      return await(source:read())
    end, nil, nil, nil
  end
  return microtask.each(source)
end

---@param stream microtask.Stream which is closed afterwards
---@param maxBytes number
---@return string
function bodies.readText(stream, maxBytes)
  local _ <close> = stream
  return await(stream:readAll { maxBytes = maxBytes })
end

---@param text string
---@param null any
---@param name string what the text is, for a message
---@return boolean ok, any valueOrReason
function bodies.decodeJson(text, null, name)
  local ok, value = pcall(json.decode, text, null ~= nil and { null = null } or nil)
  if not ok and type(value) == "table" then
    value.message = ("%s is not JSON: %s"):format(name, value.message)
  end
  return ok, value
end

return bodies
