-- The worker's module. SQLite blocks, and here that holds up nothing but the next query.
local environment = require("luasql.sqlite3").sqlite3()

local store = {}
local connection

function store.open(path)
  connection = assert(environment:connect(path))
end

--- LuaSQL has no parameters, so each `?` is replaced by its value as a literal.
local function bind(sql, values)
  local count = 0
  return (
    sql:gsub("%?", function()
      count = count + 1
      local value = values[count]
      if type(value) == "string" then
        assert(not value:find "\0", "a text may hold no NUL byte")
        return "'" .. connection:escape(value) .. "'"
      end
      return value == nil and "NULL"
        or (math.type(value) == "integer" and "%d" or "%.17g"):format(value)
    end)
  )
end

--- A cursor cannot leave this thread, so its rows do. Other statements give the count of changes.
function store.query(sql, ...)
  local cursor = assert(connection:execute(bind(sql, { ... })))
  if type(cursor) == "number" then
    return math.tointeger(cursor)
  end
  local rows = {}
  repeat
    local row = cursor:fetch({}, "a")
    rows[#rows + 1] = row
  until not row
  return rows
end

return store
