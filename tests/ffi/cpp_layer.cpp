// The C++ header: ownership, exceptions and iteration, with Arrow batches made by hand.
#include "host.h"

#define CUTDECK_GET_API(version) ::api
#include <cutdeck.hpp>
#include <filesystem>
#include <map>

template <class Type>
constexpr bool move_only = std::is_nothrow_move_constructible_v<Type> && std::is_move_assignable_v<Type> &&
                           !std::is_copy_constructible_v<Type>;
static_assert(move_only<cutdeck::manager> && move_only<cutdeck::writer> && move_only<cutdeck::reader>);
static_assert(move_only<cutdeck::arrow<ArrowArray>>);

template <class Work> static cutdeck::error thrown_by(Work work) {
    try {
        work();
    } catch (const cutdeck::error &error) {
        return error;
    }
    fail_at(__FILE__, __LINE__, "nothing was thrown");
}

static cutdeck_dependency numbered_words(uint32_t partitions) {
    auto dependency = cutdeck::sized<cutdeck_dependency>();
    dependency.num_partitions = partitions;
    dependency.value_width = sizeof(uint32_t);
    return dependency;
}

// Record n has the key "n" and the value n, and goes to partition n % 2.
struct words {
    std::string keys;
    std::vector<uint32_t> offsets{0}, values, partitions;

    explicit words(uint32_t count) {
        for (uint32_t n = 0; n < count; n++) {
            offsets.push_back((keys += std::to_string(n)).size());
            values.push_back(n);
            partitions.push_back(n % 2);
        }
    }

    cutdeck_batch from(size_t first) const {
        return {sizeof(cutdeck_batch), values.size() - first,
                reinterpret_cast<const uint8_t *>(keys.data()), keys.size(), &offsets[first],
                reinterpret_cast<const uint8_t *>(&values[first]), 4 * (values.size() - first), nullptr,
                &partitions[first]};
    }
};

static void run_map(cutdeck::manager &manager, const std::string &handle, uint64_t map_id, uint32_t count) {
    cutdeck::writer writer = manager.get_writer(handle, 0, map_id);
    writer.write(words(count).from(0));
    CHECK(manager.commit_map_status(writer.commit()) != CUTDECK_COMMIT_RERUN_READERS);
    CHECK_EQ(writer.figure(CUTDECK_FIGURE_RECORDS_WRITTEN), count);
}

static void a_loop_sees_every_record() {
    const uint32_t count = scaled(100000, 20000);
    const std::map<std::string, std::string> options{{"spark.local.dir", scratch}};
    cutdeck::manager manager(options.begin(), options.end());
    const std::string handle = manager.register_shuffle(0, 1, numbered_words(3));
    run_map(manager, handle, 0, count);
    uint32_t due = 1;
    for (auto [key, value] : manager.open_block_reader(handle, manager.plan_read(handle, cutdeck::all_maps, {1, 2}))) {
        CHECK(key == std::to_string(due) && value == std::string_view(reinterpret_cast<char *>(&due), sizeof due));
        due += 2;
    }
    CHECK_EQ(due, count + 1);
    cutdeck::reader mixed = manager.open_reader(handle, cutdeck::all_maps, {0, 1});
    const size_t first = mixed.next()->count;
    CHECK((*mixed.begin()).key == std::to_string(2 * first));
    CHECK_EQ(thrown_by([&] { mixed.next(); }).status(), CUTDECK_INVALID_STATE);
    CHECK_EQ(first + 1 + std::distance(mixed.begin(), mixed.end()), count / 2);
    CHECK_CONTAINS(thrown_by([&] { mixed.begin(); }).what(), "open another");
    cutdeck::reader empty = manager.open_reader(handle, cutdeck::all_maps, {2, 3});
    CHECK(empty.begin() == empty.end());
    manager.unregister_shuffle(handle);
    CHECK_EQ(files_under(scratch), 0);
}

static void handles_move_and_outlive_their_manager() {
    std::optional<cutdeck::manager> manager = cutdeck::manager{{"spark.local.dir", scratch}};
    const std::string handle = manager->register_shuffle(0, 1, numbered_words(2));
    cutdeck::writer dropped = manager->get_writer(handle, 0, 7);
    dropped.write(words(10).from(0));
    dropped = manager->get_writer(handle, 0, 8);
    dropped.abort();
    CHECK_EQ(files_under(scratch), 0);
    run_map(*manager, handle, 0, 10);
    cutdeck::reader first = manager->open_reader(handle, cutdeck::all_maps, {0, 2});
    manager.reset();
    cutdeck::reader second = std::move(first);
    CHECK_EQ(std::distance(second.begin(), second.end()), 10);
    CHECK_EQ(thrown_by([&] { first.next(); }).status(), CUTDECK_INVALID_ARGUMENT);
}

static void exceptions_say_what_to_rerun() {
    const cutdeck::error option = thrown_by([] { cutdeck::manager{{"spark.cutdeck.codek", "lz4"}}; });
    CHECK(option.status() == CUTDECK_INVALID_OPTION && !option.block());
    CHECK_CONTAINS(option.what(), "spark.cutdeck.codec");

    cutdeck::manager manager{{"spark.local.dir", scratch}};
    const std::string handle = manager.register_shuffle(5, 1, numbered_words(2));
    run_map(manager, handle, 41, 10);
    std::filesystem::remove_all(std::filesystem::directory_iterator(scratch)->path());
    const auto count = [&] {
        cutdeck::reader reader = manager.open_reader(handle, cutdeck::all_maps, {1, 2});
        return std::distance(reader.begin(), reader.end());
    };
    const cutdeck::failed_block block = thrown_by(count).block().value();
    CHECK(block.location == scratch && block.shuffle_id == 5 && block.map_id == 41 && block.partition == 1);
    CHECK(manager.missing_maps(handle).empty());
    CHECK_EQ(manager.report_lost_output(handle, block.map_id), 1);
    CHECK(manager.missing_maps(handle) == std::vector<uint32_t>{0});
    run_map(manager, handle, 42, 10);
    CHECK_EQ(count(), 5);
    // A late report spares the rerun.
    CHECK_EQ(manager.report_lost_location(handle, block.location), 0);
}

static void tasks_go_on_after_grants() {
    const uint32_t count = 150000;
    cutdeck::manager manager{{"spark.local.dir", scratch}};
    auto dependency = numbered_words(5000);
    dependency.ordering = CUTDECK_ORDERING_KEY;
    auto options = cutdeck::sized<cutdeck_task_options>();
    options.flags = CUTDECK_TASK_HOST_MEMORY;
    const std::string handle = manager.register_shuffle(0, 1, dependency);
    cutdeck::writer writer = manager.get_writer(handle, 0, 0, &options);
    const words input(count);
    size_t taken = writer.write_some(input.from(0));
    CHECK(taken < count && writer.memory_needed() > 0 && writer.memory_reserved() > 0);
    writer.spill();
    for (; taken < count; taken += writer.write_some(input.from(taken))) writer.grant(1 << 20);
    CHECK(manager.commit_map_status(writer.commit()) != CUTDECK_COMMIT_RERUN_READERS);

    cutdeck::reader reader = manager.open_reader(handle, cutdeck::all_maps, {0, 2}, &options);
    CHECK_EQ(thrown_by([&] { reader.begin(); }).status(), CUTDECK_NEED_MEMORY);
    reader.grant(1 << 28);
    CHECK_EQ(std::distance(reader.begin(), reader.end()), count);
    reader.cancel();
    CHECK_EQ(thrown_by([&] { reader.next(); }).status(), CUTDECK_CANCELLED);
}

static void arrow_batches_outlive_their_stream_and_reader() {
    const words input(10000);
    const auto keep = [](auto *) {};
    ArrowSchema word{"u", "word", nullptr, 0, 0, nullptr, nullptr, keep, nullptr}, *fields = &word;
    const ArrowSchema schema{"+s", "", nullptr, 0, 1, &fields, nullptr, keep, nullptr};
    const void *buffers[] = {nullptr, input.offsets.data(), input.keys.data()};
    ArrowArray strings{10000, 0, 0, 3, 0, buffers, nullptr, nullptr, keep, nullptr}, *columns = &strings;
    const ArrowArray batch{10000, 0, 0, 1, 1, buffers, &columns, nullptr, keep, nullptr};

    cutdeck::manager manager{{"spark.local.dir", scratch}};
    auto dependency = cutdeck::sized<cutdeck_dependency>();
    dependency.num_partitions = 2;
    dependency.layout = CUTDECK_LAYOUT_ARROW;
    dependency.arrow_schema = &schema;
    const std::string handle = manager.register_shuffle(0, 1, dependency);
    cutdeck::writer writer = manager.get_writer(handle, 0, 0);
    writer.write(schema, batch, input.partitions.data());
    CHECK(manager.commit_map_status(writer.commit()) != CUTDECK_COMMIT_RERUN_READERS);

    cutdeck::reader reader = manager.open_reader(handle, cutdeck::all_maps, {0, 1});
    CHECK_EQ(thrown_by([&] { reader.begin(); }).status(), CUTDECK_INVALID_ARGUMENT);
    std::vector<int64_t> lengths;
    while (auto next = reader.next_arrow(3000)) lengths.push_back((*next)->length);
    CHECK((lengths == std::vector<int64_t>{3000, 2000}));

    cutdeck::arrow<ArrowArray> first;
    {
        auto stream = manager.open_reader(handle, cutdeck::all_maps, {1, 2}).arrow_stream(7);
        cutdeck::arrow<ArrowSchema> described;
        CHECK_EQ(stream->get_schema(stream.get(), described.get()), 0);
        CHECK_CONTAINS(described->children[0]->name, "word");
        CHECK_EQ(stream->get_next(stream.get(), first.get()), 0);
    }
    CHECK(first->length == 7 && !memcmp(first->children[0]->buffers[2], "135791113", 9));
}

static void a_sorter_is_a_range_once_it_is_finished() {
    auto dependency = numbered_words(1);
    dependency.ordering = CUTDECK_ORDERING_KEY;
    cutdeck::manager manager{{"spark.local.dir", scratch}};
    cutdeck::sorter sorter = manager.open_sorter(dependency);
    const words input(12);
    cutdeck_batch batch = input.from(0);
    batch.partitions = nullptr;
    sorter.write(batch);
    CHECK_EQ(thrown_by([&] { sorter.begin(); }).status(), CUTDECK_INVALID_STATE);
    sorter.finish();
    std::string keys;
    for (cutdeck::record record : sorter) (keys += record.key) += ' ';
    CHECK(keys == "0 1 10 11 2 3 4 5 6 7 8 9 ");

    sorter = manager.open_sorter(dependency);
    sorter.expect({0, 1}, 4);
    sorter.feed("junk");
    CHECK_EQ(thrown_by([&] { sorter.end_block(); }).status(), CUTDECK_CORRUPT);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(a_loop_sees_every_record);
    RUN(handles_move_and_outlive_their_manager);
    RUN(exceptions_say_what_to_rerun);
    RUN(a_sorter_is_a_range_once_it_is_finished);
    RUN(tasks_go_on_after_grants);
    RUN(arrow_batches_outlive_their_stream_and_reader);
}
