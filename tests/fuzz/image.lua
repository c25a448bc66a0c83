--- PGM and PPM images: each is refused by name, or gives a buffer that survives being saved.
local attempt = require("attempt")
local round_trip = require("round_trip")

return function(path)
  local b <close> = attempt(gpu.load, path, { format = "pgm" })
  if b then round_trip(b, b.shape[3] and "ppm" or "pgm") end
end
