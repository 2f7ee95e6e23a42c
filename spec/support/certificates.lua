-- An authority and the certificates that it has signed, made for the specs of one file.
local busted = require "busted"
local support = require "spec.support.init"

local SCRIPT = [[
  set -e
  new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
  $new -subj /CN=authority -keyout ca.key -out ca.pem
  sign() {
    $new -subj /CN=$1 -CA ca.pem -CAkey ca.key -keyout $1.key -out $1.pem \
      -addext basicConstraints=CA:FALSE -addext subjectAltName=$2
  }
  sign server DNS:localhost,IP:127.0.0.1
  sign client DNS:client
  $new -subj /CN=stranger -keyout stranger.key -out stranger.pem
]]

-- Only `openssl ca` takes any dates.
local ISSUE = [[
  set -e
  name=%s issuer=%s
  printf '%%s\n' '[ca]' default_ca=own '[own]' database=index new_certs_dir=. rand_serial=yes \
    default_md=sha256 policy=policy '[policy]' commonName=supplied '[extensions]' %s >issue.cnf
  : >index
  openssl req -new -nodes -newkey %s -subj /CN=%s -keyout $name.key -out $name.csr
  openssl ca -batch -notext -config issue.cnf -extensions extensions -in $name.csr -out $name.pem \
    -cert $issuer.pem -keyfile $issuer.key -startdate %s -enddate %s
]]
local DAY = 24 * 60 * 60

local function formatDate(secondsFromNow)
  return os.date("!%y%m%d%H%M%SZ", os.time() + secondsFromNow)
end

--- The result is filled in before the file's first spec. `server`, `client` and `stranger` each
--- give the options of that party, together with those that they are passed.
return function()
  local certificates, directory = {}, nil
  busted.setup(function()
    directory = support.directory()
    local result = directory.shell(SCRIPT)
    assert(result.status == 0, result.stderr)
    certificates.path, certificates.caFile = directory.path, directory.path .. "/ca.pem"
  end)
  busted.teardown(function()
    local _ <close> = directory
  end)
  --- Makes one more. `from` and `to` are in days from now. Gives the options of its owner.
  function certificates.issue(name, wanted)
    local result = directory.shell(
      ISSUE:format(
        name,
        wanted.issuer or "ca",
        wanted.extensions or "subjectAltName=IP:127.0.0.1",
        wanted.key or "ec -pkeyopt ec_paramgen_curve:P-256",
        wanted.commonName or name,
        formatDate((wanted.from or -1) * DAY),
        formatDate((wanted.to or 1) * DAY)
      )
    )
    assert(result.status == 0, result.stderr)
    local stem = directory.path .. "/" .. name
    return { certFile = stem .. ".pem", keyFile = stem .. ".key" }
  end
  for _, name in ipairs { "server", "client", "stranger" } do
    certificates[name] = function(options)
      options = options or {}
      options.certFile = ("%s/%s.pem"):format(directory.path, name)
      options.keyFile = ("%s/%s.key"):format(directory.path, name)
      return options
    end
  end
  return certificates
end
