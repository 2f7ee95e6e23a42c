-- Short runs of what `scripts/bench losses` counts.
local certificates = require "spec.support.certificates"()
local losses = require "spec.support.losses.init"
local support = require "spec.support.init"

local function expectNoLoss(counts)
  assert.same({ 0, {} }, { counts.lost, counts.causes })
  assert.is_true(counts.answered > 12)
end

describe("no request of Node's is lost #slow", function()
  it("over renewals", function()
    expectNoLoss(losses.overRenewals(3, certificates.server()))
  end)

  it("over restarts of a cluster", function()
    expectNoLoss(losses.overClusterRestarts(2, certificates.server()))
  end)

  it("over restarts of a process on an inherited socket", function()
    expectNoLoss(losses.overProcessRestarts(2, support.lua))
  end)
end)
