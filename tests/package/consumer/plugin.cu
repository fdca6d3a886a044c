// A user's plugin that links the library, and forgets its stream.

namespace {

__global__ void add_late(int* to, int amount) {
  for (int i = 0; i != 20; ++i) __nanosleep(1'000'000);
  *to += amount;
}

}  // namespace

extern "C" void add_in_plugin(int* to, int amount, unsigned threads) { add_late<<<1, threads>>>(to, amount); }
