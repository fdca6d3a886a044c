#include <tasuki/shmem.hpp>

#include "shmem/membership.hpp"

namespace tasuki::shmem {

world::world(std::shared_ptr<detail::membership> state) noexcept : state_(std::move(state)) {}

world::~world() { state_->leave(std::uncaught_exceptions() != exceptions_at_start_); }

int world::rank() const noexcept { return state_->peers.self().rank; }

int world::size() const noexcept { return state_->peers.self().size; }

detail::buffer_ref world::allocate(std::size_t count, std::size_t element_size, std::string name,
                                   location where) {
  return state_->allocate(count, element_size, std::move(name), {"make_buffer", where});
}

void world::barrier(location where) {
  const detail::call_site call{"barrier", where};
  const auto turn = state_->peers.take_turn(call);
  state_->peers.exchange(call, detail::collective::barrier);
}

}  // namespace tasuki::shmem
