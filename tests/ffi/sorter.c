// The sorter: records in, the same records out in order, and misuse refused.
#include "records.h"

static cutdeck_dependency ordered_by_key(void) {
    cutdeck_dependency dependency = bytes_dependency(1, CUTDECK_WIDTH_VARIABLE, CUTDECK_WIDTH_VARIABLE);
    dependency.ordering = CUTDECK_ORDERING_KEY;
    return dependency;
}

static void records_fill_the_hosts_buffers_in_order(void) {
    cutdeck_dependency dependency = ordered_by_key();
    cutdeck_manager *manager = NEW_MANAGER("spark.shuffle.spill.numElementsForceSpillThreshold", "700");
    records input = random_records(&dependency, scaled(20000, 2000), 0);
    size_t seen = 0, reserved;

    cutdeck_sorter *sorter;
    cutdeck_batch batch = batch_of(&input, 0, input.count, &dependency);
    OK(open_sorter, manager, &dependency, NULL, 0, NULL, &sorter);
    FAILS(CUTDECK_INVALID_ARGUMENT, "sorts all as one", sorter_write, sorter, &batch, NULL);
    batch.partitions = NULL;
    OK(sorter_write, sorter, &batch, NULL);
    FAILS(CUTDECK_INVALID_STATE, "finish the sorter", sorter_next, sorter, &batch);
    OK(sorter_finish, sorter);
    OK(sorter_spill, sorter, NULL);

    input = sorted(input, by_key);
    uint8_t keys[4096], values[4096];
    uint32_t key_offsets[51], value_offsets[51];
    cutdeck_buffers buffers = {sizeof buffers, 50, keys, sizeof keys, key_offsets, values, sizeof values, value_offsets};
    const column found_keys = {keys, key_offsets, 0}, found_values = {values, value_offsets, 0};
    while (OK(sorter_fill, sorter, &buffers, &batch) == CUTDECK_OK) {
        for (size_t at = 0; at < batch.count; at++, seen++) {
            CHECK(seen < input.count);
            CHECK_EQ(compare_bytes(item_of(&found_keys, at), item_of(&input.keys, seen)), 0);
            CHECK_EQ(compare_bytes(item_of(&found_values, at), item_of(&input.values, seen)), 0);
        }
    }
    uint64_t figures[CUTDECK_FIGURE_COUNT];
    OK(sorter_figures, sorter, figures, COUNT_OF(figures));
    OK(sorter_memory, sorter, NULL, &reserved);
    CHECK(seen == input.count && reserved == 0 && figures[CUTDECK_FIGURE_SPILLS] >= input.count / 700);
    api->sorter_free(sorter), api->manager_free(manager);
    free_records(&input);
}

static void bad_input_and_a_cancel_are_errors(void) {
    cutdeck_dependency dependency = ordered_by_key();
    cutdeck_manager *manager = NEW_MANAGER(NULL);
    cutdeck_sorter *sorter;
    FAILS(CUTDECK_INVALID_ARGUMENT, "spill_path", open_sorter, manager, &dependency, NULL, 3, NULL, &sorter);
    FAILS(CUTDECK_INVALID_ARGUMENT, "sorter", sorter_finish, NULL);
    OK(open_sorter, manager, &dependency, NULL, 0, NULL, &sorter);
    FAILS(CUTDECK_INVALID_STATE, "host memory", sorter_grant, sorter, 1);
    OK(sorter_expect, sorter, 0, 1, 4);
    FAILS(CUTDECK_INVALID_ARGUMENT, "data", sorter_feed, sorter, NULL, 4, NULL);
    OK(sorter_feed, sorter, (const uint8_t *)"junk", 4, NULL);
    FAILS(CUTDECK_CORRUPT, "damaged", sorter_end_block, sorter);
    api->sorter_free(sorter);

    OK(open_sorter, manager, &dependency, NULL, 0, NULL, &sorter);
    api->sorter_cancel(sorter);
    FAILS(CUTDECK_CANCELLED, "cancelled", sorter_finish, sorter);
    api->sorter_free(sorter), api->manager_free(manager);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(records_fill_the_hosts_buffers_in_order);
    RUN(bad_input_and_a_cancel_are_errors);
    return 0;
}
