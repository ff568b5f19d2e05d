// cutdeck's metrics system for C++17. cutdeck.h documents each call, and on which threads a callback runs.
// Gauges, sources and sinks are callables, which the library keeps until it is done with them.
#ifndef CUTDECK_METRICS_HPP
#define CUTDECK_METRICS_HPP

#include <chrono>
#include <functional>
#include <type_traits>

#include "cutdeck.hpp"

namespace cutdeck {

namespace detail {

template <class Kept> void release(void *kept) noexcept { delete static_cast<Kept *>(kept); }

// Runs a callback's work, and turns an exception into a failure with its message.
template <class Work> int32_t reply_with(cutdeck_reply *reply, Work work) noexcept {
    static thread_local std::string message;
    try {
        work();
        return 0;
    } catch (const std::exception &thrown) {
        message = thrown.what();
    } catch (...) {
        message = "an unknown exception";
    }
    reply->data = bytes_of(message);
    reply->len = message.size();
    return 1;
}

template <class Value> void store(cutdeck_value &gauge, const Value &value) {
    if constexpr (std::is_integral_v<Value>) {
        gauge.value_type = std::is_same_v<Value, bool> ? CUTDECK_VALUE_BOOLEAN : CUTDECK_VALUE_INTEGER;
        gauge.integer = static_cast<int64_t>(value);
    } else if constexpr (std::is_floating_point_v<Value>) {
        gauge.value_type = CUTDECK_VALUE_REAL;
        gauge.real = value;
    } else {
        static thread_local std::string text; // the library copies it after the callback has returned
        text = value;
        gauge.value_type = CUTDECK_VALUE_TEXT;
        gauge.text = text.data();
        gauge.text_len = text.size();
    }
}

} // namespace detail

// A handle through which the host updates one metric.
class metric {
public:
    explicit metric(cutdeck_metric *owned) noexcept : object_(owned) {}

    cutdeck_metric *get() const noexcept { return object_.get(); }
    void update(int64_t value) const { call(api().metric_update, get(), value); }

private:
    detail::owner<cutdeck_metric, &cutdeck_api::metric_free> object_;
};

// The metrics of one source, in a registry that someone else owns.
class registry_view {
public:
    explicit registry_view(cutdeck_registry *borrowed) noexcept : object_(borrowed) {}

    cutdeck_registry *get() const noexcept { return object_; }
    // `type` is a CUTDECK_METRIC_ type.
    metric add(uint32_t type, std::string_view name) const {
        return metric(detail::result<cutdeck_metric *>(api().registry_metric, get(), type, name.data(), name.size()));
    }
    // `read()` gives an integer, a floating-point number, a bool or a string. If it throws, that report lacks the gauge.
    template <class Read> void add_gauge(std::string_view name, Read read) const {
        const cutdeck_gauge_callback callback = [](void *kept, cutdeck_value *value) {
            cutdeck_reply unused{};
            detail::reply_with(&unused, [&] { detail::store(*value, (*static_cast<Read *>(kept))()); });
        };
        call(api().registry_gauge, get(), name.data(), name.size(), callback, new Read(std::move(read)), detail::release<Read>);
    }
    void remove(std::string_view name) const { call(api().registry_remove, get(), name.data(), name.size()); }

protected:
    cutdeck_registry *object_;
};

class registry : public registry_view {
public:
    registry() : registry_view(detail::result<cutdeck_registry *>(api().registry_new)) {}
    registry(registry &&other) noexcept : registry_view(std::exchange(other.object_, nullptr)) {}
    registry &operator=(registry other) noexcept {
        std::swap(object_, other.object_);
        return *this;
    }
    ~registry() { api().registry_free(object_); }
};

// Destroying a metrics system stops it.
class metrics {
public:
    // Takes a report, which is valid during the call. An exception fails that report.
    using sink = std::function<void(const cutdeck_report &)>;
    // Makes a sink from its part of the configuration.
    using sink_factory = std::function<sink(const cutdeck_section &)>;
    // Adds a source's metrics to the registry. An exception has the source skipped.
    using source = std::function<void(const cutdeck_section &, registry_view)>;

    explicit metrics(std::string_view instance, const options &settings = {})
        : object_(detail::result<cutdeck_metrics *>(api().metrics_new, instance.data(), instance.size(), settings.get())) {}

    cutdeck_metrics *get() const noexcept { return object_.get(); }

    void follow(const manager &followed) { call(api().metrics_follow, get(), followed.get()); }
    void define_sink(std::string_view class_name, sink_factory factory) {
        auto kind = sized<cutdeck_sink_class>();
        kind.open = [](void *kept, const cutdeck_section *section, void **state, cutdeck_reply *reply) {
            return detail::reply_with(reply, [&] { *state = new sink((*static_cast<sink_factory *>(kept))(*section)); });
        };
        kind.report = report_to;
        kind.close = detail::release<sink>;
        kind.release = detail::release<sink_factory>;
        kind.user_data = new sink_factory(std::move(factory));
        call(api().metrics_define_sink, get(), class_name.data(), class_name.size(), &kind);
    }
    void define_source(std::string_view class_name, source fill) {
        const cutdeck_source_callback callback = [](void *kept, const cutdeck_section *section, cutdeck_registry *borrowed,
                                                    cutdeck_reply *reply) {
            return detail::reply_with(reply, [&] { (*static_cast<source *>(kept))(*section, registry_view(borrowed)); });
        };
        call(api().metrics_define_source, get(), class_name.data(), class_name.size(), callback, new source(std::move(fill)),
             detail::release<source>);
    }
    void register_source(std::string_view name, registry_view added) {
        call(api().metrics_register_source, get(), name.data(), name.size(), added.get());
    }
    void remove_source(std::string_view name) { call(api().metrics_remove_source, get(), name.data(), name.size()); }

    // Gives a line for each source or sink that was skipped.
    std::string start() { return detail::message(api().metrics_start, get()); }
    void add_sink(std::string_view name, std::chrono::milliseconds period, sink added) {
        auto kind = sized<cutdeck_sink_class>();
        kind.report = report_to;
        kind.release = detail::release<sink>;
        kind.user_data = new sink(std::move(added));
        const uint64_t millis = period.count() < 0 ? 0 : period.count();
        call(api().metrics_add_sink, get(), name.data(), name.size(), millis, &kind);
    }
    uint16_t port() const { return detail::result<uint16_t>(api().metrics_port, get()); }
    void report() { call(api().metrics_report, get()); }
    // Calls `reader` once, on this thread.
    void read(sink reader) const { call(api().metrics_read, get(), report_to, &reader); }
    void stop() { call(api().metrics_stop, get()); }

    void task_started() { call(api().metrics_task_started, get()); }
    void task_ended(const cutdeck_task_report &task) { call(api().metrics_task_ended, get(), &task); }
    void pool_size(uint64_t size, uint64_t max_size) { call(api().metrics_pool_size, get(), size, max_size); }
    void file_system_used(std::string_view scheme, const cutdeck_file_system_report &used) {
        call(api().metrics_file_system_used, get(), scheme.data(), scheme.size(), &used);
    }

private:
    static int32_t report_to(void *kept, const cutdeck_report *report, cutdeck_reply *reply) noexcept {
        return detail::reply_with(reply, [&] { (*static_cast<sink *>(kept))(*report); });
    }

    detail::owner<cutdeck_metrics, &cutdeck_api::metrics_free> object_;
};

} // namespace cutdeck

#endif
