local clients = require "spec.support.clients"
local microtask = require "microtask"
local nameOf = require("microtask.core").observer.nameOf
local support = require "spec.support.init"
local web = require "spec.support.web"

local it = web.closing(it)
local await = microtask.await

clients.describe("the name of a request", function(client)
  it("is its method and path, with a label of its own", function()
    local labels = {}
    local server = client.serve(function()
      return await(microtask.sleep(0):andThen(function()
        local name, label = nameOf()
        table.insert(labels, label)
        return name
      end))
    end)
    for _ = 1, 2 do
      assert.equal("GET /item/%0A3", client.send(server, "GET /item/%0A3?token=x"):read().body)
    end
    assert.is_false(rawequal(labels[1], labels[2]))
  end)

  it("keeps the query out of the report of a failure, or of a bad response", function()
    local reports = {}
    local _ <close> = setmetatable({}, {
      __close = microtask.on("suppressedError", function(_, report)
        table.insert(reports, report)
      end),
    })
    local server = client.serve(function(request)
      return request.path == "/raise" and error "no" or 7
    end)
    for index, path in ipairs { "/raise", "/number" } do
      assert.equal(500, client.send(server, "GET " .. path .. "?token=x"):read().status)
      support.contains(reports[index], "\nduring GET " .. path)
      support.lacks(reports[index], "token")
    end
  end)
end)

describe("longTask", function()
  it("blames the handler of a request that blocks #slow", function()
    local text = support.output [[local http, worst = require "microtask.http", nil
      local route = http.router { ["GET /:id"] = function() os.execute "sleep 0.2" return "" end }
      local server <close> = http.serve({ port = 0 }, route)
      microtask.on("longTask", function(task) worst = task.name and task or worst end)
      await(await(require "microtask.fetch"("http://127.0.0.1:" .. server.port .. "/7?x")):text())
      print(worst.name, worst.source)
    ]]
    assert.equal("GET /7\tscript.lua:2\n", text)
  end)
end)
