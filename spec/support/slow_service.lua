-- A service with one slow request among quick ones and one that fails, and its own clients.
local fetch, http = require "microtask.fetch", require "microtask.http"
local microtask, worker = require "microtask", require "microtask.worker"

local await, sleep, spawn = microtask.await, microtask.sleep, microtask.spawn
local SLOW_MS = tonumber((...)) or 1500

local warehouse <close> = http.serve({ port = 0 }, function(request)
  await(sleep(request.path == "/stock/3" and SLOW_MS or 20))
  return "7"
end)
local database = microtask.Semaphore.new(1)

local function readPrice(id)
  local _ <close> = await(database:acquire())
  await(sleep(30))
  return id * 10
end

local function readStock(id)
  local response = await(fetch(("http://127.0.0.1:%d/stock/%d"):format(warehouse.port, id)))
  return await(response:text())
end

local shop <close> = http.serve(
  { port = 0 },
  http.router {
    ["GET /item/:id"] = function(request)
      local id = tonumber(request.params.id)
      local price = await(spawn(readPrice, id))
      return { json = { price = price, stock = await(spawn(readStock, id)) } }
    end,
    ["GET /report"] = function()
      return await(worker.run(string.rep, "x", 3))
    end,
    ["GET /cart"] = function(request)
      await(sleep(5))
      return request.cart.total
    end,
  }
)

local visits = {}
for index, path in ipairs { "item/1", "item/2", "item/3", "cart", "item/4", "report", "item/5" } do
  visits[index] = fetch(("http://127.0.0.1:%d/%s?key=%x"):format(shop.port, path, 0xC0FFEE))
  await(sleep(SLOW_MS / 20))
end
await(microtask.Promise.all(visits))
