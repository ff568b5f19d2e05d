// The C++ header: ownership, exceptions and iteration, with Arrow batches made by hand.
#include "host.h"

#define CUTDECK_GET_API(version) ::api
#include <atomic>
#include <cutdeck_metrics.hpp>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

template <class Type>
constexpr bool move_only = std::is_nothrow_move_constructible_v<Type> && std::is_move_assignable_v<Type> &&
                           !std::is_copy_constructible_v<Type>;
static_assert(move_only<cutdeck::manager> && move_only<cutdeck::writer> && move_only<cutdeck::reader>);
static_assert(move_only<cutdeck::arrow<ArrowArray>> && move_only<cutdeck::decoder> && move_only<cutdeck::registry>);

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

// The data file of an output writer of two partitions.
template <class Write> static std::string stored_by(cutdeck::manager &manager, const cutdeck_dependency &dependency, Write write) {
    const std::string data = std::string(scratch) + "/data", spill = std::string(scratch) + "/spill";
    cutdeck::writer writer = manager.open_output_writer(
        dependency, {sizeof(cutdeck_output_files), data.data(), data.size(), spill.data(), spill.size(), 0, 0});
    write(writer);
    const cutdeck::output_summary summary = writer.finish(2, true);
    std::ifstream file(data);
    const std::string stored(std::istreambuf_iterator<char>(file), {});
    CHECK(summary.lengths[0] + summary.lengths[1] == stored.size() && summary.checksums[0] != summary.checksums[1]);
    return stored;
}

// Room for four of the records of `words`.
struct room {
    uint8_t keys[64], values[16];
    uint32_t offsets[5];
    cutdeck_buffers buffers{sizeof buffers, 4, keys, sizeof keys, offsets, values, sizeof values, nullptr};
    cutdeck_batch batch;

    std::string_view filled() const { return {reinterpret_cast<const char *>(keys), batch.keys_len}; }
};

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
    const std::string block = stored_by(manager, dependency, [&](auto &output) { output.write(schema, batch, input.partitions.data()); });
    cutdeck::decoder decoder = manager.open_decoder(dependency);
    decoder.expect({0, 2}, block.size());
    CHECK_EQ(decoder.feed(block), block.size());
    decoder.end_block();
    int64_t rows = 0;
    for (cutdeck::arrow<ArrowArray> decoded; decoder.next_arrow(999, decoded) == CUTDECK_OK;) rows += decoded->length;
    CHECK_EQ(rows, 10000);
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

static void the_driver_describes_its_outputs() {
    CHECK_EQ(cutdeck::version() / 1000000, CUTDECK_VERSION_MAJOR);
    std::string log;
    const auto logger = [&](uint32_t, std::string_view, std::string_view message) { log += message; };
    cutdeck::log_to_stderr();
    cutdeck::log_to(CUTDECK_LOG_INFO, logger);
    cutdeck::options options{{"spark.local.dir", scratch}};
    options.set("spark.cutdeck.memory.budget", "64m");
    cutdeck::manager manager(options);
    const std::string handle = manager.register_shuffle(77, 2, numbered_words(3));
    cutdeck::log_off();
    CHECK_CONTAINS(log.c_str(), "77");
    CHECK_EQ(cutdeck::describe_shuffle(handle).num_partitions, 3);

    run_map(manager, handle, 0, 1);
    cutdeck::writer writer = manager.get_writer(handle, 1, 9);
    writer.write(words(1000).from(0));
    CHECK(manager.memory_budget() == 64 << 20 && manager.memory_reserved() == writer.memory_reserved());
    const std::string status = writer.commit();
    const cutdeck::map_info info = cutdeck::describe_map_status(status);
    CHECK(info.map_id == 9 && info.location == scratch && info.bytes == writer.figure(CUTDECK_FIGURE_BYTES_WRITTEN));
    CHECK_EQ(manager.commit_map_status(status), CUTDECK_COMMIT_WON);
    CHECK_EQ(manager.figure(CUTDECK_FIGURE_RECORDS_WRITTEN), 1001);

    const auto partitions = manager.partition_bytes(handle, cutdeck::all_maps, {0, 3});
    const auto maps = manager.map_bytes(handle, cutdeck::all_maps, {1, 2});
    CHECK(partitions.size() == 3 && partitions[0] > 0 && partitions[2] == 0);
    CHECK((maps == std::vector<uint64_t>{0, partitions[1]}));
}

static void fetched_blocks_go_to_a_decoder_or_a_sorter() {
    cutdeck::manager manager{{"spark.local.dir", scratch}};
    auto dependency = numbered_words(2);
    const std::string block = stored_by(manager, dependency, [](auto &output) { output.write(words(12).from(0)); });
    room into;

    cutdeck::decoder decoder = manager.open_decoder(dependency);
    decoder.expect({0, 2}, block.size());
    CHECK_EQ(decoder.next(into.batch), CUTDECK_NEED_INPUT);
    CHECK_EQ(decoder.feed(block), block.size());
    decoder.end_block();
    CHECK(decoder.fill(into.buffers, into.batch) == CUTDECK_OK && into.filled() == "0246");
    size_t rest = 0;
    while (decoder.next(into.batch) == CUTDECK_OK) rest += into.batch.count;
    CHECK(rest == 8 && decoder.last_partition() == 1 && decoder.figure(CUTDECK_FIGURE_RECORDS_READ) == 12);

    dependency.ordering = CUTDECK_ORDERING_KEY;
    auto options = cutdeck::sized<cutdeck_task_options>();
    options.flags = CUTDECK_TASK_HOST_MEMORY;
    cutdeck::sorter sorter = manager.open_sorter(dependency, {}, &options);
    sorter.expect({0, 2}, block.size());
    for (size_t fed = 0; (fed += sorter.feed_some(block.substr(fed))) < block.size();) sorter.grant(sorter.memory_needed());
    while (!sorter.try_end_block()) sorter.grant(sorter.memory_needed());
    sorter.finish();
    CHECK(sorter.fill(into.buffers, into.batch) == CUTDECK_OK && into.filled() == "011011");
    CHECK((*sorter.begin()).key == "2");
    CHECK_EQ(thrown_by([&] { (void)sorter.fill(into.buffers, into.batch); }).status(), CUTDECK_INVALID_STATE);
}

static void a_waker_hears_of_merged_blocks() {
    const std::string served = std::string(scratch) + "/served", elsewhere = std::string(scratch) + "/elsewhere";
    cutdeck::manager worker{{"spark.local.dir", served}, {"spark.cutdeck.server.address", "127.0.0.1:0"}};
    cutdeck::manager driver{{"spark.local.dir", elsewhere}};
    CHECK(driver.server_url().empty());
    driver.set_mergers(worker.server_url());
    const std::string handle = driver.register_shuffle(0, 1, numbered_words(2));
    cutdeck::writer writer = worker.get_writer(handle, 0, 0);
    writer.write(words(12).from(0));
    CHECK_EQ(driver.commit_map_status(writer.commit()), CUTDECK_COMMIT_WON);
    CHECK(driver.finalize_merge(handle) <= 2); // pushes may still be on their way

    std::atomic<bool> woken{false};
    const auto waker = [&] { woken = true; };
    cutdeck::reader reader = driver.open_reader(handle, cutdeck::all_maps, {1, 2});
    reader.set_waker(waker);
    room into;
    std::string keys;
    for (int32_t status; (status = reader.fill(into.buffers, into.batch)) != CUTDECK_DONE;) {
        if (status == CUTDECK_OK) keys += into.filled();
        while (status == CUTDECK_WOULD_BLOCK && !woken.exchange(false)) std::this_thread::yield();
    }
    CHECK(keys == "1357911" && reader.figure(CUTDECK_FIGURE_REMOTE_BLOCKS_READ) == 1);
    driver.unregister_shuffle(handle);
}

// Each metric's count or value, as text, by the last part of its name.
static std::map<std::string, std::string> values_in(const cutdeck_report &report) {
    std::map<std::string, std::string> values;
    for (size_t at = 0; at < report.count; at++) {
        const cutdeck_reading &reading = *report.readings[at];
        const cutdeck_value &value = reading.value;
        const std::string name(reading.name, reading.name_len);
        values[name.substr(name.rfind('.') + 1)] =
            value.value_type == CUTDECK_VALUE_TEXT   ? std::string(value.text, value.text_len)
            : value.value_type == CUTDECK_VALUE_REAL ? std::to_string(value.real)
                                                     : std::to_string(reading.count + value.integer);
    }
    return values;
}

static void callables_are_gauges_sources_and_sinks() {
    const auto alive = std::make_shared<int>(7);
    std::map<std::string, std::string> configured, added;
    {
        cutdeck::manager manager{{"spark.local.dir", scratch}};
        cutdeck::metrics metrics("executor", {{"spark.metrics.conf.*.sink.mine.class", "Mine"},
                                              {"spark.metrics.conf.*.source.good.class", "Good"},
                                              {"spark.metrics.conf.*.source.bad.class", "Bad"}});
        metrics.follow(manager);
        metrics.define_sink("Mine", [&, alive](const cutdeck_section &) {
            return [&, alive](const cutdeck_report &report) { configured = values_in(report); };
        });
        metrics.define_source("Good", [alive](const cutdeck_section &section, cutdeck::registry_view registry) {
            registry.add_gauge("named", [name = std::string(section.name)] { return name; });
        });
        metrics.define_source("Bad", [](auto &, auto) { throw std::runtime_error("no such thing"); });
        cutdeck::registry registry;
        registry.add(CUTDECK_METRIC_COUNTER, "counted").update(5);
        registry.add(CUTDECK_METRIC_COUNTER, "removed");
        registry.remove("removed");
        registry.add_gauge("whole", [alive] { return *alive; });
        registry.add_gauge("half", [] { return 0.5; });
        registry.add_gauge("throwing", []() -> int { throw 1; });
        metrics.register_source("host", registry);
        CHECK_CONTAINS(metrics.start().c_str(), "no such thing");
        metrics.add_sink("late", std::chrono::hours(1), [&, alive](const cutdeck_report &report) { added = values_in(report); });
        CHECK_EQ(metrics.port(), 0);

        auto task = cutdeck::sized<cutdeck_task_report>();
        auto used = cutdeck::sized<cutdeck_file_system_report>();
        task.result_bytes = 11, used.large_read_ops = 13;
        metrics.task_started(), metrics.task_ended(task), metrics.task_started();
        metrics.pool_size(3, 8);
        metrics.file_system_used("hdfs", used);
        metrics.read([](const cutdeck_report &report) {
            auto values = values_in(report);
            CHECK(values["counted"] == "5" && values["whole"] == "7" && values["half"] == "0.500000" && values["named"] == "good");
            CHECK(!values.count("removed") && !values.count("throwing"));
            CHECK(values["resultSize"] == "11" && values["activeTasks"] == "1" && values["maxPool_size"] == "8");
            CHECK(values["largeRead_ops"] == "13");
        });
        CHECK_CONTAINS(thrown_by([&] { metrics.read([](auto &) { throw std::runtime_error("full"); }); }).what(), "full");
        metrics.remove_source("host");
        metrics.report();
        metrics.stop();
    }
    CHECK(configured["named"] == "good" && added["named"] == "good" && !added.count("counted"));
    CHECK_EQ(alive.use_count(), 1);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    RUN(a_loop_sees_every_record);
    RUN(handles_move_and_outlive_their_manager);
    RUN(exceptions_say_what_to_rerun);
    RUN(a_sorter_is_a_range_once_it_is_finished);
    RUN(the_driver_describes_its_outputs);
    RUN(fetched_blocks_go_to_a_decoder_or_a_sorter);
    RUN(a_waker_hears_of_merged_blocks);
    RUN(callables_are_gauges_sources_and_sinks);
    RUN(tasks_go_on_after_grants);
    RUN(arrow_batches_outlive_their_stream_and_reader);
}
