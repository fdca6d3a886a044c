#include "race/kernel_code.hpp"

#include <elf.h>

#include <array>
#include <cstring>
#include <optional>
#include <string_view>

namespace tasuki::race {
namespace {

// NVIDIA does not document these encodings. They are what its disassembler shows for 7.5, 8.0, 9.0 and 12.0,
// and the tests hold them against the compiler for each architecture that it has.
enum opcode : std::uint16_t {
  generic_load = 0x180,
  global_load = 0x181,
  generic_store = 0x185,
  global_store = 0x186,
  generic_atomic = 0x18a,
  generic_swap = 0x18b,
  reduction = 0x18e,
  fence = 0x192,
  float_atomic = 0x1a3,
  float_reduction = 0x1a6,
  global_atomic = 0x1a8,
  global_swap = 0x1a9,
};

enum class scope : std::uint8_t { none, device, system };

scope scope_of_access(std::uint64_t high, unsigned capability) {
  const std::uint64_t bits = (high >> 13U) & 0xfU;
  if (bits == (capability < 80 ? 0xbU : 0xaU)) return scope::system;
  return bits == (capability < 80 ? 0xaU : 0x7U) ? scope::device : scope::none;
}

scope scope_of_fence(std::uint64_t high) {
  const std::uint64_t bits = (high >> 12U) & 0x7U;
  if (bits == 3) return scope::system;
  return bits == 2 ? scope::device : scope::none;
}

std::span<const std::byte> part_of(std::span<const std::byte> all, std::size_t offset, std::size_t bytes) {
  return offset <= all.size() && bytes <= all.size() - offset ? all.subspan(offset, bytes) : all.first(0);
}

template <class T>
std::optional<T> read(std::span<const std::byte> all, std::size_t offset) {
  const auto part = part_of(all, offset, sizeof(T));
  if (part.empty()) return std::nullopt;
  T value{};
  std::memcpy(&value, part.data(), sizeof(T));
  return value;
}

}  // namespace

kernel_code scan_instructions(std::span<const std::byte> code, unsigned capability) {
  kernel_code found;
  using instruction = std::array<std::uint64_t, 2>;
  for (std::uint32_t number = 0; const auto each = read<instruction>(code, number * sizeof(instruction));
       ++number) {
    const auto [low, high] = *each;
    switch (const std::uint64_t kind = low & 0x1ffU) {
      case generic_load:
      case global_load:
      case generic_store:
      case global_store:
        if (const scope reach = scope_of_access(high, capability); reach != scope::none) {
          found.marked.push_back(number);
          found.may_wait |= kind == generic_load || kind == global_load;
          found.has_system_flags |= reach == scope::system;
        }
        break;
      case generic_atomic:
      case generic_swap:
      case float_atomic:
      case global_atomic:
      case global_swap:
        if (constexpr std::uint64_t discarded = 0xff; ((low >> 16U) & 0xffU) == discarded) {
          found.marked.push_back(number);
        } else {
          found.may_wait = true;
        }
        break;
      case reduction:
      case float_reduction:
        found.marked.push_back(number);
        break;
      case fence:
        found.has_fence |= scope_of_fence(high) != scope::none;
        found.has_system_fence |= scope_of_fence(high) == scope::system;
        break;
      default:
        break;
    }
  }
  return found;
}

module_code scan_cubin(std::span<const std::byte> image) {
  const auto file = read<Elf64_Ehdr>(image, 0);
  if (!file || std::memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 || file->e_machine != EM_CUDA) return {};
  const unsigned capability = (file->e_flags >> (file->e_ident[EI_ABIVERSION] < 8 ? 0U : 8U)) & 0xffU;
  const auto section = [&](std::size_t index) {
    return read<Elf64_Shdr>(image, file->e_shoff + (index * sizeof(Elf64_Shdr))).value_or(Elf64_Shdr{});
  };
  const auto contents = [&](const Elf64_Shdr& of) { return part_of(image, of.sh_offset, of.sh_size); };
  const auto text = [&](std::size_t table, std::size_t offset) {
    const auto bytes = contents(section(table));
    std::string_view rest(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    rest.remove_prefix(std::min(offset, rest.size()));
    return rest.substr(0, rest.find('\0'));
  };

  module_code all;
  for (std::size_t index = 0; index != file->e_shnum; ++index) {
    const Elf64_Shdr each = section(index);
    constexpr std::string_view prefix = ".text.";
    if (const std::string_view name = text(file->e_shstrndx, each.sh_name); name.starts_with(prefix)) {
      kernel_code code = scan_instructions(contents(each), capability);
      if (!code.marked.empty() || code.may_wait || code.has_fence)
        all.kernels.emplace(name.substr(prefix.size()), std::move(code));
    }
    if (each.sh_type != SHT_SYMTAB) continue;
    for (std::size_t at = 0; const auto symbol = read<Elf64_Sym>(contents(each), at); at += sizeof(Elf64_Sym)) {
      if (symbol->st_size != 0 &&
          text(file->e_shstrndx, section(symbol->st_shndx).sh_name).starts_with(".nv.global"))
        all.variables.emplace_back(text(each.sh_link, symbol->st_name));
    }
  }
  return all;
}

footprint footprint_of(std::span<const table::entry> entries, const kernel_code& code, bool had_system_atomic) {
  std::array<byte_set::builder, 1U << table::access_bits> by_access;
  for (const table::entry& each : entries) {
    byte_set::builder& into = by_access.at(each.key % by_access.size());
    std::size_t address = each.key >> table::access_bits << table::page_bits;
    for (const std::uint64_t pattern : each.bits) {
      into.add_line(address, pattern);
      address += byte_set::line_bytes;
    }
  }
  const auto take = [&](table::access kind) { return by_access.at(static_cast<std::size_t>(kind)).finish(); };
  const byte_set loads = take(table::access::flag_load);
  const byte_set stores = take(table::access::flag_store);
  const byte_set exchanges = take(table::access::exchange);
  // To load and store a volatile with no fence is no signal, but an update that another's can come between.
  const byte_set updated = code.has_fence ? byte_set() : loads & stores;
  return {.reads = take(table::access::read),
          .writes = take(table::access::write) | updated,
          .flag_reads = (loads - updated) | exchanges,
          .flag_writes = (stores - updated) | exchanges | take(table::access::reduction),
          .system_scope = had_system_atomic || code.has_system_flags || code.has_system_fence,
          .fences_for_host = code.has_system_fence};
}

}  // namespace tasuki::race
