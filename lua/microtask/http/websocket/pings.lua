-- Our pings, and the calls of `ping` that wait for a pong. Each such ping carries a number. A peer
-- may answer only the newest of several, so a pong settles the calls before its own too.

local Writer = require("microtask.io.transport").Writer
local errors = require("microtask.io.transport").errors
local lowlevel = require "microtask.lowlevel"
local microtask = require "microtask"
local wire = require "microtask.http.wire"

local PING = 9
local NUMBER = ">i8"

--- A link has these from the first call of `ping`.
---@class microtask.LinkPings
---@field what string
---@field count integer how many have been given a number
---@field calls microtask.Fifo those that wait, oldest first
---@field failure microtask.Error? why no pong will come

-- A ping spends no budget, since its pong takes a turn of the loop anyway.
local sendPing =
  wire.newSender(PING, microtask.isCancelled, errors.ignore, errors.ignore, Writer.WRITTEN)

local pings = {}

---@param link microtask.Link
---@return microtask.Promise sent
function pings.send(link)
  local own, payload = link.pings, ""
  if own then
    own.count = own.count + 1
    payload = NUMBER:pack(own.count)
  end
  return sendPing(link, payload) --[[@as microtask.Promise]]
end

--- As with a send, a ping that nobody awaits may fail in silence.
---@param link microtask.Link
---@param socket microtask.WebSocket kept from being collected while the call waits
---@return microtask.Promise answered
function pings.ask(link, socket)
  local what = "ping the WebSocket " .. link.transport.name
  local own = link.pings or { what = what, count = 0, calls = lowlevel.newFifo() }
  link.pings = own
  if link:isClosing() then
    pings.refuse(link, link:getEnding().failure)
  end
  local answered = lowlevel.operation(what, function(resolve, reject)
    if own.failure then
      return reject(own.failure)
    end
    local sent = pings.send(link)
    local call = { number = own.count, resolve = resolve, reject = reject, socket = socket }
    own.calls:push(call)
    sent:catch(reject)
    return function()
      own.calls:remove(call)
    end
  end)
  answered:catch(errors.ignore)
  return answered
end

--- A peer may also send pongs that nobody has asked for.
---@param link microtask.Link
---@param payload string a pong's
function pings.takePong(link, payload)
  local own = link.pings
  local number = #payload == NUMBER:packsize() and NUMBER:unpack(payload)
  if own and number and number <= own.count then
    while own.calls.count > 0 and own.calls.next.number <= number do
      own.calls:take().resolve()
    end
  end
end

--- Either side has closed, or the connection is lost.
---@param link microtask.Link
---@param failure microtask.Error?
function pings.refuse(link, failure)
  local own = link.pings
  if own then
    own.failure = own.failure or failure or errors.closed(own.what)
    for call in own.calls.take, own.calls do
      call.reject(own.failure)
    end
  end
end

return pings
