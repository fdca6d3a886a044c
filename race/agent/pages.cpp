#include "agent/pages.hpp"

#include <sys/mman.h>

namespace tasuki::race {
namespace {

constexpr int open_to_all = PROT_READ | PROT_WRITE;

byte_range pages_of(byte_range bytes) {
  constexpr std::size_t page = page_guard::page_bytes;
  return {bytes.begin / page * page, (bytes.end + page - 1) / page * page};
}

bool protect(byte_range pages, int protection) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return mprotect(reinterpret_cast<void*>(pages.begin), pages.size(), protection) == 0;
}

}  // namespace

int page_guard::state::protection() const noexcept {
  if (holds != 0 || steps >= max_steps || exempt) return open_to_all;
  if (writers != 0) return PROT_NONE;
  return readers != 0 ? PROT_READ : open_to_all;
}

template <class Change>
bool page_guard::update(byte_range bytes, Change change) {
  bool all_set = true;
  const byte_range pages = pages_of(bytes);
  pages_.for_each(pages, [&](byte_range part, const state& before) {
    state after = before;
    change(after);
    if (after.protection() != before.protection()) {
      all_set = protect(part, after.protection()) && all_set;
      ++changes_;
    }
    return true;
  });
  pages_.update(pages, change);
  return all_set;
}

bool page_guard::guard(byte_range bytes, bool device_writes) {
  bool whole = true;
  const bool all_set = update(bytes, [&](state& page) {
    ++(device_writes ? page.writers : page.readers);
    page.steps = 0;
    whole = whole && !page.exempt && page.holds == 0;
  });
  return whole && all_set;
}

void page_guard::unguard(byte_range bytes, bool device_writes) {
  update(bytes, [&](state& page) {
    --(device_writes ? page.writers : page.readers);
    if (page.writers == 0 && page.readers == 0) page.steps = 0;
  });
}

void page_guard::hold(byte_range bytes) {
  update(bytes, [](state& page) { ++page.holds; });
}

void page_guard::release(byte_range bytes) {
  update(bytes, [](state& page) { --page.holds; });
}

bool page_guard::is_protected(std::size_t address) const {
  bool found = false;
  pages_.for_each({address, address + 1}, [&](byte_range /*part*/, const state& page) {
    return found = page.protection() != open_to_all;
  });
  return found;
}

bool page_guard::count_step(std::size_t address) {
  update({address, address + 1}, [](state& page) { ++page.steps; });
  return is_protected(address);
}

void page_guard::open(std::size_t address) {
  update({address, address + 1}, [](state& page) { page.steps = max_steps; });
}

void page_guard::exempt(byte_range bytes) {
  update(bytes, [](state& page) { page.exempt = true; });
}

void page_guard::forget(byte_range bytes) {
  update(bytes, [](state& page) { page.exempt = false; });
}

void page_guard::open_all() { exempt({0, SIZE_MAX - page_bytes}); }

}  // namespace tasuki::race
