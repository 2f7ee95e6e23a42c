local http = require "microtask.http"
local microtask = require "microtask"
local serving = require "spec.endings.serving"

-- These load at their first use, when a cell may have no descriptor free.
require "microtask.http.compression.layer"
require "microtask.http.files.disk"

local function head(path, coding)
  return ("GET %s HTTP/1.1\r\nhost: test\r\naccept-encoding: %s\r\n\r\n"):format(path, coding)
end

-- It is too long to be read at once, so its response holds a descriptor.
local LONG_FILE = "/proc/self/exe"

local function handle(request)
  if request.path == "/" then
    return "here"
  end
  local ok, response = pcall(microtask.await, http.file(request, LONG_FILE))
  if not ok then
    return response.code == "EMFILE" and "no room" or error(response, 0)
  end
  response.headers["content-type"] = "text/plain"
  if request.path == "/unsent" then
    response = { headers = { ["content-type"] = "text/plain" }, body = microtask.Channel.new(1) }
    response.body:trySend "an event"
  end
  return response
end

return serving.newRow {
  listen = function(options, onClient)
    options.compress = true
    return http.serve(options, function(request)
      onClient()
      return handle(request)
    end)
  end,
  question = head("/", "gzip"),
  answer = "HTTP/1.1 200 OK",
  clients = {
    ["a file that is being compressed"] = head("/file", "br"),
    ["a file that is not sent, and compressed events"] = head("/unsent", "gzip"),
  },
}
