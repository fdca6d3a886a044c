#include "agent/stacks.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <span>
#include <string_view>

#include "race/byte_set.hpp"

namespace tasuki::race {
namespace {

struct known_code {
  byte_range tool, sanitizer, driver, libc;
};

constinit known_code known{};

constexpr std::array scanner_names{"memchr",  "memrchr",     "rawmemchr", "stpcpy",  "stpncpy", "strcasecmp",
                                   "strcat",  "strchr",      "strchrnul", "strcmp",  "strcpy",  "strcspn",
                                   "strlen",  "strncasecmp", "strncat",   "strncmp", "strncpy", "strnlen",
                                   "strpbrk", "strrchr",     "strspn",    "strstr",  "wcschr",  "wcslen"};
constinit std::array<void*, scanner_names.size()> scanners{};

bool holds(byte_range code, std::uintptr_t address) { return code.contains({address, address + 1}); }

template <class Visit>
void for_each_code(Visit visit) {
  const auto in_module = [](dl_phdr_info* module, std::size_t /*size*/, void* data) {
    for (const auto& each : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
      const std::size_t begin = module->dlpi_addr + each.p_vaddr;
      if (each.p_type == PT_LOAD && (each.p_flags & PF_X) != 0)
        (*static_cast<Visit*>(data))(*module, {begin, begin + each.p_memsz});
    }
    return 0;
  };
  dl_iterate_phdr(in_module, static_cast<void*>(&visit));
}

void note_code(const dl_phdr_info& module, byte_range code) {
  const std::string_view path = module.dlpi_name;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (holds(code, reinterpret_cast<std::uintptr_t>(&note_code))) known.tool = code;
  if (name.starts_with("libsanitizer-public.so")) known.sanitizer = code;
  if (name.starts_with("libcuda.so")) known.driver = code;
  if (name.starts_with("libc.so")) known.libc = code;
}

template <class IsFirst>
std::vector<std::uintptr_t> stack_after(IsFirst is_first) {
  std::array<void*, 48> frames{};
  const int count = backtrace(frames.data(), frames.size());
  std::vector<std::uintptr_t> kept;
  for (void* each : std::span(frames).first(static_cast<std::size_t>(count))) {
    const auto address = reinterpret_cast<std::uintptr_t>(each);
    if (!kept.empty() || is_first(address)) kept.push_back(address - 1);
  }
  return kept;
}

}  // namespace

void prepare_stacks() {
  for_each_code(note_code);
  std::ranges::transform(scanner_names, scanners.begin(),
                         [](const char* each) { return dlsym(RTLD_NEXT, each); });
  stack_of_caller();  // the first one loads the unwinder, which a signal handler must not
}

std::vector<std::uintptr_t> stack_of_caller() {
  return stack_after([](std::uintptr_t at) {
    return !holds(known.tool, at) && !holds(known.sanitizer, at) && !holds(known.driver, at);
  });
}

std::vector<std::uintptr_t> stack_from(std::uintptr_t instruction) {
  std::vector<std::uintptr_t> stack = stack_after([&](std::uintptr_t at) { return at == instruction; });
  stack.resize(std::max<std::size_t>(stack.size(), 1));
  stack.front() = instruction;
  return stack;
}

bool is_in_driver(const std::vector<std::uintptr_t>& stack) {
  const auto first = std::ranges::find_if(stack, [](std::uintptr_t at) { return !holds(known.libc, at); });
  return first != stack.end() && holds(known.driver, *first);
}

bool scans_ahead(std::uintptr_t instruction) {
  if (!holds(known.libc, instruction)) return false;
  // It is for return addresses, and so looks one byte back.
  void* const function = _Unwind_FindEnclosingFunction(
      reinterpret_cast<void*>(instruction + 1));  // NOLINT(performance-no-int-to-ptr)
  return std::ranges::count(scanners, function) != 0;
}

/// Not by dladdr, whose lock a thread keeps while the constructors of a new library call CUDA.
code_place place_of(std::uintptr_t address) {
  code_place found{"", address};
  for_each_code([&](const dl_phdr_info& module, byte_range code) {
    if (holds(code, address))
      found = {*module.dlpi_name != '\0' ? module.dlpi_name : "/proc/self/exe", address - module.dlpi_addr};
  });
  std::error_code ignored;
  found.module = std::filesystem::canonical(found.module, ignored);
  return found;
}

}  // namespace tasuki::race
