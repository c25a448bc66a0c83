--- In memory, since a save waits for the disk.
local path = ("/dev/shm/cush-fuzz-%x"):format(math.random(0))

--- Asserts that a buffer that was loaded comes back the same once it is saved.
---@param b cush.Buffer
---@param format string
return function(b, format)
  gpu.save(b, path, { format = format })
  local back <close> = gpu.load(path, nil, { format = format })
  os.remove(path)
  assert(back.dtype == b.dtype and gpu.bytes(back) == gpu.bytes(b), "saving changed the elements")
  local is_wide_text = b.dtype == "char" and b.shape[#b.shape] >= 2 ^ 31
  assert(is_wide_text or table.concat(back.shape, " ") == table.concat(b.shape, " "), "saving changed the shape")
end
