#include "arguments.hpp"

#include <getopt.h>

#include <array>
#include <charconv>
#include <limits>
#include <system_error>

namespace filter_service {
namespace {

constexpr std::uint64_t max_threads = 1024;

constexpr std::string_view help =
    R"(Usage: filter_service [--threads N] [--input FILE | --samples N] [--output FILE]

Filters a signal in chunks on N threads that share one device, while another thread keeps replacing
the filter's coefficients. Every chunk is checked, bit for bit, against a CPU reference for the one
set of coefficients that it saw.

  --threads N    producer threads, 1 to 1024 (default 8)
  --input FILE   the signal: raw little-endian float32 of any length (default: generated noise)
  --samples N    the length of the generated signal (default 16777216)
  --output FILE  where to write the filtered signal, in the same format (default: nowhere)
  --help         show this text

Files are streamed, and may be pipes such as /dev/stdin and /dev/stdout. A run that fails part of
the way leaves an incomplete output. TASUKI_BACKEND=cuda or cpu chooses the backend.

An input that is text, or has the header of a format such as WAV, .npy or gzip, is refused. Raw
samples of another type, such as int16 or float64, have no header and are taken for float32.

The filter has 33 taps and is centred. The input counts as zero beyond its ends, and the output is
as long as the input:

  y[n] = sum of h[k] * x[n + 16 - k] for k = 0 to 32,  where h[k] = (17 - |k - 16|) / 289

With --input every replacement has these values, so the output is the same for any thread count.
With the generated signal every replacement changes every tap, so the output differs between runs.

Exit status: 0 if every chunk matched, 1 on a mismatch or other failure, 2 for a wrong command line.
)";

constexpr std::array<option, 6> options{{{"threads", required_argument, nullptr, 't'},
                                         {"input", required_argument, nullptr, 'i'},
                                         {"samples", required_argument, nullptr, 's'},
                                         {"output", required_argument, nullptr, 'o'},
                                         {"help", no_argument, nullptr, 'h'},
                                         {}}};

std::uint64_t parse_count(const std::string& name, const std::string& text, std::uint64_t most) {
  std::uint64_t count = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, failure] = std::from_chars(text.data(), end, count);
  if (failure != std::errc{} || stop != end || count < 1 || count > most) {
    throw usage_error(name + " takes a whole number from 1 to " + std::to_string(most) + ", not '" + text +
                      "'");
  }
  return count;
}

}  // namespace

arguments parse_arguments(int argc, char** argv) {
  arguments parsed;
  bool samples_given = false;
  while (optind < argc) {
    const std::string word = argv[optind];
    // "+" stops at the first word that is no option, and ":" leaves the messages to us.
    switch (getopt_long(argc, argv, "+:h", options.data(), nullptr)) {  // NOLINT(concurrency-mt-unsafe)
      case 't':
        parsed.threads = parse_count("--threads", optarg, max_threads);
        break;
      case 'i':
        parsed.input = optarg;
        break;
      case 's':
        parsed.samples = parse_count("--samples", optarg, std::numeric_limits<std::uint64_t>::max());
        samples_given = true;
        break;
      case 'o':
        parsed.output = optarg;
        break;
      case 'h':
        parsed.help = true;
        return parsed;
      case ':':
        throw usage_error(word + " needs a value");
      default:
        throw usage_error("unknown argument '" + word + "'");
    }
  }
  if (samples_given && parsed.input)
    throw usage_error("--samples is for the generated signal, not for --input");
  return parsed;
}

std::string_view help_text() noexcept { return help; }

}  // namespace filter_service
