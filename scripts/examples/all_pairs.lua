-- All pairs i < j of a buffer's elements, with i slowest.
-- Usage: cush scripts/examples/all_pairs.lua
local values = gpu.array({ 1, 2, 3, 4 })

-- The expression is CUDA. It sees the two elements as a and b, and their positions as i and j.
print(values:pairs("a * 10 + b"))

-- With no expression, the result holds the pairs themselves.
print(values:pairs())

-- pair_at tells which pair a result came from, and pair_index goes the other way.
local points = gpu.array({ 0.5, 9.0, 4.25, 7.0, 4.0 })
local closest, least = 0, math.huge
for k, distance in pairs(points:pairs("fabsf(a - b)")) do
  if distance < least then closest, least = k, distance end
end
local i, j = gpu.pair_at(#points, closest)
print(("points %d and %d are closest, %g apart"):format(i, j, least))

-- 100,000 elements have almost 5 billion pairs. `first` and `count` take them a run at a time.
local n = 100000
local first = gpu.pair_index(n, 90000, 99998)
print(first, gpu.arange(n):pairs("a * 1000000ll + b", { first = first, count = 3 }))
