// A user's program on tasuki::shmem that nvcc never sees. Without a GPU it must be refused.

#include <tasuki/shmem.hpp>

int main() {
  tasuki::runtime rt;
  try {
    tasuki::shmem::world world(rt);
    const auto word = world.make_buffer<int>(1);
    world.open(word).at(0, 0).add(42);
    return word.host_read()[0] == 42 ? 0 : 1;
  } catch (const tasuki::error& error) {
    return rt.backend() == tasuki::backend_kind::cpu && error.code() == tasuki::errc::unsupported ? 0 : 2;
  }
}
