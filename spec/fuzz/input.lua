-- The format of the fuzzer's input: a byte for the ending, one for the number of steps, one for
-- each step, and then what the client sends. The high half of a step's byte is its amount.

local input = {}

input.PREFACE = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

local MOST_STEPS = 31
local ENDINGS = { "end", "reset", "silence" }
-- stylua: ignore
local ACTIONS = {
  "send", "sendMore", "sendMuch", "flood", "turn", "settle", "wait", "stall",
  "readSome", "readAll", "halfClose", "reset", "close", "shutdown", "cancel", "drip",
}

local function findIndex(list, wanted)
  for index, name in ipairs(list) do
    if name == wanted then
      return index - 1
    end
  end
end

function input.decode(text)
  local count = (text:byte(2) or 0) % (MOST_STEPS + 1)
  local plan = { ending = ENDINGS[(text:byte() or 0) % #ENDINGS + 1], bytes = text:sub(3 + count) }
  for index, byte in ipairs { text:byte(3, 2 + count) } do
    plan[index] = { action = ACTIONS[byte % 16 + 1], amount = byte // 16 + 1 }
  end
  return plan
end

--- `steps` is text such as "send 3 wait 1".
function input.encode(ending, steps, bytes)
  local encoded = steps:gsub("(%a+) ?(%d*) ?", function(action, amount)
    return string.char(findIndex(ACTIONS, action) + ((tonumber(amount) or 1) - 1) * 16)
  end)
  return string.char(findIndex(ENDINGS, ending), #encoded) .. encoded .. bytes
end

return input
