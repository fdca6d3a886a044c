// Many threads filter one signal on one device while the filter keeps changing. Start reading at service.cpp.

#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <exception>
#include <iomanip>
#include <iostream>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tasuki/runtime.hpp>

#include "arguments.hpp"
#include "file.hpp"
#include "service.hpp"

namespace filter_service {
namespace {

// Unlike std::filesystem::equivalent, this also answers for pipes.
bool same_file(const std::string& first, const std::string& second) {
  struct stat a{};
  struct stat b{};
  return stat(first.c_str(), &a) == 0 && stat(second.c_str(), &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

/// Flushes, since a failure at exit would go unnoticed.
void print(std::FILE* to, std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), to) != text.size() || std::fflush(to) != 0)
    throw_file_error("write to", to == stdout ? "/dev/stdout" : "/dev/stderr");
}

std::string summary(const tasuki::runtime& rt, std::size_t threads, const report& done) {
  std::ostringstream out;
  const double seconds = done.elapsed.count();
  const double million_per_second = static_cast<double>(done.samples) / seconds / 1e6;
  out << std::fixed << "backend:        " << to_string(rt.backend()) << " (" << rt.device_name() << ")\n"
      << "threads:        " << threads << '\n'
      << "samples:        " << done.samples << " in " << std::setprecision(3) << seconds << " s\n"
      << "throughput:     " << std::setprecision(1) << million_per_second << " million samples/s ("
      << million_per_second * sizeof(float) << " MB/s)\n"
      << "replacements:   " << done.replacements << '\n'
      << "chunks checked: " << done.chunks_checked << ", no mismatch\n";
  return out.str();
}

void run(const arguments& given) {
  if (given.input && given.output && same_file(*given.input, *given.output)) {
    throw std::runtime_error("output '" + *given.output + "' is the same file as the input; choose another");
  }

  // The output is opened last, so that a run that cannot start leaves an existing file as it was.
  chunk_reader input(given.input ? file_signal(*given.input) : generated_signal(given.samples));
  tasuki::runtime rt;
  std::optional<chunk_writer> output;
  if (given.output) output.emplace(*given.output);

  const tap_values values = given.input ? tap_values::fixed : tap_values::varying;
  const report done = filter_signal(rt, given.threads, values, input, output ? &*output : nullptr);
  if (output) output->close();

  // The report must not end up among the samples.
  const auto has_samples = [&](const char* path) { return given.output && same_file(*given.output, path); };
  if (!has_samples("/dev/stdout")) {
    print(stdout, summary(rt, given.threads, done));
  } else if (!has_samples("/dev/stderr")) {
    print(stderr, summary(rt, given.threads, done));
  }
}

}  // namespace
}  // namespace filter_service

int main(int argc, char** argv) {
  // A closed pipe or a limit on file size then fails the write, which gives a message, instead of killing us.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  try {
    const filter_service::arguments given = filter_service::parse_arguments(argc, argv);
    if (!given.help.empty()) {
      filter_service::print(stdout, given.help);
    } else {
      filter_service::run(given);
    }
    return 0;
  } catch (const filter_service::usage_error& wrong) {
    std::cerr << "filter_service: " << wrong.what() << " (see --help)\n";
    return 2;
  } catch (const std::exception& failure) {
    std::cerr << "filter_service: " << failure.what() << '\n';
    return 1;
  }
}
