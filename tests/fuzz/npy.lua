--- .npy files: each is refused by name, or gives a buffer that survives being saved.
local attempt = require("attempt")
local round_trip = require("round_trip")

return function(path)
  local b <close> = attempt(gpu.load, path, { format = "npy" })
  if b then round_trip(b, "npy") end
end
