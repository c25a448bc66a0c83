-- An output smaller than its input: the last column of a text's rotations.
-- Usage: cush scripts/examples/last_column.lua
local text = "$" .. ("abcdefghijklmnopqrstuvwxyz"):rep(2)

-- Row r of this matrix is the text rotated right by r. Indices start at 0, and -1 is the last.
local rows = gpu.rotations(text)
print(rows:column(-1))

-- The same column is the last row of the transpose. gather picks elements in any order.
local last = rows:transpose()[-1]
print(last:gather({ 25, 24, 23, -1 }))

-- In a kernel of your own, give each thread an element of the output, and work out where in the
-- input that comes from. An index taken from the input would run far past the end of `last`.
local take_last = gpu.kernel([=[
__global__ void take_last(char *last, const char *rows, int side) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < side) last[row] = rows[row * side + side - 1];
}]=])

local out = gpu.empty(#text, "char")
take_last({ threads = #out })(out, rows, #text)
print(out)
