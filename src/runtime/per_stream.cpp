#include <tasuki/per_stream.hpp>
#include <vector>

#include "batch/graph_cache.hpp"
#include "runtime/entry.hpp"
#include "sched/execution.hpp"

namespace tasuki::detail {

/// Only the thread that has taken a stream touches that stream's object. Each job that uses one keeps them all
/// until it has finished.
class stream_objects : public std::enable_shared_from_this<stream_objects> {
 public:
  stream_objects(std::shared_ptr<scheduler> owner, object_maker make)
      : runtime(std::move(owner)), make_(std::move(make)), objects_(runtime->streams.size()) {}
  stream_objects(const stream_objects&) = delete;
  stream_objects& operator=(const stream_objects&) = delete;

  ~stream_objects() { runtime->destroy_on_device(objects_); }

  void* object_for(stream where) {
    stream_slot& on = slot_of_body(*runtime, where, "a per_stream");
    std::shared_ptr<void>& object = objects_[on.index()];
    if (!object) leave_capture("a per_stream object cannot be made");  // or each replay would set it up again
    use_in_capture(shared_from_this());
    on.retain(shared_from_this());
    if (!object) make_(where, object);
    return object.get();
  }

  const std::shared_ptr<scheduler> runtime;

 private:
  object_maker make_;
  std::vector<std::shared_ptr<void>> objects_;
};

std::shared_ptr<stream_objects> make_stream_objects(runtime& rt, object_maker make,
                                                    std::source_location where) {
  return perform("per_stream", where, [&] {
    internals::of(rt)->check_open();
    return share_with_clean_up(new stream_objects(internals::of(rt), std::move(make)));
  });
}

void* object_for(stream_objects* objects, stream where) {
  if (objects == nullptr) throw error(errc::invalid_argument, "the per_stream is an empty handle");
  return objects->object_for(where);
}

}  // namespace tasuki::detail
