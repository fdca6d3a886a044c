#pragma once

// Small programs for tasuki-race, each with a race and a mended twin. A file of them is one executable:
//   PROGRAM             lists the cases, each with the kind of finding that it must get, or "none"
//   PROGRAM NAME racy|mended

#include <cstdio>
#include <cstdlib>
#include <map>
#include <source_location>
#include <string>

namespace cases {

struct entry {
  const char* finding;
  void (*run)(bool mended);
};

inline std::map<std::string, entry>& all() {
  static std::map<std::string, entry> known;
  return known;
}

inline bool add(const char* name, entry added) noexcept { return all().emplace(name, added).second; }

inline void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: failed\n", where.file_name(), where.line());
  std::_Exit(3);
}

/// For the status of either of CUDA's interfaces.
inline void ok(int status, std::source_location where = std::source_location::current()) {
  if (status != 0) std::fprintf(stderr, "CUDA error %d\n", status);
  expect(status == 0, where);
}

/// A load that the compiler keeps.
inline int peek(const int* at) { return *static_cast<const volatile int*>(at); }

inline int run(int count, char** words) {
  if (count == 3) {
    all().at(words[1]).run(std::string(words[2]) == "mended");
  } else {
    for (const auto& [name, each] : all()) std::printf("%s %s\n", name.c_str(), each.finding);
  }
  return 0;
}

}  // namespace cases

#define RACE_CASE(name, finding)                               \
  void name(bool mended);                                      \
  const bool has_##name = cases::add(#name, {#finding, name}); \
  void name([[maybe_unused]] bool mended)

/// It has no racy form, but might look as if it had.
#define CLEAN_CASE(name) RACE_CASE(name, none)
