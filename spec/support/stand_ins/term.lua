-- What busted uses of lua-term, for a Lua that has no build of it.
return {
  isatty = function()
    return false
  end,
}
