// Runs the program as a user would, and holds it to its --help text. Nothing here includes its sources.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "sandbox.hpp"

namespace example_tests {
namespace {

using namespace std::string_literals;
using testing::IsSubstring;
using limits = std::numeric_limits<float>;

constexpr std::size_t chunk = 65'536;

std::vector<float> noise(std::size_t length) {
  std::mt19937 engine(static_cast<unsigned>(length));
  std::uniform_real_distribution<float> sample(-1, 1);
  std::vector<float> signal(length);
  std::ranges::generate(signal, [&] { return sample(engine); });
  return signal;
}

// Compares with the convolution in double precision, allowing for float's rounding of each term.
testing::AssertionResult is_convolution_of(const std::vector<float>& x, const std::vector<float>& y) {
  if (y.size() != x.size()) return testing::AssertionFailure() << y.size() << " samples from " << x.size();
  for (std::ptrdiff_t n = 0; n != std::ssize(x); ++n) {
    double expected = 0;
    double magnitude = 0;
    for (auto m = std::max<std::ptrdiff_t>(n - 16, 0); m <= n + 16 && m < std::ssize(x); ++m) {
      const double term = static_cast<double>(17 - std::abs(n - m)) / 289 * x[static_cast<std::size_t>(m)];
      expected += term;
      magnitude += std::abs(term);
    }
    const double actual = y[static_cast<std::size_t>(n)];
    const double tolerance = 33 * (magnitude * limits::epsilon() + limits::denorm_min());
    const bool matches = std::isfinite(expected)
                             ? std::abs(actual - expected) <= tolerance
                             : actual == expected || (std::isnan(actual) && std::isnan(expected));
    if (!matches)
      return testing::AssertionFailure() << "sample " << n << " is " << actual << ", not " << expected;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult succeeded(const outcome& ran) {
  if (ran.status == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "exit status " << ran.status << ": " << ran.err;
}

// A sanitizer's report also exits with 1, so the message must be all that was printed.
testing::AssertionResult refused(const outcome& ran, int status, const std::string& message) {
  if (ran.status == status && ran.out.empty() && ran.err.starts_with("filter_service: ") &&
      ran.err.find(message) != std::string::npos && std::ranges::count(ran.err, '\n') == 1) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "wanted status " << status << " and one line with \"" << message
                                     << "\", but got status " << ran.status << " and: " << ran.out << ran.err;
}

TEST(filter_service, reports_on_a_generated_signal) {
  const sandbox box;
  const outcome ran = box.run("filter_service --samples 2000000 --output out");
  ASSERT_TRUE(succeeded(ran));
  EXPECT_PRED_FORMAT2(IsSubstring, "million samples/s", ran.out);
  EXPECT_PRED_FORMAT2(IsSubstring, "chunks checked: 31,", ran.out);
  EXPECT_EQ(box.read_samples("out").size(), 2'000'000U);

  const std::string chosen = box.run("printf %s \"${TASUKI_BACKEND#automatic}\"").out;
  EXPECT_PRED_FORMAT2(IsSubstring, "backend:        " + chosen, ran.out);
}

TEST(filter_service, help_defines_the_convolution) {
  const outcome ran = sandbox().run("filter_service --help");
  ASSERT_TRUE(succeeded(ran));
  EXPECT_PRED_FORMAT2(IsSubstring, "h[k] = (17 - |k - 16|) / 289", ran.out);
}

class filter_service_length : public testing::TestWithParam<std::size_t> {};

TEST_P(filter_service_length, gives_the_convolution) {
  const sandbox box;
  const std::vector<float> signal = noise(GetParam());
  box.write_samples("in", signal);
  const outcome ran = box.run("filter_service --threads 3 --input in --output out");
  ASSERT_TRUE(succeeded(ran));
  EXPECT_TRUE(is_convolution_of(signal, box.read_samples("out")));
  const std::size_t chunks = (signal.size() + chunk - 1) / chunk;
  EXPECT_PRED_FORMAT2(IsSubstring, "chunks checked: " + std::to_string(chunks) + ",", ran.out);
}

// Around the edges of the halo, the filter, a tile and a chunk.
INSTANTIATE_TEST_SUITE_P(edges, filter_service_length,
                         testing::ValuesIn(std::vector<std::size_t>{1, 16, 17, 33, 257, chunk - 1, chunk,
                                                                    chunk + 1, chunk + 16, chunk + 17,
                                                                    3 * chunk + 1000}),
                         testing::PrintToStringParamName());

TEST(filter_service, output_does_not_depend_on_threads_or_backend) {
  const sandbox box;
  box.write_samples("in", noise(12 * chunk + 5));
  ASSERT_TRUE(succeeded(box.run("TASUKI_BACKEND=cpu filter_service --threads 1 --input in --output first")));
  for (const std::string threads : {"1", "8", "64"}) {
    ASSERT_TRUE(succeeded(box.run("filter_service --input in --output out --threads " + threads)));
    EXPECT_TRUE(box.read("out") == box.read("first")) << threads << " threads";
  }
}

TEST(filter_service, filters_special_values) {
  std::vector<float> signal = noise(chunk + 2000);
  signal[100] = -limits::quiet_NaN();
  signal[200] = limits::signaling_NaN();
  signal[300] = limits::infinity();
  signal[310] = -limits::infinity();
  signal[400] = limits::max();
  signal[401] = limits::lowest();
  std::fill_n(&signal[500], 100, limits::min() / 4);
  std::fill_n(&signal[700], 100, -0.0F);
  signal[chunk - 1] = limits::quiet_NaN();

  const sandbox box;
  box.write_samples("in", signal);
  ASSERT_TRUE(succeeded(box.run("filter_service --input in --output out")));
  EXPECT_TRUE(is_convolution_of(signal, box.read_samples("out")));
}

TEST(filter_service, reads_and_writes_pipes) {
  const sandbox box;
  const std::vector<float> signal = noise(2 * chunk + 77);
  box.write_samples("in", signal);
  // Blocks of an odd size, so that samples arrive in pieces.
  const outcome ran = box.run(
      "dd if=in bs=1001 status=none | filter_service --input /dev/stdin --output /dev/stdout | cat >out");
  EXPECT_PRED_FORMAT2(IsSubstring, "chunks checked: 3,", ran.err);
  EXPECT_TRUE(is_convolution_of(signal, box.read_samples("out")));
}

TEST(filter_service, replaces_a_longer_output) {
  const sandbox box;
  box.write_samples("in", noise(10));
  box.write_samples("out", noise(1000));
  ASSERT_TRUE(succeeded(box.run("filter_service --input in --output out")));
  EXPECT_TRUE(is_convolution_of(noise(10), box.read_samples("out")));
}

TEST(filter_service, refuses_a_bad_input_and_leaves_the_output_alone) {
  const sandbox box;
  box.write("empty", "");
  box.write("cut", std::string(4 * chunk + 3, '\0'));
  box.write("out", "precious");
  const std::string command = "filter_service --output out --input ";
  EXPECT_TRUE(refused(box.run(command + "absent"), 1, "'absent': No such file or directory"));
  EXPECT_TRUE(refused(box.run(command + "empty"), 1, "'empty' is empty"));
  EXPECT_TRUE(refused(box.run(command + "cut"), 1, "'cut' is truncated"));
  EXPECT_TRUE(refused(box.run(command + "."), 1, "'.': Is a directory"));
  EXPECT_TRUE(refused(box.run("true | " + command + "/dev/stdin"), 1, "is empty"));
  EXPECT_EQ(box.read("out"), "precious");
}

std::string repeated(const std::string& part, std::size_t times) {
  std::string all;
  while (times-- != 0) all += part;
  return all;
}

std::string utf16(const std::string& ascii, bool big_endian) {
  std::string wide;
  for (const char each : ascii) wide += big_endian ? std::string{'\0', each} : std::string{each, '\0'};
  return wide;
}

/// Each file's bytes, and the name that the message must have. Also tries each through a pipe.
void expect_named(const std::vector<std::pair<std::string, std::string>>& files) {
  const sandbox box;
  box.write("out", "precious");
  for (const auto& [bytes, name] : files) {
    box.write("in", bytes);
    for (const char* command : {"filter_service --input in --output out",
                                "dd if=in bs=3 2>/dev/null | filter_service --input /dev/stdin --output out"}) {
      EXPECT_TRUE(refused(box.run(command), 1, name)) << testing::PrintToString(bytes.substr(0, 24));
    }
  }
  EXPECT_EQ(box.read("out"), "precious");
}

TEST(filter_service, names_a_format_with_a_header) {
  const auto file = [](std::string start) {
    start.resize(8000, '\1');
    return start;
  };
  const std::string frame_at_128_kbits = "\xFF\xFB\x90\x64" + std::string(413, '\0');
  const std::string padded_mpeg2_frame = "\xFF\xF3\x82\xC4" + std::string(205, '\0');
  expect_named({{file("RIFF\x24\x1F\0\0WAVEfmt "s), "WAV"},
                {file("RIFF\x24\x1F\0\0WAVEfmt "s) + "odd", "WAV"},
                {file("RF64\xFF\xFF\xFF\xFFWAVEds64"), "WAV"},
                {file("\x93NUMPY\1\0v\0{'descr': '<f4'"s), ".npy"},
                {file("FORM\0\0\x1F\x38"s + "AIFC"), "AIFF"},
                {file("fLaC\0\0\0\x22"s), "FLAC"},
                {file("OggS\0\2"s), "Ogg"},
                {file("ID3\4\0\0"s), "MP3"},
                {repeated(frame_at_128_kbits, 20), "MP3"},
                {repeated(padded_mpeg2_frame, 20), "MP3"},
                {file("\0\0\0 ftypM4A "s), "M4A"},
                {file("\x89HDF\r\n\x1A\n"), "HDF5"},
                {file("MATLAB 5.0 MAT-file"), "MATLAB"},
                {file("\x1F\x8B\x08\0"s), "gzip"},
                {file("\x1F\x8B\x08\x08"), "gzip"},
                {file("PK\3\4"), ".npz"},
                {file(std::string(257, '\0') + "ustar"), "tar"}});
}

TEST(filter_service, names_text) {
  std::string table = "time,volts\r\n";
  std::string russian;
  for (int row = 0; row != 1000; ++row) {
    table += std::to_string(row) + ',' + std::to_string(std::sin(row)) + "\r\n";
    russian += "строка " + std::to_string(row) + '\n';
  }
  expect_named({{table, "CSV"},
                {"\xEF\xBB\xBF" + table, "text"},
                {"µV," + table, "text"},
                {"\xB5V," + table, "text"},
                {russian, "text"},
                {repeated("é,µV\n1,2\n", 40), "text"},
                {"1\n", "text"},
                {"1.5\n", "text"},
                {"hello", "text"},
                {"hello world\n", "text"},
                {"[1.0, 2.0, 3.25]", "text"},
                {repeated("0.5\n", 5000), "text"},
                {repeated("0.000000000000000000e+00\n", 400), "text"},
                {"\xFF\xFE" + utf16("1\r\n", false), "UTF-16"},
                {"\xFF\xFE" + utf16(table, false), "UTF-16"},
                {"\xFE\xFF" + utf16(table, true), "UTF-16"},
                {utf16(table, false), "UTF-16"}});
}

TEST(filter_service, takes_samples_that_resemble_another_format) {
  const auto with_bytes = [](std::uint32_t bits) { return std::bit_cast<float>(bits); };
  std::vector<std::vector<float>> signals;
  // As bytes, 0.7 is "333?" and 0.54 is "q=\n?". The others spell the start of a header or a byte order mark.
  for (const float constant : {0.0F, -0.0F, 1.0F, 0.7F, 0.54F, with_bytes(0x46464952), with_bytes(0x3F088B1F),
                               with_bytes(0x3F94FBFF), with_bytes(0x3F33FEFF), with_bytes(0x3F334449)}) {
    signals.emplace_back(1, constant);
    signals.emplace_back(2000, constant);
  }
  signals.push_back({0.7F, 0.9F, 0.54F, 0.7F, 0.9F, 0.54F});
  std::vector<float>& drifting = signals.emplace_back();
  for (std::uint32_t low = ' '; low <= '~'; ++low) drifting.push_back(with_bytes(0x3F333300 + low));

  const sandbox box;
  for (const std::vector<float>& signal : signals) {
    box.write_samples("in", signal);
    ASSERT_TRUE(succeeded(box.run("TASUKI_BACKEND=cpu filter_service --threads 1 --input in --output out")));
    EXPECT_TRUE(is_convolution_of(signal, box.read_samples("out")));
  }
}

TEST(filter_service, appends_where_the_shell_was_told_to) {
  const sandbox box;
  box.write_samples("in", noise(100));
  ASSERT_TRUE(succeeded(box.run("filter_service --input in --output alone && ln -s /dev/stdout link")));
  for (const std::string output : {"/dev/stdout >>f", "/dev/stdout >>f 2>&1", "/dev/stderr 2>>f",
                                   "/dev/fd/3 3>>f", "/proc/self/fd/1 >>f", "link >>f"}) {
    box.write("f", "precious");
    EXPECT_TRUE(succeeded(box.run("filter_service --input in --output " + output)));
    EXPECT_TRUE(box.read("f") == "precious" + box.read("alone")) << output;
  }
  EXPECT_TRUE(succeeded(box.run("{ printf a; filter_service --input in --output /dev/stdout; printf z; } >f")));
  EXPECT_TRUE(box.read("f") == 'a' + box.read("alone") + 'z');
}

TEST(filter_service, reports_a_full_disk_under_standard_output) {
  const sandbox box;
  for (const std::string options :
       {"--help", "--samples 1", "--samples 1 --output out", "--samples 1 --output /dev/stdout",
        "--samples 1000000 --output /dev/stdout"}) {
    EXPECT_TRUE(refused(box.run("filter_service " + options + " >/dev/full"), 1, "No space left on device"))
        << options;
  }
  EXPECT_EQ(box.run("filter_service --samples 1 --output /dev/stdout >out 2>/dev/full").status, 1);
}

TEST(filter_service, notices_a_pipe_that_ends_within_a_sample) {
  const sandbox box;
  box.write("cut", std::string(12 * chunk + 2, '\0'));
  EXPECT_TRUE(refused(box.run("cat cut | filter_service --input /dev/stdin --output out"), 1, "is truncated"));
}

TEST(filter_service, refuses_to_overwrite_its_input) {
  const sandbox box;
  box.write("in", "precious");
  ASSERT_TRUE(succeeded(box.run("ln in hard && ln -s in soft")));
  for (const std::string output : {"in", "./in", "hard", "soft"}) {
    EXPECT_TRUE(refused(box.run("filter_service --input in --output " + output), 1, "same file")) << output;
  }
  EXPECT_EQ(box.read("in"), "precious");
}

TEST(filter_service, reports_an_output_that_cannot_be_opened) {
  const sandbox box;
  EXPECT_TRUE(refused(box.run("filter_service --output absent/out"), 1, "cannot open output 'absent/out'"));
  EXPECT_TRUE(refused(box.run("filter_service --output ."), 1, "'.': Is a directory"));
}

TEST(filter_service, reports_a_full_disk) {
  // One sample fails only when the file is closed. Many fail while other threads wait for their turn to write.
  for (const std::string samples : {"1", "1000000"}) {
    EXPECT_TRUE(refused(sandbox().run("filter_service --output /dev/full --samples " + samples), 1,
                        "No space left on device"));
  }
}

TEST(filter_service, reports_a_reader_that_has_gone) {
  const outcome ran =
      sandbox().run("{ filter_service --output /dev/stdout; echo $? >status; } | true; exit $(cat status)");
  EXPECT_TRUE(refused(ran, 1, "Broken pipe"));
}

TEST(filter_service, reads_a_number_with_a_leading_zero_as_decimal) {
  const sandbox box;
  ASSERT_TRUE(succeeded(box.run("filter_service --samples 010 --output out")));
  EXPECT_EQ(box.read_samples("out").size(), 10U);
}

TEST(filter_service, refuses_a_wrong_command_line) {
  const sandbox box;
  for (const std::string threads : {"0", "-1", "1025", "4x", "2.5", "many", "''", "99999999999999999999999"}) {
    EXPECT_TRUE(refused(box.run("filter_service --threads " + threads), 2, "not a whole number from 1 to 1024"))
        << threads;
  }
  EXPECT_TRUE(refused(box.run("filter_service --threads"), 2, "--threads: 1 required"));
  EXPECT_TRUE(refused(box.run("filter_service --samples 0"), 2, "--samples: '0' is not"));
  EXPECT_TRUE(refused(box.run("filter_service --samples 5 --input in"), 2, "excludes"));
  EXPECT_TRUE(refused(box.run("filter_service --fast"), 2, "not expected: --fast"));
  EXPECT_TRUE(refused(box.run("filter_service in"), 2, "not expected: in"));
  EXPECT_TRUE(refused(box.run("filter_service --samples -1"), 2, "--samples: '-1' is not"));
  EXPECT_TRUE(refused(box.run("filter_service --output= --threads=2"), 2, "no path before --threads=2"));
  EXPECT_EQ(box.run("filter_service --input ''").status, 1);
  EXPECT_EQ(box.run("filter_service --samples 1 --output ''").status, 1);
}

}  // namespace
}  // namespace example_tests
