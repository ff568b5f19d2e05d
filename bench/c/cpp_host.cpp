// Times cutdeck through its C++ layer, on the runner's requests. An exception ends the process.
#include <cstring>
#include <map>

#include "cutdeck.hpp"

extern "C" {
#include "job.h"
}

static std::optional<cutdeck::manager> manager;
static std::string handle;

void open_manager(const request *given, const request *) {
    std::map<std::string_view, std::string_view> options;
    for (size_t i = 0; i < given->count; i++) options[given->keys[i]] = given->values[i];
    manager.emplace(options.begin(), options.end());
}

void register_shuffle(uint32_t id) { handle = manager->register_shuffle(id, current.maps, current.dependency); }

uint64_t map_task(uint32_t map) {
    cutdeck::writer writer = manager->get_writer(handle, map, map, &current.task);
    for (size_t first = first_record(map), end = first_record(map + 1); first < end;) {
        const cutdeck_batch batch = batch_at(first, end);
        writer.write(batch);
        first += batch.count;
    }
    (void)manager->commit_map_status(writer.commit());
    return writer.figure(CUTDECK_FIGURE_BYTES_WRITTEN);
}

static column single(std::string_view item) {
    return {static_cast<long>(item.size()), reinterpret_cast<const uint8_t *>(item.data()), nullptr, item.size()};
}

void reduce_task(uint32_t partition, tally *seen) {
    for (const auto [key, value] : manager->open_reader(handle, cutdeck::all_maps, {partition, partition + 1}, &current.task)) {
        uint64_t word;
        std::memcpy(&word, value.data() + value.size() - sizeof word, sizeof word);
        seen->records++;
        seen->sum += word;
        if (current.checking) tally_check(seen, single(key), single(value), 1);
    }
}

void unregister_shuffle() { manager->unregister_shuffle(handle); }

int main() {
    serve();
    manager.reset();
}
