--- What help says of subjects that are no function. Indented lines are examples.
local subjects = {}

---@param text string
---@return string[]
local function lines_of(text)
  local lines = {}
  for line in text:gmatch("(.-)\n") do lines[#lines + 1] = line end
  return lines
end

subjects.START = lines_of [[
To check a whole program, and to stop at its first error, from your own shell:
    cush main.cu
    cush -i main.cu

To try a kernel, paste it here, make its buffers, and launch it:
    __global__ void twice(float *x) { x[threadIdx.x] *= 2; }
    x = gpu.arange(8, "f32")
    twice<<<1, 8>>>(x)
]]

--- Each has its names, and then its text.
local SUBJECTS = {
  { "tutorial start", [[
The tutorial is docs/tutorial.md, in cush's sources or under share/doc/cush. It starts from a program that prints a
wrong answer. In your own shell, in either of those folders:
    cush -i scripts/examples/window.cu

That stops at the program's first error. Ask where a wrong element came from, and step through the thread:
    launch:why("sums", 0, table.unpack(args))
    launch:debug(finding, table.unpack(args))

?lua has the language in a few lines, and ?debugger the commands.
]] },
  { "lua python", [[
What differs from C and Python, with more in docs/lua.md:
    t = {10, 20}; t[1]              -- a list counts from 1; a buffer from 0
    #t, a ~= b, a ^ 2, 7 // 2       -- length, not equal, power, whole division
    b:sum(), b:slice(1, 3)          -- a method takes a colon
    for i = 0, n - 1 do ... end     -- both ends are included
    if a and not b then ... end     -- only nil and false are false
]] },
  { "debugger gdb breakpoint", [[
After launch:debug(thread, arguments), the prompt takes these, and Lua as before:
    s, n, finish, c       step into, step over, leave the function, continue
    back                  undo the last of those; an empty line repeats one
    b 12, b 12 if j == 2  stop at a line; clear 12 removes that
    watch out[3]          stop when any thread writes it
    p sum, info locals    print a value, or all the variables
    lanes sum, thread 40  one variable across the warp; follow another thread
    q                     leave, so that s, n and c are variables again
]] },
  { "race races", [[
A race is two threads using one element, at least one of them writing, with nothing to order the two. The result
then depends on which comes first, and may be right on one GPU and wrong on another.

In a block, put __syncthreads() between the write and the read. Between blocks, use an atomic, or two launches. If
both write, give each its own element. The simulator finds races in every launch; with a GPU, ask it:
    k{threads = n}:check(arguments)
]] },
  { "syncthreads syncwarp barrier", [[
__syncthreads() waits until every thread of the block has come to it, and orders what they wrote before it with what
they read after. It is needed after filling shared memory, and again before refilling it in a loop. It orders nothing
between blocks. __syncwarp() does the same for the lanes of a warp.

All threads must reach the same one, so keep it outside an `if` that only some take. Where they do not, the finding
is a `barrier`; where one is missing, it is a `race`.
]] },
  { "out-of-bounds bounds overrun", [[
An out-of-bounds access is outside the buffer or array that its pointer came from. It is refused: a write does
nothing, and a read gives 0. The usual causes are a grid that is larger than the data, a size in elements where bytes
were due, and a halo before the first element. To see who touches what:
    k{threads = n}:accesses(arguments)
]] },
  { "uninitialized uninitialised", [[
An uninitialized read is of memory or a variable that nothing has written. gpu.empty, cudaMalloc and __shared__ leave
their elements so, and a GPU gives whatever was there. Write them first, or start from gpu.zeros. The debugger shows
such a value as ?.
]] },
}

--- Returns the lines about a word, however it is spelt: "syncthreads", "__syncthreads()".
---@param word string
---@return string[]?
function subjects.about(word)
  local wanted = " " .. word:lower():gsub("^_+", ""):gsub("%(%)$", "") .. " "
  for _, subject in ipairs(SUBJECTS) do
    if (" " .. subject[1] .. " "):find(wanted, 1, true) then return lines_of(subject[2]) end
  end
end

return subjects
