-- `cush FILE.cu` and cush-nvcc, as processes.
local process = require("tests.process")

local NVCC = process.quote(process.BUILD .. "/cush-nvcc")

--- What the last line adds on a GPU.
local UNCHECKED = gpu.device().kind == "sim" and ""
  or "; on the GPU, races, unwritten memory and unread results were not checked, as they are with --check full"

local ECHO = [[
#include <cstdio>
#include <cstdlib>
#include "size.h"
__global__ void fill(int *x) { x[threadIdx.x] = threadIdx.x; }
int main(int argc, char **argv) {
  int *d_out, last;
  cudaMalloc(&d_out, 4 * sizeof(int));
  fill<<<1, argc > 2 ? 5 : SIZE>>>(d_out);
  cudaMemcpy(&last, d_out + SIZE - 1, sizeof last, cudaMemcpyDeviceToHost);
  printf("%d %s %c\n", last, argv[argc - 1], argc > 2 ? '-' : getchar());
  cudaFree(d_out);
  return argc > 1 ? atoi(argv[1]) : 0;
}]]

describe("#unsanitized", function()
  local box
  setup(function()
    box = process.sandbox()
    box:write("echo.cu", ECHO)
    box:shell("mkdir -p include tmp; echo '#define SIZE 4' >include/size.h")
  end)
  teardown(function() box:remove() end)

  local function echo(words)
    words.env = { TMPDIR = box:path("tmp") }
    return box:run({ "--flags", "-I include", env = words.env, stdin = words.stdin, table.unpack(words) })
  end

  describe("cush FILE.cu", function()
    it("gives the program its streams, arguments and status, prints one line, and leaves no file", function()
      assert.same({ out = "3 echo x\n", err = "cush: no findings in 1 launch" .. UNCHECKED .. "\n", status = 0 },
        echo({ "echo.cu", stdin = "x" }))
      local failed = echo({ "echo.cu", "--", "7", stdin = "y" })
      assert.same({ "3 7 y\n", 7 }, { failed.out, failed.status })
      assert.equal("", (box:shell("ls tmp")))
    end)

    it("writes findings to standard error in each format, and then ends with 1", function()
      local text = echo({ "echo.cu", "0", "$(a b)" })
      assert.same({ "3 $(a b) -\n", 1 }, { text.out, text.status })
      assert.equal([[
error: out-of-bounds write in fill, echo.cu line 4
    4 | __global__ void fill(int *x) { x[threadIdx.x] = threadIdx.x; }
  thread 4 of block 0 wrote x[4], but x holds 4 int (0 to 3)
  x is d_out, allocated on line 7; launched on line 8 as <<<1, 5>>>
  hint: the grid (5 threads) is larger than the data; let threads from 4 on skip this write
cush: 1 error in 1 launch]] .. UNCHECKED .. [[; cush -i echo.cu stops there, at the prompt
]], text.err)
      assert.matches("^echo.cu:4: error: [^\n]*\ncush: 1 error",
        echo({ "--format", "oneline", "echo.cu", "0", "0" }).err)
      assert.matches('^{"findings":[^\n]*}\n$', echo({ "--format", "json", "echo.cu", "0", "0" }).err)
    end)

    it("stops at the first error with -i, where a mended kernel runs on the same data", function()
      local session = echo({ "-i", "echo.cu", "0", "0", stdin = [[
        print(finding.index, launch.block[1], #args, vars.d_out.dtype, vars.d_out[3], #run.findings)
        print(launch:trace(finding, table.unpack(args)).ok, vars.d_out:max())
        gpu.kernel("__global__ void k(int *x) { if (threadIdx.x < 4) x[threadIdx.x] = 2; }"){1, 5}(args[1])
        print(args[1]:sum())
      ]] })
      assert.matches("4\t5\t1\ti32\t3\t1\n.*false\t3\n.*8\n", session.out)
      assert.not_matches("3 0 -", session.out, 1, true)
    end)

    it("prints for the README's example what the README shows", function()
      local shown = assert(io.open("README.md")):read("a"):match("%$ cush scripts/examples/squares.cu\n(.-)```")
      local printed = process.shell(process.quote(process.CUSH) .. " scripts/examples/squares.cu 2>&1")
      assert.equal(shown:gsub("1 launch", "%0" .. UNCHECKED), printed)
    end)

    it("builds again when a header changes, or when a new one comes before it", function()
      box:shell("echo '#define SIZE 3' >include/size.h")
      assert.matches("^2 ", echo({ "echo.cu" }).out)
      box:shell("echo '#define SIZE 2' >size.h")
      assert.matches("^1 ", echo({ "echo.cu" }).out)
    end)

    it("takes paths and flags as they are", function()
      local folder, name = "a $(touch gone) `b`", 'c";touch gone;$HOME,.cu'
      box:shell("mkdir " .. process.quote(folder))
      box:write(folder .. "/" .. name, '#include <cstdio>\nint main() { puts(TEXT); }')
      local flags = process.quote([[-DTEXT='"$(touch gone)"']])
      local line = ('cd %s && "$CUSH" --flags %s %s 2>/dev/null; find .. -name gone')
      assert.equal("$(touch gone)\n", (box:shell(line:format(process.quote(folder), flags, process.quote(name)))))
    end)

    it("runs an old post, or says what to write today", function()
      box:write("old.cu", "#include <cstdio>\n__global__ void k() { int v = __shfl(threadIdx.x, 1); if (!threadIdx.x) "
        .. 'printf("%d", v); }\nint main() { k<<<1, 2>>>(); cudaThreadSynchronize(); }')
      local old = box:run({ "old.cu" })
      assert.same({ "1", 0 }, { old.out, old.status })
      assert.matches("write cudaDeviceSynchronize", old.err)
      box:write("older.cu", '#include "cuPrintf.cu"\nint main() {}')
      local older = box:run({ "older.cu" })
      assert.matches("^cush: older.cu line 1: cuPrintf is gone: call printf[^\n]*\n$", older.err)
      assert.equal(1, older.status)
    end)

    it("tells a fragment that it has no main, and gives its kernels with -i", function()
      box:write("part.cu", "__global__ void seven(int *x) { *x = 7; }")
      assert.matches("part.cu has no main", box:run({ "part.cu" }).err)
      local lines = 'x = gpu.zeros(1, "i32"); seven{1, 1}(x); print(x[0])\n'
      assert.matches("7\n", box:run({ "-i", "part.cu", stdin = lines }).out)
    end)

    it("says how to rebuild a binary that it did not build", function()
      assert.matches("was built without cush.*cush%-nvcc", box:run({ "/bin/true" }).err)
    end)
  end)

  describe("cush-nvcc", function()
    setup(function()
      box:write("main.cu", [[
        #include <cstdio>
        extern __device__ int table[2];
        __device__ int look_up(int i);
        extern "C" int chosen(void);
        __global__ void show(int i) { table[0] = 4; printf("%d\n", look_up(i)); }
        int main(int argc, char **) { show<<<1, 1>>>(chosen() + argc); return cudaDeviceSynchronize(); }]])
      box:write("table.cu", [[
        __device__ int table[2] = {1, 2};
        __device__ int look_up(int i) { return table[0] + table[i]; }]])
      box:write("chosen.c", "int chosen(void) { return 0; }")
    end)

    local function assert_checked(program)
      assert.same({ "6\ncush: no findings in 1 launch" .. UNCHECKED .. "\n", 0 }, { box:shell(program .. " 2>&1") })
      local output, status = box:shell("CUSH_FORMAT=oneline " .. program .. " more 2>&1")
      local line = "table.cu:2: error: out%-of%-bounds read in show: thread 0 of block 0 read table%[2%]"
      assert.matches("%f[^%z\n]" .. line, output)
      assert.equal(1, status)
    end

    it("serves Make, with device code in several files", function()
      box:write("Makefile", "app: main.o table.o chosen.o\n\t$(NVCC) $^ -o $@ -lcudart\n%.o: %.cu\n"
        .. "\t$(NVCC) -arch=sm_80 -O2 -MD --default-stream per-thread -dc $<\n")
      assert.same({ "", 0 }, { box:shell("make -s -j2 NVCC=" .. NVCC .. " 2>&1") })
      assert.matches("^main.o: main.cu .*cstdio", box:read("main.d"))
      assert_checked("./app")
    end)

    it("serves CMake", function()
      box:write("CMakeLists.txt", [[
        cmake_minimum_required(VERSION 3.18)
        project(app C CXX CUDA)
        add_executable(app main.cu table.cu chosen.c)
        set_target_properties(app PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES "80;90")]])
      local output, status = box:shell(("(cmake -B b -DCMAKE_CUDA_COMPILER=%s && cmake --build b -j2) 2>&1")
        :format(NVCC))
      assert.equal(0, status, output)
      assert_checked("b/app")
    end)
  end)
end)
