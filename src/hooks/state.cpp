// Finds the state that another module has made, or makes it. A symbol cannot serve for that: a program exports
// none to its plugins, and a version script hides them. So each module has an ELF note that points to its own
// `shared`.

#include "hooks/state.hpp"

#include <link.h>

#include <cstring>
#include <span>

#define TASUKI_NOTE_NAME "tasuki1"  // with the version of state.hpp

asm(".pushsection .note.tasuki, \"a\", %note\n"
    ".balign 4\n"
    ".long 8, 4, 0\n"
    ".asciz \"" TASUKI_NOTE_NAME
    "\"\n"
    ".long tasuki_hooks_state - .\n"
    ".popsection");

namespace tasuki::detail::hooks {

[[gnu::used]] process_state* shared = nullptr;

namespace {

// NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as numbers

process_state* find_among_notes(std::uintptr_t at, std::uintptr_t end, std::size_t alignment) {
  const auto aligned = [&](std::uintptr_t address) {
    return (address + alignment - 1) / alignment * alignment;
  };
  while (at + sizeof(ElfW(Nhdr)) <= end) {
    const auto* const note = reinterpret_cast<const ElfW(Nhdr)*>(at);
    const std::uintptr_t contents = aligned(at + sizeof *note + note->n_namesz);
    if (note->n_namesz == sizeof TASUKI_NOTE_NAME &&
        std::memcmp(note + 1, TASUKI_NOTE_NAME, note->n_namesz) == 0) {
      const std::ptrdiff_t distance = *reinterpret_cast<const std::int32_t*>(contents);
      return *reinterpret_cast<process_state* const*>(contents + static_cast<std::uintptr_t>(distance));
    }
    at = aligned(contents + note->n_descsz);
  }
  return nullptr;
}

// NOLINTEND(performance-no-int-to-ptr)

int look_in_module(dl_phdr_info* module, std::size_t /*size*/, void* /*context*/) {
  for (const ElfW(Phdr) & segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const std::uintptr_t begin = module->dlpi_addr + segment.p_vaddr;
    shared = find_among_notes(begin, begin + segment.p_memsz, segment.p_align == 8 ? 8 : 4);
    if (shared != nullptr) return 1;
  }
  return 0;
}

/// It runs before the module's static objects are made, and the loader runs one such function at a time.
[[gnu::constructor(101)]] void join_process() {
  if (dl_iterate_phdr(look_in_module, nullptr) != 0) return;
  shared = new process_state;
  pthread_key_create(&shared->current_body, nullptr);
}

}  // namespace
}  // namespace tasuki::detail::hooks
