// Partitioners, orderings, aggregators, and the host's callbacks.
#include "records.h"

#include <math.h>

#define SPILL_RECORDS "spark.shuffle.spill.numElementsForceSpillThreshold"
#define BYTES_OF(value) ((cutdeck_bytes){(const uint8_t *)&(value), sizeof(value)})
#define TEXT(text) ((cutdeck_bytes){(const uint8_t *)(text), strlen(text)})

static const cutdeck_bytes NOTHING;

// Writes the list twice over, as two maps that spill, and reads a range of partitions.
static records shuffle_twice(const cutdeck_dependency *dependency, const cutdeck_task_options *options,
                             const records *list, uint32_t start, uint32_t end) {
    cutdeck_manager *manager = NEW_MANAGER(SPILL_RECORDS, "150");
    cutdeck_bytes handle;
    OK(register_shuffle, manager, 0, 2, dependency, &handle);
    for (uint32_t map = 0; map < 2; map++) run_map(manager, &handle, map, list, dependency, options);
    records result = read_partitions(manager, &handle, start, end, options);
    end_shuffle(manager, &handle);
    return result;
}

static records read_twice(const records *list, uint32_t start, uint32_t end) {
    return expected_read((records[]){*list, *list}, 2, start, end);
}

static void hashing_agrees_with_spark(void) {
    cutdeck_dependency dependency = bytes_dependency(200, 4, CUTDECK_WIDTH_NONE);
    dependency.partitioner = CUTDECK_PARTITIONER_HASH;
    dependency.key_fields = &(cutdeck_key_field){.kind = CUTDECK_KEY_INT32};
    dependency.num_key_fields = 1;
    records list = {0};
    // Spark's hashes of 1 and -1 are -559580957 and -1604776387.
    add_record(&list, BYTES_OF((int32_t){1}), NOTHING, 43);
    add_record(&list, BYTES_OF((int32_t){-1}), NOTHING, 13);
    CHECK_SAME(shuffle_twice(&dependency, NULL, &list, 43, 44), read_twice(&list, 43, 44));
    CHECK_SAME(shuffle_twice(&dependency, NULL, &list, 13, 14), read_twice(&list, 13, 14));
    free_records(&list);
}

static void round_robin_deals_equal_shares(void) {
    cutdeck_dependency dependency = rows_dependency(4, 3);
    dependency.partitioner = CUTDECK_PARTITIONER_ROUND_ROBIN;
    records list = random_records(&dependency, 400, 1), share = shuffle_twice(&dependency, NULL, &list, 2, 3);
    CHECK_EQ(share.count, 2 * 100);
    CHECK_SAME(sorted(shuffle_twice(&dependency, NULL, &list, 0, 4), by_key_and_value),
               sorted(read_twice(&list, 0, 4), by_key_and_value));
    free_records(&share), free_records(&list);
}

static void every_key_type_sorts_both_ways(void) {
    const struct {
        uint32_t kind, width;
        const void *ascending;
    } types[] = {
        {CUTDECK_KEY_BYTES, 2, "\x00\xff\x01\x00\x7f\x00\x80\x00"},
        {CUTDECK_KEY_INT8, 1, (int8_t[]){INT8_MIN, -1, 0, INT8_MAX}},
        {CUTDECK_KEY_INT16, 2, (int16_t[]){INT16_MIN, -1, 255, 256}},
        {CUTDECK_KEY_INT32, 4, (int32_t[]){INT32_MIN, -1, 65535, 65536}},
        {CUTDECK_KEY_INT64, 8, (int64_t[]){INT64_MIN, -1, UINT32_MAX, INT64_MAX}},
        {CUTDECK_KEY_UINT32, 4, (uint32_t[]){0, 255, 256, UINT32_MAX}},
        {CUTDECK_KEY_UINT64, 8, (uint64_t[]){0, UINT32_MAX, INT64_MAX, UINT64_MAX}},
        {CUTDECK_KEY_FLOAT32, 4, (float[]){-INFINITY, -1.5f, INFINITY, -NAN}},
        {CUTDECK_KEY_FLOAT64, 8, (double[]){-2, -1.5, INFINITY, -NAN}},
        {CUTDECK_KEY_WIDE_DECIMAL, 2, "\x80\x00\xfe\xff\x00\x80\x7f\x00"},
    };
    for (size_t type = 0; type < COUNT_OF(types); type++) {
        for (uint32_t flags = 0; flags <= CUTDECK_DESCENDING; flags++) {
            TRYING("key type %u with flags %u", types[type].kind, flags);
            const uint8_t *keys = types[type].ascending;
            size_t width = types[type].width;
            cutdeck_dependency dependency = bytes_dependency(1, width, CUTDECK_WIDTH_NONE);
            dependency.ordering = CUTDECK_ORDERING_KEY;
            dependency.key_fields = &(cutdeck_key_field){.kind = types[type].kind, .flags = flags};
            dependency.num_key_fields = 1;
            records list = {0}, due = {0};
            for (size_t at = 0; at < 4; at++)
                add_record(&list, (cutdeck_bytes){keys + width * (at ^ 2), width}, NOTHING, 0);
            for (size_t at = 0; at < 8; at++) copy_record(&due, &list, (flags ? 3 - at / 2 : at / 2) ^ 2);
            CHECK_SAME(shuffle_twice(&dependency, NULL, &list, 0, 1), due);
            free_records(&list);
        }
    }
}

static int by_second_field_nulls_last(const records *list, size_t left, size_t right) {
    uint64_t rows[2][3];
    memcpy(rows[0], item_of(&list->values, left).data, sizeof *rows);
    memcpy(rows[1], item_of(&list->values, right).data, sizeof *rows);
    return (rows[0][0] & 2 ? 1000 : (int)rows[0][2]) - (rows[1][0] & 2 ? 1000 : (int)rows[1][2]);
}

static void rows_sort_stably_by_a_field(void) {
    cutdeck_dependency dependency = rows_dependency(3, 3);
    dependency.ordering = CUTDECK_ORDERING_KEY;
    dependency.key_fields = &(cutdeck_key_field){1, CUTDECK_KEY_INT64, CUTDECK_NULLS_LAST};
    dependency.num_key_fields = 1;
    records list = random_records(&dependency, 1000, 2);
    CHECK_SAME(shuffle_twice(&dependency, NULL, &list, 0, 3),
               sorted(read_twice(&list, 0, 3), by_second_field_nulls_last));
    free_records(&list);
}

// Groups by key. Values are whole numbers, so that doubles add up exactly in any order.
static records aggregate(records list, uint32_t aggregator) {
    records result = {0};
    bool floats = aggregator >= CUTDECK_AGGREGATOR_SUM_FLOAT64;
    for (size_t start = 0, end; start < list.count; start = end) {
        double sum = 0, least = INFINITY, most = -INFINITY;
        for (end = start; end < list.count && !by_key(&list, start, end); end++) {
            const void *bytes = item_of(&list.values, end).data;
            double value = floats ? *(const double *)bytes : (double)*(const int64_t *)bytes;
            sum += value, least = fmin(least, value), most = fmax(most, value);
        }
        double answer =
            (double[]){end - start, sum, least, most, sum, least, most}[aggregator - CUTDECK_AGGREGATOR_COUNT];
        int64_t whole = (int64_t)answer;
        add_record(&result, item_of(&list.keys, start), floats ? BYTES_OF(answer) : BYTES_OF(whole), 0);
    }
    free_records(&list);
    return result;
}

static void every_built_in_aggregator(void) {
    for (uint32_t aggregator = CUTDECK_AGGREGATOR_GROUP; aggregator < CUTDECK_AGGREGATOR_HOST; aggregator++) {
        bool groups = aggregator == CUTDECK_AGGREGATOR_GROUP;
        records list = {0};
        uint64_t seed = aggregator;
        while (list.count < 1000) {
            uint8_t key[4];
            int64_t whole = (int32_t)next_random(&seed);
            double real = (double)whole;
            add_record(&list, random_item(key, CUTDECK_WIDTH_VARIABLE, sizeof key, &seed),
                       aggregator >= CUTDECK_AGGREGATOR_SUM_FLOAT64 ? BYTES_OF(real) : BYTES_OF(whole), list.count % 3);
        }
        for (uint32_t flags = 0; flags <= (groups ? 0 : CUTDECK_MAP_SIDE_COMBINE); flags++) {
            TRYING("aggregator %u with flags %u", aggregator, flags);
            cutdeck_dependency dependency = bytes_dependency(3, CUTDECK_WIDTH_VARIABLE, 8);
            dependency.aggregator = aggregator;
            dependency.ordering = CUTDECK_ORDERING_KEY;
            dependency.flags = flags;
            records due = sorted(read_twice(&list, 0, 3), by_key);
            CHECK_SAME(shuffle_twice(&dependency, NULL, &list, 0, 3), groups ? due : aggregate(due, aggregator));
        }
        free_records(&list);
    }
}

// Runs one map and a reader until a call fails. Returns that call's status, with its error to take.
static int32_t first_failure(const cutdeck_dependency *dependency, const cutdeck_task_options *options,
                             const records *list) {
    cutdeck_manager *manager = NEW_MANAGER(SPILL_RECORDS, "30");
    cutdeck_bytes handle, map_status = {0};
    cutdeck_writer *writer;
    cutdeck_reader *reader = NULL;
    cutdeck_batch batch = batch_of(list, 0, list->count, dependency);
    OK(register_shuffle, manager, 0, 1, dependency, &handle);
    OK(get_writer, manager, &handle, 0, 0, options, &writer);
    int32_t status = TRY(write_records, writer, &batch, NULL);
    if (status == CUTDECK_OK) status = TRY(writer_commit, writer, &map_status);
    if (status == CUTDECK_OK) {
        OK(commit_map_status, manager, &map_status, NULL);
        OK(open_reader, manager, &handle, 0, 1, 0, dependency->num_partitions, options, &reader);
        while ((status = TRY(reader_next, reader, &batch)) == CUTDECK_OK) continue;
        CHECK_EQ(api->reader_next(reader, &batch, NULL), status);
    } else {
        CHECK_EQ(api->writer_commit(writer, &map_status, NULL), status);
        CHECK_EQ(files_under(scratch), 0);
    }
    cutdeck_error *error = take_error();
    end_shuffle(manager, &handle);
    api->writer_free(writer), api->reader_free(reader), api->bytes_free(&map_status);
    last_error = error;
    return status;
}

static void a_sum_that_overflows_is_an_error(void) {
    cutdeck_dependency dependency = bytes_dependency(1, CUTDECK_WIDTH_VARIABLE, 8);
    dependency.aggregator = CUTDECK_AGGREGATOR_SUM_INT64;
    for (dependency.flags = 0; dependency.flags <= CUTDECK_MAP_SIDE_COMBINE; dependency.flags++) {
        // The two values meet in memory, or in the merge of spills.
        for (size_t between = 0; between <= 100; between += 100) {
            records list = {0};
            add_record(&list, TEXT("key"), BYTES_OF((int64_t){INT64_MIN}), 0);
            while (list.count <= between) add_record(&list, TEXT("other"), BYTES_OF((int64_t){1}), 0);
            add_record(&list, TEXT("key"), BYTES_OF((int64_t){-1}), 0);
            check_failure(first_failure(&dependency, NULL, &list), CUTDECK_OVERFLOW, "overflows", __FILE__, __LINE__);
            free_records(&list);
        }
    }
}

typedef struct {
    // The call that fails, counting from 1, or 0 for none.
    size_t failing, calls;
    uint8_t joined[1 << 16];
} host_state;

static int32_t count_call(host_state *host, cutdeck_reply *reply) {
    CHECK(!reply->data && !reply->len && !reply->order);
    if (++host->calls != host->failing) return 0;
    *reply = (cutdeck_reply){.data = (const uint8_t *)"no luck", .len = 7};
    return 42;
}

static int32_t compare_backwards(void *host, const uint8_t *left, size_t left_len, const uint8_t *right,
                                 size_t right_len, cutdeck_reply *reply) {
    int32_t code = count_call(host, reply);
    // Only the upper half is set, which a comparator of 32 bits would take for a tie.
    reply->order =
        compare_bytes((cutdeck_bytes){right, right_len}, (cutdeck_bytes){left, left_len}) * ((int64_t)1 << 32);
    return code;
}

static int32_t compare_pairs_backwards(void *host, const cutdeck_pair *pairs, size_t count, uint32_t flags,
                                       int64_t *orders, cutdeck_reply *reply) {
    (void)flags;
    for (size_t at = 0; at < count; at++) {
        const cutdeck_bytes left = {pairs[at].left, pairs[at].left_len}, right = {pairs[at].right, pairs[at].right_len};
        orders[at] = compare_bytes(right, left) * ((int64_t)1 << 32);
    }
    return count_call(host, reply);
}

static int32_t join(void *state, const uint8_t *left, size_t left_len, const uint8_t *right, size_t right_len,
                    cutdeck_reply *reply) {
    host_state *host = state;
    int32_t code = count_call(host, reply);
    CHECK(left_len + right_len <= sizeof host->joined);
    if (left_len) memcpy(host->joined, left, left_len);
    if (right_len) memcpy(host->joined + left_len, right, right_len);
    if (!code) *reply = (cutdeck_reply){.data = host->joined, .len = left_len + right_len};
    return code;
}

static int by_key_backwards(const records *list, size_t left, size_t right) { return by_key(list, right, left); }

static host_state host;

// Ranges, ordering and combining all by callback. The bounds are "bb" and "aa".
static cutdeck_dependency hosted_dependency(const cutdeck_task_options **options, uint32_t flags) {
    static const cutdeck_task_options callbacks = {.struct_size = sizeof callbacks,
                                                   .user_data = &host,
                                                   .compare = compare_backwards,
                                                   .create_combiner = join,
                                                   .merge_value = join,
                                                   .merge_combiners = join};
    static const cutdeck_batch samples = {
        .struct_size = sizeof samples, .count = 2, .keys = (const uint8_t *)"aabb", .keys_len = 4};
    cutdeck_dependency dependency = bytes_dependency(3, 2, CUTDECK_WIDTH_VARIABLE);
    dependency.partitioner = CUTDECK_PARTITIONER_RANGE;
    dependency.ordering = CUTDECK_ORDERING_HOST;
    dependency.aggregator = CUTDECK_AGGREGATOR_HOST;
    dependency.flags = flags;
    dependency.samples = &samples;
    *options = dependency.sample_options = &callbacks;
    return dependency;
}

static void the_host_ranges_orders_and_combines(void) {
    for (uint32_t partition = 0; partition < 6; partition++) {
        const cutdeck_task_options *options;
        cutdeck_dependency dependency = hosted_dependency(&options, partition < 3 ? 0 : CUTDECK_MAP_SIDE_COMBINE);
        records list = random_records(&dependency, 600, 3), due = {0};
        for (size_t at = 0; at < list.count; at++) {
            cutdeck_bytes key = item_of(&list.keys, at);
            list.partitions[at] = (compare_bytes(key, TEXT("bb")) < 0) + (compare_bytes(key, TEXT("aa")) < 0);
        }
        records all = sorted(read_twice(&list, partition % 3, partition % 3 + 1), by_key_backwards);
        for (size_t start = 0, end; start < all.count; start = end) {
            for (end = start; end < all.count && !by_key(&all, start, end);) end++;
            cutdeck_bytes joined = {item_of(&all.values, start).data,
                                    all.values.offsets[end] - all.values.offsets[start]};
            add_record(&due, item_of(&all.keys, start), joined, 0);
        }
        CHECK(due.count > 0);
        CHECK_SAME(shuffle_twice(&dependency, options, &list, partition % 3, partition % 3 + 1), due);
        free_records(&all), free_records(&list);
    }
}

static void a_failure_of_any_callback_reaches_the_caller(void) {
    const cutdeck_task_options *options;
    cutdeck_dependency dependency = hosted_dependency(&options, CUTDECK_MAP_SIDE_COMBINE);
    records list = random_records(&dependency, 70, 4);
    cutdeck_manager *manager = NEW_MANAGER(NULL);
    cutdeck_bytes handle;
    host.calls = 0, host.failing = 1;
    FAILS(CUTDECK_CALLBACK_FAILED, "compare callback failed with code 42: no luck", register_shuffle, manager, 0, 1,
          &dependency, &handle);
    api->manager_free(manager);
    dependency.partitioner = CUTDECK_PARTITIONER_GIVEN, dependency.samples = NULL, dependency.sample_options = NULL;
    for (host.failing = 1;; host.failing += scaled(1, 41)) {
        TRYING("a failure of call %zu", host.failing);
        host.calls = 0;
        int32_t status = first_failure(&dependency, options, &list);
        if (status == CUTDECK_DONE) break;
        check_failure(status, CUTDECK_CALLBACK_FAILED, "code 42: no luck", __FILE__, __LINE__);
        CHECK_EQ(host.calls, host.failing);
    }
    CHECK(host.calls > list.count && host.calls < host.failing);
    host.failing = 0;
    free_records(&list);
}

static void pairs_are_compared_in_batches(void) {
    const cutdeck_task_options *unused;
    cutdeck_dependency dependency = hosted_dependency(&unused, 0);
    cutdeck_task_options single = {sizeof single, .user_data = &host, .compare = compare_backwards};
    cutdeck_task_options batched = {sizeof batched, .user_data = &host, .compare_pairs = compare_pairs_backwards};
    dependency.aggregator = CUTDECK_AGGREGATOR_NONE, dependency.sample_options = &batched;
    records list = random_records(&dependency, 3000, 5);
    for (uint32_t partition = 0; partition < 3; partition++) {
        host.calls = 0;
        records due = shuffle_twice(&dependency, &single, &list, partition, partition + 1);
        const size_t single_calls = host.calls;
        host.calls = 0;
        CHECK_SAME(shuffle_twice(&dependency, &batched, &list, partition, partition + 1), due);
        CHECK(host.calls < single_calls / 2);
    }

    dependency.partitioner = CUTDECK_PARTITIONER_GIVEN, dependency.samples = NULL, dependency.sample_options = NULL;
    free_records(&list);
    list = random_records(&dependency, 300, 5);
    host.calls = 0, host.failing = 3;
    check_failure(first_failure(&dependency, &batched, &list), CUTDECK_CALLBACK_FAILED,
                  "compare_pairs callback failed with code 42: no luck", __FILE__, __LINE__);
    CHECK_EQ(host.calls, 3);
    host.failing = 0;
    free_records(&list);

    cutdeck_manager *manager = NEW_MANAGER(NULL);
    cutdeck_sorter *sorter;
    batched.compare = compare_backwards;
    FAILS(CUTDECK_INVALID_ARGUMENT, "not both", open_sorter, manager, &dependency, NULL, 0, &batched, &sorter);
    api->manager_free(manager);
}

static int32_t call_back_in(void *writer, const uint8_t *left, size_t left_len, const uint8_t *right, size_t right_len,
                            cutdeck_reply *reply) {
    (void)left, (void)left_len, (void)right, (void)right_len, (void)reply;
    return api->writer_spill(*(cutdeck_writer **)writer, NULL, NULL);
}

static void a_callback_that_calls_its_task_is_refused(void) {
    cutdeck_manager *manager = NEW_MANAGER(NULL);
    cutdeck_dependency dependency = bytes_dependency(1, 0, 0);
    dependency.aggregator = CUTDECK_AGGREGATOR_HOST, dependency.flags = CUTDECK_MAP_SIDE_COMBINE;
    cutdeck_bytes handle;
    cutdeck_writer *writer;
    cutdeck_task_options options = {sizeof options, .user_data = &writer, .create_combiner = call_back_in,
                                    .merge_value = call_back_in, .merge_combiners = call_back_in};
    records list = random_records(&dependency, 1, 0);
    cutdeck_batch batch = batch_of(&list, 0, 1, &dependency);
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    FAILS(CUTDECK_INVALID_ARGUMENT, "needs combine callbacks", get_writer, manager, &handle, 0, 0, NULL, &writer);
    OK(get_writer, manager, &handle, 0, 0, &options, &writer);
    FAILS(CUTDECK_CALLBACK_FAILED, "code -3", write_records, writer, &batch, NULL);
    api->writer_free(writer);
    free_records(&list);
    end_shuffle(manager, &handle);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(hashing_agrees_with_spark);
    RUN(round_robin_deals_equal_shares);
    RUN(every_key_type_sorts_both_ways);
    RUN(rows_sort_stably_by_a_field);
    RUN(every_built_in_aggregator);
    RUN(a_sum_that_overflows_is_an_error);
    RUN(the_host_ranges_orders_and_combines);
    RUN(a_failure_of_any_callback_reaches_the_caller);
    RUN(pairs_are_compared_in_batches);
    RUN(a_callback_that_calls_its_task_is_refused);
    return 0;
}
