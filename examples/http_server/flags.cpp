#include "flags.hpp"

#include <charconv>

namespace http_server {

flags::flags(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    if (word == "--help" || word == "-h") {
      help_ = true;
    } else if (!word.starts_with("--")) {
      throw usage_error("unknown argument '" + word + "'");
    } else if (const auto equals = word.find('='); equals != std::string::npos) {
      unread_[word.substr(0, equals)] = word.substr(equals + 1);
    } else {
      unread_[word] = ++i < argc ? argv[i] : "";
    }
  }
}

std::string flags::text(const std::string& name, const std::string& otherwise) {
  const auto given = unread_.extract(name);
  if (given && given.mapped().empty()) throw usage_error(name + " needs a value");
  return given ? given.mapped() : otherwise;
}

std::uint64_t flags::number(const std::string& name, std::uint64_t otherwise, std::uint64_t least,
                            std::uint64_t most) {
  const std::string given = text(name, "");
  if (given.empty()) return otherwise;
  std::uint64_t value = 0;
  const char* const end = given.data() + given.size();
  const auto [stop, failure] = std::from_chars(given.data(), end, value);
  if (failure != std::errc{} || stop != end || value < least || value > most) {
    throw usage_error(name + " takes a whole number from " + std::to_string(least) + " to " +
                      std::to_string(most) + ", not '" + given + "'");
  }
  return value;
}

void flags::refuse_others() const {
  if (!unread_.empty()) throw usage_error("unknown argument '" + unread_.begin()->first + "'");
}

}  // namespace http_server
