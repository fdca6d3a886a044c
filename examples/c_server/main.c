/* Plain C with pthreads. Each thread refills a buffer of its own, again and again, and has the device add its
 * squares to one shared total. There is no mutex, event or copy to write. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <tasuki/tasuki.h>

enum { threads = 8, rounds = 50, length = 1000 };

void launch_add_squares(struct CUstream_st* stream, const int* values, int* sums, size_t count);

static tasuki_runtime* rt;
static tasuki_buffer* total;

static void check(tasuki_status status) {
  if (status == TASUKI_OK) return;
  (void)fprintf(stderr, "%s\n", tasuki_last_error());
  _Exit(1);
}

/* The CPU backend's kernel. Its arguments are a copy of the two spans. */
static void add_square(const void* arguments, size_t i) {
  const tasuki_span* spans = arguments;
  const int value = ((const int*)spans[0].data)[i];
  ((int*)spans[1].data)[i] += value * value;
}

static int add_squares(void* context, tasuki_stream stream, const tasuki_span* spans, size_t count) {
  (void)context;
#ifdef TASUKI_WITH_CUDA
  if (stream.cuda) {
    launch_add_squares(stream.cuda, spans[0].data, spans[1].data, length);
    return 0;
  }
#endif
  return (int)tasuki_for_each(stream, length, add_square, spans, count * sizeof *spans);
}

static void* produce(void* id) {
  tasuki_buffer* mine = NULL;
  check(tasuki_buffer_create(rt, length * sizeof(int), NULL, &mine));
  const tasuki_access refill[] = {{TASUKI_OVERWRITES, mine}};
  const tasuki_access add[] = {{TASUKI_READS, mine}, {TASUKI_WRITES, total}};
  const tasuki_call refilling = {.size = sizeof refilling, .accesses = refill, .access_count = 1};
  const tasuki_call adding = {.size = sizeof adding, .accesses = add, .access_count = 2};

  for (int round = 0; round != rounds; ++round) {
    tasuki_span values;
    tasuki_lease* lease = NULL;
    check(tasuki_lease_host(rt, &refilling, &values, &lease)); /* waits until the last round has read them */
    for (int i = 0; i != length; ++i) ((int*)values.data)[i] = *(const int*)id + round;
    tasuki_lease_release(lease);
    check(tasuki_launch(rt, &adding, tasuki_make_body(add_squares, NULL, NULL), NULL));
  }
  tasuki_buffer_destroy(mine); /* the last job keeps it */
  return NULL;
}

int main(void) {
  check(tasuki_runtime_create(NULL, &rt)); /* the first GPU, else the CPU backend */
  check(tasuki_buffer_create(rt, length * sizeof(int), NULL, &total));

  pthread_t producers[threads];
  int ids[threads];
  int expected = 0;
  for (int id = 0; id != threads; ++id) {
    ids[id] = id;
    if (pthread_create(&producers[id], NULL, produce, &ids[id]) != 0) return 1;
    for (int round = 0; round != rounds; ++round) expected += (id + round) * (id + round);
  }
  for (int id = 0; id != threads; ++id) pthread_join(producers[id], NULL);

  const tasuki_access result[] = {{TASUKI_READS, total}};
  const tasuki_call reading = {.size = sizeof reading, .accesses = result, .access_count = 1};
  tasuki_span sums;
  tasuki_lease* lease = NULL;
  check(tasuki_lease_host(rt, &reading, &sums, &lease)); /* waits for every job, and fails if one did */
  int wrong = 0;
  for (int i = 0; i != length; ++i) wrong += ((const int*)sums.data)[i] != expected;
  tasuki_lease_release(lease);
  printf("%d threads added up to %d, and %d sums are wrong\n", threads, expected, wrong);

  tasuki_buffer_destroy(total);
  tasuki_runtime_destroy(rt);
  return wrong != 0;
}
