-- HTTP's dates. `os.date`'s names follow the locale, and `os.time` follows the time zone.

local os = require "os"
local wire = require "microtask.http.wire"

local MONTHS =
  { "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec" }
local TIME = "(%d%d):(%d%d):(%d%d)"
-- RFC 9110 has a server read two older forms too.
local USUAL = "^%a%a%a, (%d%d) (%a%a%a) (%d%d%d%d) " .. TIME .. " GMT$"
local RFC_850 = "^%a+, (%d%d)%-(%a%a%a)%-(%d%d) " .. TIME .. " GMT$"
local ASCTIME = "^%a%a%a (%a%a%a) ([ %d]%d) " .. TIME .. " (%d%d%d%d)$"
local DAYS_BEFORE_1970 = 719469

local MONTH_NUMBERS = {}
for number, name in ipairs(MONTHS) do
  MONTH_NUMBERS[name] = number
end

local dates = { now = os.time, format = wire.formatDate }

--- The years are taken to begin in March, so that a leap day comes last.
---@param year integer
---@param month integer
---@param day integer
---@return integer days since 1970
local function countDays(year, month, day)
  if month < 3 then
    year, month = year - 1, month + 12
  end
  local leapDays = year // 4 - year // 100 + year // 400
  return 365 * year + leapDays + (153 * (month - 3) + 2) // 5 + day - DAYS_BEFORE_1970
end

---@param text string
---@return string? day, string month, string year, string hour, string minute, string second
local function split(text)
  local month, day, hour, minute, second, year = text:match(ASCTIME)
  if month then
    return day, month, year, hour, minute, second
  end
  return text:match(text:find(USUAL) and USUAL or RFC_850)
end

--- A year of two digits is the latest such that is no more than 50 years ahead.
---@param digits string
---@return integer
local function readYear(digits)
  local year = tonumber(digits) --[[@as integer]]
  if #digits == 4 then
    return year
  end
  local latest = os.date("!*t").year + 50
  return latest - (latest - year) % 100
end

---@param text string?
---@return integer? seconds since 1970; nil unless it is one valid date
function dates.parse(text)
  if not text then
    return nil
  end
  local day, monthName, digits, hour, minute, second = split(text)
  local month = MONTH_NUMBERS[monthName]
  if not month or tonumber(hour) > 23 or tonumber(minute) > 59 or tonumber(second) > 60 then
    return nil
  end
  local year = readYear(digits)
  local days = countDays(year, month, tonumber(day) --[[@as integer]])
  if days < countDays(year, month, 1) or days >= countDays(year, month + 1, 1) then
    return nil
  end
  return ((days * 24 + tonumber(hour)) * 60 + tonumber(minute)) * 60 + tonumber(second)
end

return dates
