#include "foreign_format.hpp"

#include <algorithm>
#include <array>

#include "looks_like_text.hpp"

namespace filter_service {
namespace {

using namespace std::string_view_literals;

struct signature {
  std::string_view name;
  std::string_view start;
  std::size_t offset = 0;  // of `more`
  std::string_view more{};
};

// Each fixes at least 32 bits. Those that fix no more spell a sample below 1e-30 or above 1e30.
constexpr auto signatures = std::to_array<signature>({
    {"a WAV file", "RIFF", 8, "WAVE"},
    {"a WAV file", "RIFX", 8, "WAVE"},
    {"a WAV file", "RF64", 8, "WAVE"},
    {"a WAV file", "BW64", 8, "WAVE"},
    {"a Wave64 file", "riff\x2E\x91\xCF\x11"},
    {"an AIFF file", "FORM", 8, "AIF"},
    {"an AU file", ".snd\0\0"sv},
    {"a CAF file", "caff\0\1"sv},
    {"a FLAC file", "fLaC", 5, "\0\0\x22"sv},
    {"an Ogg file", "OggS\0\2"sv},
    {"an MP3 file", "ID3\2\0"sv},
    {"an MP3 file", "ID3\3\0"sv},
    {"an MP3 file", "ID3\4\0"sv},
    {"an MP4 or M4A file", "\0\0"sv, 4, "ftyp"},
    {"a Matroska or WebM file", "\x1A\x45\xDF\xA3", 5, "\x42\x86"},
    {"a NumPy .npy file", "\x93NUMPY"},
    {"a Python pickle", "\x80\4\x95", 7, "\0\0\0\0"sv},
    {"a Python pickle", "\x80\5\x95", 7, "\0\0\0\0"sv},
    {"a MATLAB file", "MATLAB "},
    {"an HDF5 file", "\x89HDF\r\n"},
    {"a NetCDF file", "CDF\1"},
    {"a NetCDF file", "CDF\2"},
    {"a Parquet file", "PAR1\x15"},
    {"an Arrow file", "ARROW1"},
    {"a zip archive, such as .npz, .pt or .xlsx", "PK\3\4"},
    {"a tar archive", "", 257, "ustar"},
    {"a 7-Zip archive", "7z\xBC\xAF\x27\x1C"},
    {"a gzip file", "\x1F\x8B\x08\0"sv},
    {"a gzip file", "\x1F\x8B\x08\x08"},
    {"a bzip2 file", "BZh", 4, "1AY&SY"},
    {"an xz file", "\xFD\x37zXZ\0"sv},
    {"a Zstandard file", "\x28\xB5\x2F\xFD"},
    {"a PNG image", "\x89PNG\r\n"},
    {"a JPEG image", "\xFF\xD8\xFF", 6, "JFIF"},
    {"a JPEG image", "\xFF\xD8\xFF", 6, "Exif"},
    {"a PDF file", "%PDF-"},
    {"UTF-32 text", "\xFF\xFE\0\0"sv},
});

/// The length of the MPEG layer III frame whose header `bytes` begin with, or 0.
std::size_t mp3_frame_bytes(std::string_view bytes) {
  if (bytes.size() < 4) return 0;
  const auto at = [&](std::size_t i) -> std::size_t { return static_cast<unsigned char>(bytes[i]); };
  if (at(0) != 0xFF || (at(1) & 0xE6U) != 0xE2) return 0;

  // Zeros stand for the codes that are reserved.
  using bit_rates = std::array<std::size_t, 16>;
  constexpr bit_rates mpeg1_kbits{0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0};
  constexpr bit_rates mpeg2_kbits{0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0};
  constexpr std::array<std::size_t, 4> lowest_hertz{11'025, 12'000, 8000, 0};
  constexpr std::array<std::size_t, 4> factor_of_version{1, 0, 2, 4};

  const std::size_t version = (at(1) >> 3U) & 3U;
  const std::size_t hertz = lowest_hertz[(at(2) >> 2U) & 3U] * factor_of_version[version];
  const std::size_t kbits = (version == 3 ? mpeg1_kbits : mpeg2_kbits)[at(2) >> 4U];
  if (hertz == 0 || kbits == 0) return 0;
  return ((version == 3 ? 144'000 : 72'000) * kbits / hertz) + ((at(2) >> 1U) & 1U);
}

/// Without a tag, an MP3 file has only 13 fixed bits in each frame. So three frames must follow each other.
bool has_mp3_frames(std::string_view head) {
  if (head.size() < 8 || head.substr(0, 2) == head.substr(4, 2)) return false;  // a constant would pass
  for (int frame = 0; frame != 3; ++frame) {
    const std::size_t length = mp3_frame_bytes(head);
    if (length == 0) return false;
    head.remove_prefix(std::min(length, head.size()));
  }
  return true;
}

}  // namespace

std::optional<std::string_view> foreign_format(std::string_view head) {
  for (const signature& each : signatures) {
    if (head.starts_with(each.start) && head.substr(std::min(each.offset, head.size())).starts_with(each.more))
      return each.name;
  }
  if (has_mp3_frames(head)) return "an MP3 file";
  if (looks_like_text(head)) return "text, such as CSV";
  if (looks_like_utf16(head)) return "UTF-16 text";
  return std::nullopt;
}

}  // namespace filter_service
