-- A word list in a kernel: each thread prints one word.
-- Usage: cush scripts/examples/word_list.lua [PATH]     PATH is a text file
local words = arg[1] and gpu.read_words(arg[1]) or gpu.words("the quick brown fox jumps over the lazy dog")
print(words)
print(words:lengths())

-- A kernel takes the list as a cush::Words. Each word ends with a zero byte, so %s can print it.
-- Threads run in no fixed order, so each line starts with its word's index.
local show = gpu.kernel([=[
#include <cush/words.cuh>

__global__ void show(cush::Words words) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < words.size()) printf("%d: %s\n", i, words[i].c_str());
}]=])
show({ threads = #words })(words)

-- For a kernel that wants plain char *, matrix() gives every word a zero-padded slot of one width.
print(words:matrix())
