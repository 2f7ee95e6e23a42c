-- Which paths below a folder may be served.

local names = {}

--- A dot begins the names of secrets, and also `.` and `..`. An empty segment would give a file a
--- second path, which a handler in front that guards the first would let through.
---@param name string relative to the folder
---@return boolean
function names.isPublic(name)
  local path = "/" .. name
  for segment in path:gmatch "/(%.[^/]*)" do
    if segment ~= ".well-known" then
      return false
    end
  end
  return not (path:find("//", 1, true) or path:find("\0", 1, true))
end

--- Each file of a Kubernetes volume is a link into a folder whose name begins with two dots.
---@param name string that a link leads to, relative to the folder
---@return boolean
function names.isPublicTarget(name)
  return names.isPublic(("/" .. name):gsub("/%.%.[^/]+/", "/"):sub(2))
end

return names
