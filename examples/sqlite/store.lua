-- The worker's module. SQLite blocks, and here that holds up nothing but the next query.
local environment = require("luasql.sqlite3").sqlite3()

local store = {}
local connection

function store.open(path)
  connection = assert(environment:connect(path))
end

local function toLiteral(value)
  if type(value) == "string" then
    assert(not value:find "\0", "a text may hold no NUL byte")
    return "'" .. connection:escape(value) .. "'"
  elseif value == nil or type(value) == "boolean" then
    return value == nil and "NULL" or tostring(value)
  end
  assert(math.type(value) and math.abs(value) < math.huge, "SQL has no such value")
  -- Without its brackets, a negative number after a minus would begin a comment.
  return (math.type(value) == "integer" and "(%d)" or "(%.17e)"):format(value)
end

--- LuaSQL has no parameters, so each `?` outside a quoted text is replaced by its value.
local function bind(sql, values)
  local count, isQuoted = 0, false
  return (
    sql:gsub("['?]", function(mark)
      if mark == "'" then
        isQuoted = not isQuoted
      elseif not isQuoted then
        count = count + 1
        return toLiteral(values[count])
      end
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
    local row, problem = cursor:fetch({}, "a")
    assert(not problem, problem)
    rows[#rows + 1] = row
  until not row
  return rows
end

return store
