#include "arguments.hpp"

#include <CLI/CLI.hpp>

#include "command_line.hpp"

namespace filter_service {
namespace {

constexpr const char* summary =
    R"(Filters a signal in chunks on N threads that share one device, while another thread keeps replacing
the filter's coefficients. Every chunk is checked, bit for bit, against a CPU reference for the one
set of coefficients that it saw.
)";

constexpr const char* details =
    R"(Files are streamed, and may be pipes such as /dev/stdin and /dev/stdout. A run that fails part of
the way leaves an incomplete output. TASUKI_BACKEND=cuda or cpu chooses the backend.

An input that is text, or has the header of a format such as WAV, .npy or gzip, is refused. Raw
samples of another type, such as int16 or float64, have no header and are taken for float32.

The filter has 33 taps and is centred. The input counts as zero beyond its ends, and the output is
as long as the input:

  y[n] = sum of h[k] * x[n + 16 - k] for k = 0 to 32,  where h[k] = (17 - |k - 16|) / 289

With --input every replacement has these values, so the output is the same for any thread count.
With the generated signal every replacement changes every tap, so the output differs between runs.

Exit status: 0 if every chunk matched, 1 on a mismatch or other failure, 2 for a wrong command line.)";

}  // namespace

arguments parse_arguments(int argc, char** argv) {
  arguments parsed;
  CLI::App app(summary, "filter_service");
  app.footer(details);
  app.option_defaults()->always_capture_default()->take_last();
  app.add_option("--threads", parsed.threads, "Producer threads")
      ->transform(command_line::whole_number(1, 1024));
  CLI::Option* const input =
      app.add_option_function<std::string>(
             "--input", [&](const std::string& path) { parsed.input = path; },
             "The signal: raw little-endian float32 of any length (default: generated noise)")
          ->check(command_line::path());
  app.add_option("--samples", parsed.samples, "The length of the generated signal")
      ->transform(command_line::whole_number(1, 1ULL << 60))
      ->excludes(input);
  app.add_option_function<std::string>(
         "--output", [&](const std::string& path) { parsed.output = path; },
         "Where to write the filtered signal, in the same format (default: nowhere)")
      ->check(command_line::path());
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    parsed.help = app.help();
  } catch (const CLI::ParseError& wrong) {
    throw usage_error(wrong.what());
  }
  return parsed;
}

}  // namespace filter_service
