local support = require "spec.support.init"

local COMPARE = "spec/support/differential/compare.lua"

local function compare(first, count, mode, environment)
  local command = ("%s %s %s %d %d %s"):format(
    environment or "",
    support.lua,
    COMPARE,
    first,
    count,
    mode
  )
  return support.shell(command)
end

local function assertAgreement(first, count, mode)
  local result = compare(first, count, mode)
  assert(result.stdout == count .. " programs agree\n", result.stdout .. result.stderr)
end

describe("random programs run in Node's order", function()
  it("in a sample that the eager collectors have time for", function()
    for index, mode in ipairs { "plain", "scope", "context", "realm", "traced", "besideRealm" } do
      assertAgreement(index * 100000, 20, mode)
    end
  end)
end)

describe("many random programs run in Node's order #large", function()
  it("outside every scope", function()
    assertAgreement(1, support.isSanitized and 500 or 3000, "plain")
  end)

  it("inside a scope", function()
    assertAgreement(1, support.isSanitized and 500 or 3000, "scope")
  end)

  for index, mode in ipairs { "context", "realm", "traced", "besideRealm" } do
    it("in mode " .. mode, function()
      assertAgreement(index * 10000, 300, mode)
    end)
  end

  it("and a core that adopts a promise one tick early is caught #slow", function()
    local directory <close> = support.directory()
    local built = support.shell(([[
      cp -r cmake csrc lua CMakeLists.txt %s && cd %s &&
      sed -i 's/^  node_at(L, job)->role = ROLE_ADOPT;/node_at(L, job)->role = ROLE_PASS; \
        reaction_attach(L, rt, inner, job); lua_settop(L, inner - 1); return;/
        s/^#include "promise.h"/#include "reaction.h"/' csrc/core/promise/promise.c &&
      cmake -B build -DCMAKE_BUILD_TYPE=Debug && cmake --build build --target core
    ]]):format(directory.path, directory.path))
    assert(built.status == 0, built.stderr)
    local result =
      compare(1, 300, "plain", ("LUA_CPATH_5_4='%s/build/?.so'"):format(directory.path))
    assert.equal(1, result.status)
    assert.matches("^seed %d+ differs\n%-%- Lua\n.*// JavaScript\n", result.stdout)
  end)
end)
