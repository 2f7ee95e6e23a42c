-- The greeter has a module of this name too, and a reload starts this count anew.
local count = 0

return {
  next = function()
    count = count + 1
    return "tick " .. count
  end,
}
