local echoes = require "spec.endings.echoes"
local http = require "microtask.http"
local microtask = require "microtask"
local serving = require "spec.endings.serving"

local MULTIPART = "content-length: 99\r\ncontent-type: multipart/mixed; boundary=b\r\n"

local function head(line, header)
  return ("%s HTTP/1.1\r\nhost: test\r\n%s\r\n"):format(line, header or "")
end

local function handle(request)
  if request.path == "/large" then
    return echoes.large()
  elseif request.path == "/stream" then
    return { body = microtask.Channel.new() }
  elseif request.path == "/parts" then
    for part in microtask.each(request:parts()) do
      microtask.await(part.body:readAll())
    end
  end
  return "got " .. microtask.await(request:text())
end

return serving.newRow {
  listen = function(options, onClient)
    return http.serve(options, function(request)
      onClient()
      return handle(request)
    end)
  end,
  question = head "GET /",
  answer = "HTTP/1.1 200 OK",
  clients = {
    ["an idle connection"] = head "GET /",
    ["half an upload"] = head("POST /", "content-length: 10\r\n") .. "half",
    ["half a part"] = head("POST /parts", MULTIPART) .. "--b\r\n\r\nhalf",
    ["a large response"] = head "GET /large",
    ["a response that never ends"] = head "GET /stream",
  },
}
