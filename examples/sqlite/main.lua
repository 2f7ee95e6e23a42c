-- SQLite behind an async interface. It needs LuaSQL: Debian's lua-sql-sqlite3.
local microtask = require "microtask"
local worker = require "microtask.worker"
local await = microtask.await

package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path

local Database = {}
Database.__index = Database

local open = microtask.async(function(path)
  local store = worker.spawn "store"
  await(store:call("open", path))
  return setmetatable({ store = store }, Database)
end)

function Database:query(sql, ...)
  return self.store:call("query", sql, ...)
end

function Database:__close()
  self.store:close()
end

local db <close> = await(open ":memory:")
await(db:query "CREATE TABLE users (name TEXT UNIQUE)")
await(db:query("INSERT INTO users VALUES (?), (?)", "Ada", "O'Brien"))
print(await(db:query "SELECT name FROM users ORDER BY name DESC")[1].name)
print(await(db:query("SELECT 'why?' || (5-?) AS text", -1))[1].text)

local _, why = pcall(await, db:query("INSERT INTO users VALUES (?)", "Ada"))
print(why:match "UNIQUE.*")

local slow = db:query [[
  WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
  SELECT sum(i) AS total FROM n
]]
await(microtask.sleep(1))
print("the loop goes on while the query is " .. slow:status())
print(await(slow)[1].total)

--> O'Brien
--> why?6
--> UNIQUE constraint failed: users.name
--> the loop goes on while the query is pending
--> 500000500000
