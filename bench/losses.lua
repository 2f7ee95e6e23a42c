-- The section for staying up: requests that are lost while a service is renewed or replaced.
local losses = require "spec.support.losses.init"
local measure = require "bench.measure"

local OPENSSL =
  "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"

---@param label string
---@param counts {answered: integer, lost: integer, causes: table<string, integer>}
local function report(label, counts)
  measure.must(
    ("lost of %d, over %s"):format(counts.answered + counts.lost, label),
    counts.lost,
    "<=",
    0
  )
  for cause, count in pairs(counts.causes) do
    measure.row("    " .. cause, { count })
  end
end

return function()
  local tls = { certFile = os.tmpname() }
  measure.output(("%s -keyout %s -out %s"):format(OPENSSL, tls.certFile, tls.certFile))
  report("20 renewals", losses.overRenewals(20, tls))
  report("20 restarts of a cluster", losses.overClusterRestarts(20))
  report("20 restarts of a cluster, with TLS", losses.overClusterRestarts(20, tls))
  report("5 restarts of a process", losses.overProcessRestarts(5, "lua5.4"))
  os.remove(tls.certFile)
end
