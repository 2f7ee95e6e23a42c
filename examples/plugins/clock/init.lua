local words = require "words"

spawn(function()
  local _ <close> = setmetatable({}, {
    __close = function()
      log "cleans up"
    end,
  })
  while true do
    await(sleep(10))
    log(words.next())
  end
end)
