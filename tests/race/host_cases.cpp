// The host beside copies: pages, signals, system calls and children. These use the driver's interface alone, so
// they also run on the stand-in for it.

#include <cuda.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "cases.hpp"

using namespace cases;

namespace {

constexpr int count = 256;
constexpr std::size_t bytes = count * sizeof(int);
constexpr std::size_t all_bytes = std::size_t{1} << 20;

struct rig {
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr device = 0;
  int* staging = nullptr;

  rig() {
    ok(cuInit(0));
    ok(cuDevicePrimaryCtxRetain(&context, 0));
    ok(cuCtxSetCurrent(context));
    ok(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    ok(cuMemAlloc(&device, all_bytes));
    ok(cuMemHostAlloc(reinterpret_cast<void**>(&staging), all_bytes, 0));
  }

  void upload(const void* from, std::size_t size = bytes) const {
    ok(cuMemcpyHtoDAsync(device, from, size, stream));
  }
  void download() const { ok(cuMemcpyDtoHAsync(staging, device, bytes, stream)); }
  void wait() const { ok(cuStreamSynchronize(stream)); }
};

RACE_CASE(staging_refilled, host) {
  const rig r;
  for (int round = 0; round != 10; ++round) {
    std::memset(r.staging, round, all_bytes);
    r.upload(r.staging, all_bytes);
    if (mended) r.wait();
  }
}

RACE_CASE(source_read_or_written, host) {
  const rig r;
  r.upload(r.staging);
  peek(r.staging);
  if (!mended) r.staging[0] = 1;
}

RACE_CASE(neighbours_on_a_page, host) {
  const rig r;
  r.download();
  volatile int* const words = r.staging;
  for (int i = 2 * count; i-- != (mended ? count : count - 1);) words[i] = i;
  r.wait();
  expect(r.staging[count] == count);
}

RACE_CASE(registered_block_of_the_heap, host) {
  const rig r;
  std::vector<int> large(std::size_t{10} << 20);
  ok(cuMemHostRegister(large.data(), large.size() * sizeof(int), 0));
  r.upload(large.data());
  if (mended) r.wait();
  *static_cast<volatile int*>(large.data()) = 1;
  ok(cuMemHostUnregister(large.data()));
}

CLEAN_CASE(small_registered_block_among_others) {
  const rig r;
  std::vector<int> small(count);
  ok(cuMemHostRegister(small.data(), bytes, 0));
  r.upload(small.data());
  for (std::size_t size = 1; size != 2000; ++size)
    expect(access(std::string(size % 200 + 1, '/').c_str(), F_OK) == 0);
  ok(cuMemHostUnregister(small.data()));
}

RACE_CASE(file_read_into_staging, host) {
  const rig r;
  r.staging[count] = 1;
  r.upload(r.staging);
  const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
  expect(read(zeros, r.staging + (mended ? count : count - 1), bytes) == ssize_t{bytes});
  expect(r.staging[count] == 0);
}

RACE_CASE(result_sent_early, host) {
  const rig r;
  r.download();
  std::array<int, 2> ends{};
  expect(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  expect(send(ends[0], r.staging + (mended ? count : 0), bytes, 0) == ssize_t{bytes});
  expect(syscall(SYS_read, ends[1], r.staging + count, bytes) == ssize_t{bytes});
}

CLEAN_CASE(stdio_on_a_guarded_page) {
  const rig r;
  r.download();
  std::FILE* const zeros = std::fopen("/dev/zero", "r+e");
  expect(zeros != nullptr && std::fread(r.staging + count, bytes, 64, zeros) == 64 &&
         std::fwrite(r.staging + count, bytes, 64, zeros) == 64);
  expect(std::fclose(zeros) == 0);
}

CLEAN_CASE(locks_on_a_guarded_page) {
  const rig r;
  auto* const guard = new (r.staging + count) std::mutex;
  int total = 0;
  r.download();
  const auto add = [&] {
    for (int i = 0; i != 20'000; ++i) {
      const std::lock_guard lock(*guard);
      ++total;
    }
  };
  expect(syscall(SYS_futex, r.staging + count + count, FUTEX_WAIT_PRIVATE, -1, nullptr) == -1 &&
         errno != EFAULT);
  std::thread other(add);
  add();
  other.join();
  expect(total == 40'000);
}

RACE_CASE(host_function_reads_a_download, host) {
  const rig r;
  CUstream on = r.stream;
  if (!mended) ok(cuStreamCreate(&on, CU_STREAM_NON_BLOCKING));
  r.download();
  ok(cuLaunchHostFunc(on, [](void* at) { peek(static_cast<int*>(at)); }, r.staging));
  ok(cuStreamSynchronize(on));
}

RACE_CASE(download_after_a_host_function_has_ended, host) {
  const rig r;
  ok(cuLaunchHostFunc(r.stream, [](void*) {}, nullptr));
  r.wait();
  r.download();
  if (mended) r.wait();
  peek(r.staging);
}

RACE_CASE(told_by_an_atomic, host) {
  const rig r;
  std::atomic<bool> ready{false};
  std::thread reader([&] {
    ready.wait(false);
    peek(r.staging);
  });
  r.download();
  if (mended) r.wait();
  ready = true;
  ready.notify_one();
  reader.join();
}

RACE_CASE(thread_that_blocks_all_signals, host) {
  const rig r;
  r.download();
  std::thread([&] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    peek(r.staging + (mended ? count : 0));
  }).join();
}

sigjmp_buf recovery;
volatile std::sig_atomic_t traps = 0;

RACE_CASE(own_signal_handlers, host) {
  const rig r;
  struct sigaction own{};
  own.sa_handler = [](int) { siglongjmp(recovery, 1); };
  struct sigaction seen{};
  expect(sigaction(SIGSEGV, &own, &seen) == 0 && seen.sa_handler == SIG_DFL);
  expect(std::signal(SIGTRAP, [](int) { traps = traps + 1; }) == SIG_DFL);
  r.download();
  const auto* const closed =
      static_cast<int*>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (sigsetjmp(recovery, 1) == 0) {  // NOLINT(modernize-avoid-setjmp-longjmp)
    peek(closed);
    expect(false);
  }
  expect(std::signal(SIGSEGV, [](int) { std::_Exit(4); }) == own.sa_handler);
  peek(r.staging + (mended ? count : 0));
  expect(raise(SIGTRAP) == 0 && traps == 1);
}

RACE_CASE(wide_access_that_begins_beside, host) {
  const rig r;
  ok(cuMemcpyDtoHAsync(r.staging + (mended ? 2 : 1), r.device, sizeof(int), r.stream));
  *reinterpret_cast<volatile std::uint64_t*>(r.staging) = 1;
}

CLEAN_CASE(string_that_ends_before_a_download) {
  const rig r;
  char* const text = reinterpret_cast<char*>(r.staging);
  for (std::size_t length = 100; length != 300; ++length) {
    std::memset(text, 'a', length);
    text[length] = '\0';
    ok(cuMemcpyDtoHAsync(text + length + 1, r.device, bytes, r.stream));
    expect(std::strlen(text) == length);
    r.wait();
  }
}

RACE_CASE(small_alternate_stack, host) {
  const rig r;
  constexpr std::size_t fence = 65536;
  constexpr std::size_t size = 8192;
  auto* const pages =
      static_cast<char*>(mmap(nullptr, fence + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const stack_t small{pages + fence, 0, size};
  struct sigaction own{};
  own.sa_handler = [](int) { std::_Exit(4); };
  own.sa_flags = SA_ONSTACK;
  expect(mprotect(small.ss_sp, size, PROT_READ | PROT_WRITE) == 0 && sigaltstack(&small, nullptr) == 0 &&
         sigaction(SIGSEGV, &own, nullptr) == 0);
  r.download();
  peek(r.staging + (mended ? count : 0));
}

int* beside_a_download = nullptr;

CLEAN_CASE(handlers_that_interrupt_the_tool) {
  const rig r;
  beside_a_download = r.staging + count;
  const int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
  *beside_a_download = sink;
  for (const int each : {SIGUSR1, SIGCHLD})
    expect(std::signal(each, [](int) { expect(write(peek(beside_a_download), beside_a_download, 1) == 1); }) !=
           SIG_ERR);
  for (int round = 0; round != 50; ++round) {
    r.download();
    if (fork() == 0) std::_Exit(kill(getppid(), SIGUSR1));
    r.wait();
  }
  while (wait(nullptr) > 0) {
  }
}

CLEAN_CASE(children) {
  const rig r;
  auto* const shared =
      static_cast<int*>(mmap(nullptr, all_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  ok(cuMemHostRegister(shared, all_bytes, 0));
  r.upload(shared);
  const pid_t child = fork();
  if (child == 0) {
    shared[count] = 5;
    std::_Exit(shared[count]);
  }
  int status = 0;
  expect(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 5);
  expect(std::system("exit 0") == 0);  // NOLINT(concurrency-mt-unsafe,bugprone-command-processor)
}

RACE_CASE(race_in_a_forked_worker, host) {
  if (const pid_t child = fork(); child != 0) {
    int status = -1;
    return expect(waitpid(child, &status, 0) == child && status == 0);
  }
  const rig r;
  r.download();
  if (mended) r.wait();
  peek(r.staging);
  std::_Exit(0);
}

}  // namespace

int main(int words_given, char** words) { return run(words_given, words); }
