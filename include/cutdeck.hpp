// cutdeck for C++17: move-only handles, exceptions, and range-for over a reader.
// Together with cutdeck_metrics.hpp it covers every function of cutdeck.h, which documents each.
//
// A host that uses dlopen defines CUTDECK_GET_API, before this header, as the function that dlsym gave it.
#ifndef CUTDECK_HPP
#define CUTDECK_HPP

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "cutdeck.h"

#ifndef CUTDECK_GET_API
#define CUTDECK_GET_API cutdeck_get_api
#endif

namespace cutdeck {

// The block behind a fetch failure.
struct failed_block {
    std::string location;
    uint64_t map_id;
    uint32_t shuffle_id, map_index, partition;
};

// What every call throws.
class error : public std::runtime_error {
public:
    error(int32_t status, const char *message, std::optional<failed_block> block = std::nullopt)
        : std::runtime_error(message), status_(status), block_(std::move(block)) {}

    int32_t status() const noexcept { return status_; }
    // Set for CUTDECK_FETCH_FAILED.
    const std::optional<failed_block> &block() const noexcept { return block_; }

private:
    int32_t status_;
    std::optional<failed_block> block_;
};

inline const cutdeck_api &api() {
    static const cutdeck_api *const table = CUTDECK_GET_API(CUTDECK_API_VERSION);
    if (!table) throw error(CUTDECK_UNSUPPORTED, "the cutdeck library is older than this program");
    return *table;
}

// The library's version, as major * 1000000 + minor * 1000 + patch.
inline uint32_t version() { return api().version(); }

// A zeroed struct with its struct_size set.
template <class Struct> Struct sized() noexcept {
    Struct value{};
    value.struct_size = sizeof value;
    return value;
}

namespace detail {

template <auto Free> struct freer {
    template <class Object> void operator()(Object *object) const noexcept { (api().*Free)(object); }
};

template <class Object, auto Free> using owner = std::unique_ptr<Object, freer<Free>>;

[[noreturn]] inline void raise(cutdeck_error *cause) {
    const owner<cutdeck_error, &cutdeck_api::error_free> owned(cause);
    std::optional<failed_block> block;
    if (auto named = sized<cutdeck_failed_block>(); api().error_block(cause, &named) == CUTDECK_OK) {
        block = {{named.location, named.location_len}, named.map_id, named.shuffle_id, named.map_index, named.partition};
    }
    throw error(api().error_status(cause), api().error_message(cause), std::move(block));
}

} // namespace detail

// Calls a function of the table, adding its error parameter. Gives its status, or throws if that is a failure.
template <class Function, class... Arguments> int32_t call(Function function, Arguments... arguments) {
    cutdeck_error *cause = nullptr;
    const int32_t status = function(arguments..., &cause);
    if (status < 0) detail::raise(cause);
    return status;
}

namespace detail {

// As `call`, for a function whose last result is a value.
template <class Value, class Function, class... Arguments> Value result(Function function, Arguments... arguments) {
    Value value{};
    call(function, arguments..., &value);
    return value;
}

// As `result`, for a handle, a map status, a list of blocks or a text.
template <class Function, class... Arguments> std::string message(Function function, Arguments... arguments) {
    auto bytes = result<cutdeck_bytes>(function, arguments...);
    const owner<cutdeck_bytes, &cutdeck_api::bytes_free> owned(&bytes);
    return {reinterpret_cast<const char *>(bytes.data), bytes.len};
}

// One of the CUTDECK_FIGURE_ counts, from an object's _figures function.
template <class Function, class Object> uint64_t figure(Function function, Object *object, size_t which) {
    std::vector<uint64_t> figures(which + 1);
    call(function, object, figures.data(), figures.size());
    return figures.back();
}

inline const uint8_t *bytes_of(std::string_view text) noexcept { return reinterpret_cast<const uint8_t *>(text.data()); }

template <class Callable> void *address_of(Callable &callable) noexcept {
    return const_cast<void *>(static_cast<const void *>(std::addressof(callable)));
}

// A handle, a map status or a list of blocks, as an argument.
struct lent : cutdeck_bytes {
    explicit lent(std::string_view bytes) : cutdeck_bytes{bytes_of(bytes), bytes.size()} {}
    const cutdeck_bytes *get() const noexcept { return this; }
};

// Whether a reader's call gave records. It throws if the reader must wait for a grant or for its waker. The reader
// loses nothing by that, so the host may start its loop again afterwards.
inline bool delivered(int32_t status) {
    if (status == CUTDECK_NEED_MEMORY) throw error(status, "the reader needs a grant of memory, or a spill");
    if (status != CUTDECK_OK && status != CUTDECK_DONE) throw error(status, "the reader has nothing to deliver yet");
    return status == CUTDECK_OK;
}

// Walks a source that has `advance()` and `current()`, once.
template <class Source> class iterator {
public:
    using iterator_category = std::input_iterator_tag;
    using reference = decltype(std::declval<Source &>().current());
    using value_type = std::decay_t<reference>;
    using pointer = void;
    using difference_type = std::ptrdiff_t;

    iterator() = default;
    explicit iterator(Source *source) : source_(source) { ++*this; }

    reference operator*() const { return source_->current(); }
    iterator &operator++() {
        if (!source_->advance()) source_ = nullptr;
        return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(const iterator &other) const noexcept { return source_ == other.source_; }
    bool operator!=(const iterator &other) const noexcept { return source_ != other.source_; }

private:
    Source *source_ = nullptr;
};

// What writers, readers and sorters have in common.
template <class Object, auto Free, auto Cancel, auto Memory, auto Grant, auto Spill, auto Figures> class task {
public:
    explicit task(Object *owned) noexcept : object_(owned) {}

    Object *get() const noexcept { return object_.get(); }
    void cancel() const noexcept { (api().*Cancel)(get()); }
    size_t memory_needed() const {
        size_t needed;
        call(api().*Memory, get(), &needed, nullptr);
        return needed;
    }
    size_t memory_reserved() const { return result<size_t>(api().*Memory, get(), nullptr); }
    void grant(size_t bytes) { call(api().*Grant, get(), bytes); }
    // Gives the bytes freed.
    size_t spill() { return result<size_t>(api().*Spill, get()); }
    // One of the CUTDECK_FIGURE_ counts.
    uint64_t figure(size_t which) const { return detail::figure(api().*Figures, get(), which); }

private:
    owner<Object, Free> object_;
};

} // namespace detail

// Owns a struct of the Arrow C interfaces. Arrow's importers move out of get(), which leaves nothing to release.
template <class Struct> class arrow {
public:
    arrow() = default;
    arrow(arrow &&other) noexcept : value_(std::exchange(other.value_, Struct{})) {}
    arrow &operator=(arrow other) noexcept {
        std::swap(value_, other.value_);
        return *this;
    }
    ~arrow() {
        if (value_.release) value_.release(&value_);
    }

    Struct *get() noexcept { return &value_; }
    const Struct *operator->() const noexcept { return &value_; }
    const Struct &operator*() const noexcept { return value_; }

private:
    Struct value_{};
};

// Valid until the reader moves on to its next batch.
struct record {
    std::string_view key, value;
};

// What an output writer stored. `checksums` is empty unless it was asked for.
struct output_summary {
    std::vector<uint64_t> lengths, checksums;
    uint64_t row_checksum;
};

// Destroying a writer that has not committed aborts it.
class writer : public detail::task<cutdeck_writer, &cutdeck_api::writer_free, &cutdeck_api::writer_cancel,
                                   &cutdeck_api::writer_memory, &cutdeck_api::writer_grant,
                                   &cutdeck_api::writer_spill, &cutdeck_api::writer_figures> {
public:
    using task::task;

    // Both take the whole batch, or throw.
    void write(const cutdeck_batch &batch) { took_all(write_some(batch), batch.count); }
    void write(const ArrowSchema &schema, const ArrowArray &batch, const uint32_t *partitions = nullptr) {
        took_all(write_some(schema, batch, partitions, 0), batch.length);
    }
    // For a writer with host memory. Both give the records taken: if that is not all, it needs a grant or a spill.
    [[nodiscard]] size_t write_some(const cutdeck_batch &batch) { return detail::result<size_t>(api().write_records, get(), &batch); }
    [[nodiscard]] size_t write_some(const ArrowSchema &schema, const ArrowArray &batch, const uint32_t *partitions,
                                    size_t first_row) {
        return detail::result<size_t>(api().write_arrow, get(), &schema, &batch, partitions, first_row);
    }
    // Gives the map status, for manager::commit_map_status.
    [[nodiscard]] std::string commit() { return detail::message(api().writer_commit, get()); }
    // Ends a writer from manager::open_output_writer. Checksums cannot be asked for if they are off.
    output_summary finish(uint32_t num_partitions, bool with_checksums) {
        output_summary stored{std::vector<uint64_t>(num_partitions), std::vector<uint64_t>(with_checksums ? num_partitions : 0), 0};
        call(api().writer_finish, get(), stored.lengths.data(), with_checksums ? stored.checksums.data() : nullptr,
             stored.lengths.size(), &stored.row_checksum);
        return stored;
    }
    void abort() { call(api().writer_abort, get()); }

private:
    static void took_all(size_t taken, size_t count) {
        if (taken < count) throw error(CUTDECK_NEED_MEMORY, "the writer took only part of the batch: use write_some");
    }
};

// The maps or partitions [start, end).
struct range {
    uint32_t start, end;
};

inline constexpr range all_maps{0, CUTDECK_ALL_MAPS};

namespace detail {

// A task that is a range of records, to be walked once. A loop that ends without an exception has seen them all.
template <class Task, auto Next, auto Fill> class records : public Task {
public:
    using Task::Task;
    using iterator = detail::iterator<records>;

    iterator begin() {
        if (ended_ && delivered_)
            throw error(CUTDECK_INVALID_STATE, "the task has delivered its records: open another to read them again");
        return iterator(this);
    }
    iterator end() noexcept { return {}; }

    // The next batch, or null at the end. It is valid until the next call.
    const cutdeck_batch *next() {
        refuse_to_skip();
        if (!fetch()) return nullptr;
        at_ = batch_.count - 1;
        return &batch_;
    }

    // Copies records into the host's buffers, and points `batch` at them. Gives the status: only CUTDECK_OK has records.
    [[nodiscard]] int32_t fill(const cutdeck_buffers &buffers, cutdeck_batch &batch) {
        refuse_to_skip();
        at_ = batch_.count = 0;
        const int32_t status = call(api().*Fill, this->get(), &buffers, &(batch = sized<cutdeck_batch>()));
        ended_ = status == CUTDECK_DONE;
        delivered_ |= status == CUTDECK_OK;
        return status;
    }

private:
    friend iterator;

    void refuse_to_skip() const {
        if (at_ + 1 < batch_.count) throw error(CUTDECK_INVALID_STATE, "a loop left records unread: go on with a loop");
    }

    bool fetch() {
        at_ = batch_.count = 0;
        ended_ = !detail::delivered(call(api().*Next, this->get(), &batch_));
        delivered_ |= !ended_;
        return !ended_;
    }

    bool advance() {
        if (++at_ < batch_.count) return true;
        if (!fetch()) return false;
        key_width_ = batch_.keys_len / batch_.count;
        value_width_ = batch_.values_len / batch_.count;
        return true;
    }

    record current() const noexcept {
        return {item(batch_.keys, batch_.key_offsets, key_width_), item(batch_.values, batch_.value_offsets, value_width_)};
    }

    std::string_view item(const uint8_t *data, const uint32_t *offsets, size_t width) const noexcept {
        const char *bytes = reinterpret_cast<const char *>(data);
        if (!offsets) return {bytes + at_ * width, width};
        return {bytes + offsets[at_], size_t{offsets[at_ + 1] - offsets[at_]}};
    }

    cutdeck_batch batch_ = sized<cutdeck_batch>();
    size_t at_ = 0, key_width_ = 0, value_width_ = 0;
    bool ended_ = false, delivered_ = false;
};

} // namespace detail

class reader : public detail::records<
                   detail::task<cutdeck_reader, &cutdeck_api::reader_free, &cutdeck_api::reader_cancel,
                                 &cutdeck_api::reader_memory, &cutdeck_api::reader_grant,
                                 &cutdeck_api::reader_spill, &cutdeck_api::reader_figures>,
                   &cutdeck_api::reader_next, &cutdeck_api::reader_fill> {
public:
    using records::records;

    // The next batch of the Arrow layout, or nothing at the end.
    std::optional<arrow<ArrowArray>> next_arrow(size_t max_rows) {
        arrow<ArrowArray> batch;
        if (!detail::delivered(call(api().reader_next_arrow, get(), max_rows, batch.get()))) return std::nullopt;
        return batch;
    }

    // Those batches as a stream, which may outlive the reader.
    arrow<ArrowArrayStream> arrow_stream(size_t max_rows) {
        arrow<ArrowArrayStream> stream;
        call(api().reader_arrow_stream, get(), max_rows, stream.get());
        return stream;
    }

    // Where the reader would wait for the network, it gives or throws CUTDECK_WOULD_BLOCK, and calls `waker()` later.
    // `waker` must outlive the reader, and must not throw.
    template <class Waker> void set_waker(Waker &waker) {
        const cutdeck_waker callback = [](void *kept) noexcept { (*static_cast<Waker *>(kept))(); };
        call(api().reader_set_waker, get(), callback, detail::address_of(waker));
    }
};

// Decodes blocks that the host fetches itself. Its next and fill give the status: CUTDECK_OK with records,
// CUTDECK_NEED_INPUT, or CUTDECK_DONE once the block has ended.
class decoder {
public:
    explicit decoder(cutdeck_decoder *owned) noexcept : object_(owned) {}

    cutdeck_decoder *get() const noexcept { return object_.get(); }
    void expect(range partitions, uint64_t length) { call(api().decoder_expect, get(), partitions.start, partitions.end, length); }
    // Gives the bytes taken. If that is not all, take records and feed the rest.
    [[nodiscard]] size_t feed(std::string_view bytes) {
        return detail::result<size_t>(api().decoder_feed, get(), detail::bytes_of(bytes), bytes.size());
    }
    void end_block() { call(api().decoder_end_block, get()); }

    [[nodiscard]] int32_t next(cutdeck_batch &batch) { return call(api().decoder_next, get(), &(batch = sized<cutdeck_batch>())); }
    [[nodiscard]] int32_t fill(const cutdeck_buffers &buffers, cutdeck_batch &batch) {
        return call(api().decoder_fill, get(), &buffers, &(batch = sized<cutdeck_batch>()));
    }
    [[nodiscard]] int32_t next_arrow(size_t max_rows, arrow<ArrowArray> &batch) {
        return call(api().decoder_next_arrow, get(), max_rows, (batch = {}).get());
    }

    uint32_t last_partition() const { return detail::result<uint32_t>(api().decoder_last_partition, get()); }
    uint64_t figure(size_t which) const { return detail::figure(api().decoder_figures, get(), which); }

private:
    detail::owner<cutdeck_decoder, &cutdeck_api::decoder_free> object_;
};

// Takes records and fetched blocks. Once it is finished, it is a range of their records in order.
class sorter : public detail::records<
                   detail::task<cutdeck_sorter, &cutdeck_api::sorter_free, &cutdeck_api::sorter_cancel,
                                 &cutdeck_api::sorter_memory, &cutdeck_api::sorter_grant,
                                 &cutdeck_api::sorter_spill, &cutdeck_api::sorter_figures>,
                   &cutdeck_api::sorter_next, &cutdeck_api::sorter_fill> {
public:
    using records::records;

    // These take everything, or throw.
    void write(const cutdeck_batch &batch) { took_all(write_some(batch) == batch.count); }
    void feed(std::string_view bytes) { took_all(feed_some(bytes) == bytes.size()); }
    void end_block() { took_all(try_end_block()); }
    // For a sorter with host memory. If they take less than all, or give false, it needs a grant or a spill.
    [[nodiscard]] size_t write_some(const cutdeck_batch &batch) { return detail::result<size_t>(api().sorter_write, get(), &batch); }
    [[nodiscard]] size_t feed_some(std::string_view bytes) {
        return detail::result<size_t>(api().sorter_feed, get(), detail::bytes_of(bytes), bytes.size());
    }
    [[nodiscard]] bool try_end_block() { return call(api().sorter_end_block, get()) == CUTDECK_OK; }

    void expect(range partitions, uint64_t length) { call(api().sorter_expect, get(), partitions.start, partitions.end, length); }
    void finish() { call(api().sorter_finish, get()); }

private:
    static void took_all(bool all) {
        if (!all) throw error(CUTDECK_NEED_MEMORY, "the sorter needs a grant of memory, or a spill");
    }
};

// Sends the process's log lines, up to a CUTDECK_LOG_ level, to `logger(level, target, message)`.
// `logger` must live until the next of these three calls, and must not throw.
template <class Logger> void log_to(uint32_t level, Logger &logger) {
    const cutdeck_log_callback callback = [](void *kept, uint32_t of_line, const char *target, const char *message) noexcept {
        (*static_cast<Logger *>(kept))(of_line, std::string_view(target), std::string_view(message));
    };
    call(api().log_to_callback, level, callback, detail::address_of(logger));
}
inline void log_to_stderr() { call(api().log_to_stderr); }
inline void log_off() { call(api().log_to_callback, uint32_t{CUTDECK_LOG_OFF}, nullptr, nullptr); }

inline cutdeck_shuffle_info describe_shuffle(std::string_view handle) {
    auto info = sized<cutdeck_shuffle_info>();
    call(api().describe_shuffle, detail::lent(handle).get(), &info);
    return info;
}

struct map_info : cutdeck_map_info {
    std::string location;
};

inline map_info describe_map_status(std::string_view status) {
    auto info = sized<cutdeck_map_info>();
    std::string location = detail::message(api().describe_map_status, detail::lent(status).get(), &info);
    return {info, std::move(location)};
}

// Settings for a manager or a metrics system.
class options {
public:
    using option = std::pair<std::string_view, std::string_view>;

    options(std::initializer_list<option> given = {}) : options(given.begin(), given.end()) {}

    // From any pairs of strings, such as a map's.
    template <class Iterator, class = decltype(std::declval<Iterator>()->second)>
    options(Iterator first, Iterator last) : object_(detail::result<cutdeck_options *>(api().options_new)) {
        for (; first != last; ++first) set(first->first, first->second);
    }

    cutdeck_options *get() const noexcept { return object_.get(); }
    void set(std::string_view key, std::string_view value) {
        call(api().options_set, get(), key.data(), key.size(), value.data(), value.size());
    }

private:
    detail::owner<cutdeck_options, &cutdeck_api::options_free> object_;
};

// Handles, map statuses and lists of blocks are strings of bytes, which a host may copy and send as it likes.
class manager {
public:
    using option = options::option;

    manager(std::initializer_list<option> given = {}) : manager(given.begin(), given.end()) {}
    template <class Iterator, class = decltype(std::declval<Iterator>()->second)>
    manager(Iterator first, Iterator last) : manager(options(first, last)) {}
    // This is a template so that a braced list of settings still picks the first constructor.
    template <class Options, class = std::enable_if_t<std::is_same_v<Options, options>>>
    explicit manager(const Options &settings) : object_(detail::result<cutdeck_manager *>(api().manager_new, settings.get())) {}

    cutdeck_manager *get() const noexcept { return object_.get(); }

    size_t memory_budget() const {
        size_t budget;
        call(api().manager_memory, get(), &budget, nullptr);
        return budget;
    }
    size_t memory_reserved() const { return detail::result<size_t>(api().manager_memory, get(), nullptr); }
    // One of the CUTDECK_FIGURE_ counts, summed over every task so far.
    uint64_t figure(size_t which) const { return detail::figure(api().manager_figures, get(), which); }

    // Gives the handle.
    [[nodiscard]] std::string register_shuffle(uint32_t id, uint32_t maps, const cutdeck_dependency &dependency) {
        return detail::message(api().register_shuffle, get(), id, maps, &dependency);
    }
    void unregister_shuffle(std::string_view handle) { call(api().unregister_shuffle, get(), lent(handle).get()); }

    writer get_writer(std::string_view handle, uint32_t map_index, uint64_t map_id,
                      const cutdeck_task_options *options = nullptr) {
        return writer(detail::result<cutdeck_writer *>(api().get_writer, get(), lent(handle).get(), map_index, map_id, options));
    }
    // Gives the outcome, which may ask for readers to be rerun.
    [[nodiscard]] uint32_t commit_map_status(std::string_view status) {
        return detail::result<uint32_t>(api().commit_map_status, get(), lent(status).get());
    }

    // The stored bytes of each partition of the range, and of each map.
    std::vector<uint64_t> partition_bytes(std::string_view handle, range maps, range partitions) {
        return sizes(api().partition_bytes, handle, maps, partitions, length(partitions, describe_shuffle(handle).num_partitions));
    }
    std::vector<uint64_t> map_bytes(std::string_view handle, range maps, range partitions) {
        return sizes(api().map_bytes, handle, maps, partitions, length(maps, describe_shuffle(handle).num_maps));
    }

    reader open_reader(std::string_view handle, range maps, range partitions, const cutdeck_task_options *options = nullptr) {
        return reader(detail::result<cutdeck_reader *>(api().open_reader, get(), lent(handle).get(), maps.start,
                                                       maps.end, partitions.start, partitions.end, options));
    }
    // Gives the list of blocks, for open_block_reader in another process.
    std::string plan_read(std::string_view handle, range maps, range partitions) {
        return detail::message(api().plan_read, get(), lent(handle).get(), maps.start, maps.end, partitions.start, partitions.end);
    }
    reader open_block_reader(std::string_view handle, std::string_view blocks, const cutdeck_task_options *options = nullptr) {
        return reader(detail::result<cutdeck_reader *>(api().open_block_reader, get(), lent(handle).get(), lent(blocks).get(), options));
    }

    // Empty if no block server serves this manager's output.
    std::string server_url() const { return detail::message(api().manager_server_url, get()); }
    void set_mergers(std::string_view urls) { call(api().set_mergers, get(), urls.data(), urls.size()); }
    // Gives the number of partitions that have a merged block.
    uint32_t finalize_merge(std::string_view handle) { return detail::result<uint32_t>(api().finalize_merge, get(), lent(handle).get()); }

    // The writer ends with finish, not commit.
    writer open_output_writer(const cutdeck_dependency &dependency, const cutdeck_output_files &files,
                              const cutdeck_task_options *options = nullptr) {
        return writer(detail::result<cutdeck_writer *>(api().open_output_writer, get(), &dependency, &files, options));
    }
    decoder open_decoder(const cutdeck_dependency &dependency) {
        return decoder(detail::result<cutdeck_decoder *>(api().open_decoder, get(), &dependency));
    }
    // With no `spill_path`, it spills to the manager's directories.
    sorter open_sorter(const cutdeck_dependency &dependency, std::string_view spill_path = {},
                       const cutdeck_task_options *options = nullptr) {
        return sorter(detail::result<cutdeck_sorter *>(api().open_sorter, get(), &dependency, spill_path.data(),
                                                       spill_path.size(), options));
    }

    // Both give the number of outputs forgotten.
    uint32_t report_lost_output(std::string_view handle, uint64_t map_id) {
        return detail::result<uint32_t>(api().report_lost_output, get(), lent(handle).get(), map_id);
    }
    uint32_t report_lost_location(std::string_view handle, std::string_view location) {
        return detail::result<uint32_t>(api().report_lost_location, get(), lent(handle).get(), location.data(), location.size());
    }
    std::vector<uint32_t> missing_maps(std::string_view handle) {
        // Another thread may lose more outputs between two calls.
        for (std::vector<uint32_t> indexes;;) {
            const size_t room = indexes.size();
            indexes.resize(detail::result<size_t>(api().missing_maps, get(), lent(handle).get(), indexes.data(), room));
            if (indexes.size() <= room) return indexes;
        }
    }

private:
    using lent = detail::lent;

    // The length of the part of `asked` that is below `count`.
    static size_t length(range asked, uint32_t count) {
        const uint32_t end = asked.end < count ? asked.end : count;
        return end > asked.start ? end - asked.start : 0;
    }
    template <class Function>
    std::vector<uint64_t> sizes(Function function, std::string_view handle, range maps, range partitions, size_t count) {
        std::vector<uint64_t> found(count);
        call(function, get(), lent(handle).get(), maps.start, maps.end, partitions.start, partitions.end, found.data(), count);
        return found;
    }

    detail::owner<cutdeck_manager, &cutdeck_api::manager_free> object_;
};

} // namespace cutdeck

#endif
