// Counts its arguments in two partitions.
#include <cstring>
#include <cutdeck.hpp>
#include <iostream>

int main(int argc, char **argv) try {
    auto words = cutdeck::sized<cutdeck_dependency>();
    words.num_partitions = 2;
    words.value_width = CUTDECK_WIDTH_NONE;
    words.partitioner = CUTDECK_PARTITIONER_HASH;
    words.aggregator = CUTDECK_AGGREGATOR_COUNT;
    cutdeck::manager manager;
    const std::string handle = manager.register_shuffle(0, 1, words);

    std::string keys;
    std::vector<uint32_t> offsets{0};
    for (int i = 1; i < argc; i++) offsets.push_back((keys += argv[i]).size());
    auto batch = cutdeck::sized<cutdeck_batch>();
    batch.count = offsets.size() - 1;
    batch.keys = reinterpret_cast<const uint8_t *>(keys.data());
    batch.keys_len = keys.size();
    batch.key_offsets = offsets.data();

    cutdeck::writer writer = manager.get_writer(handle, 0, 0);
    writer.write(batch);
    (void)manager.commit_map_status(writer.commit()); // only a rerun's outcome needs acting on

    for (uint32_t partition = 0; partition < words.num_partitions; partition++) {
        for (auto [word, value] : manager.open_reader(handle, cutdeck::all_maps, {partition, partition + 1})) {
            int64_t count;
            std::memcpy(&count, value.data(), sizeof count);
            std::cout << word << ' ' << count << '\n';
        }
    }
    manager.unregister_shuffle(handle);
} catch (const cutdeck::error &error) {
    std::cerr << "cutdeck: " << error.what() << '\n';
    return 1;
}
