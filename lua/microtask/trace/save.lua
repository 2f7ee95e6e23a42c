-- Writes the file of a trace or a profile.

---@param what "trace"|"profile"
---@param path string
---@param contents string
return function(what, path, contents)
  local file <close>, problem = require("io").open(path, "wb")
  if not file then
    error(("cannot save the %s: %s"):format(what, problem), 0)
  end
  -- With no buffer, the one write tells of a full disk.
  file:setvbuf "no"
  local isWritten, reason = file:write(contents)
  if not isWritten then
    error(("cannot save the %s: %s: %s"):format(what, path, reason), 0)
  end
end
