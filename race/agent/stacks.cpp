#include "agent/stacks.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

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

bool holds(byte_range code, std::uintptr_t address) { return code.contains({address, address + 1}); }

int note_module(dl_phdr_info* module, std::size_t /*size*/, void* /*data*/) {
  const std::string_view path = module->dlpi_name;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  for (const auto& each : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (each.p_type != PT_LOAD || (each.p_flags & PF_X) == 0) continue;
    const byte_range code{module->dlpi_addr + each.p_vaddr, module->dlpi_addr + each.p_vaddr + each.p_memsz};
    if (holds(code, reinterpret_cast<std::uintptr_t>(&note_module))) known.tool = code;
    if (name.starts_with("libsanitizer-public.so")) known.sanitizer = code;
    if (name.starts_with("libcuda.so")) known.driver = code;
    if (name.starts_with("libc.so")) known.libc = code;
  }
  return 0;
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
  dl_iterate_phdr(note_module, nullptr);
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

code_place place_of(std::uintptr_t address) {
  Dl_info found{};
  void* map = nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (dladdr1(reinterpret_cast<void*>(address), &found, &map, RTLD_DL_LINKMAP) == 0) return {"", address};
  const link_map& module = *static_cast<link_map*>(map);
  std::error_code ignored;
  return {std::filesystem::canonical(*module.l_name != '\0' ? module.l_name : "/proc/self/exe", ignored),
          address - module.l_addr};
}

}  // namespace tasuki::race
