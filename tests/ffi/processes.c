// Drivers, maps and reducers in processes of their own, which share only a directory and bytes.
#include "records.h"

#include <fcntl.h>
#include <signal.h>

enum { MAPS = 3, PARTITIONS = 4 };

static const char *program;
static cutdeck_dependency dependency;

static void send_bytes(int to, cutdeck_bytes bytes) {
    CHECK_EQ(write(to, &bytes.len, sizeof bytes.len), sizeof bytes.len);
    CHECK_EQ(write(to, bytes.data, bytes.len), bytes.len);
}

// Messages are short enough for a pipe to pass whole.
typedef struct {
    uint8_t room[1024];
    cutdeck_bytes bytes;
} message;

static const cutdeck_bytes *receive(int from, message *into) {
    into->bytes.data = into->room;
    CHECK_EQ(read(from, &into->bytes.len, sizeof(size_t)), sizeof(size_t));
    CHECK(into->bytes.len <= sizeof into->room);
    CHECK_EQ(read(from, into->room, into->bytes.len), into->bytes.len);
    return &into->bytes;
}

typedef struct {
    pid_t pid;
    int to, from;
} process;

// Runs this program again in a role, with pipes for its standard input and output.
static process start(const char *role, uint32_t number) {
    int down[2], up[2];
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    CHECK(!pipe2(down, O_CLOEXEC) && !pipe2(up, O_CLOEXEC));
    pid_t pid = fork();
    if (pid == 0) {
        dup2(down[0], STDIN_FILENO), dup2(up[1], STDOUT_FILENO);
        execl(program, program, role, text, scratch, (char *)NULL);
        _exit(1);
    }
    close(down[0]), close(up[1]);
    return (process){pid, down[1], up[0]};
}

static void finish(process child) {
    close(child.to), close(child.from);
    await_success(child.pid);
}

static records input_of(uint32_t seed) { return random_records(&dependency, 500 + 100 * seed, seed); }

static cutdeck_writer *write_input(cutdeck_manager *manager, const cutdeck_bytes *handle, uint32_t map, uint32_t seed) {
    cutdeck_writer *writer;
    records input = input_of(seed);
    OK(get_writer, manager, handle, map, map, NULL, &writer);
    write_all(writer, &input, &dependency);
    free_records(&input);
    return writer;
}

static void commit_and_report(cutdeck_writer *writer) {
    cutdeck_bytes status;
    OK(writer_commit, writer, &status);
    send_bytes(STDOUT_FILENO, status);
    api->bytes_free(&status);
    api->writer_free(writer);
}

static void map_role(cutdeck_manager *manager, uint32_t map) {
    message handle;
    commit_and_report(write_input(manager, receive(STDIN_FILENO, &handle), map, map));
}

static void reduce_role(cutdeck_manager *manager, uint32_t partition) {
    message handle, blocks;
    cutdeck_reader *reader;
    records maps[MAPS];
    receive(STDIN_FILENO, &handle);
    OK(open_block_reader, manager, &handle.bytes, receive(STDIN_FILENO, &blocks), NULL, &reader);
    for (uint32_t map = 0; map < MAPS; map++) maps[map] = input_of(map);
    CHECK_SAME(drain(reader), expected_read(maps, MAPS, partition, partition + 1));
    for (uint32_t map = 0; map < MAPS; map++) free_records(&maps[map]);
}

// For each handle that it is sent: writes map 0, says so, and commits when told.
static void racer_role(cutdeck_manager *manager, uint32_t seed) {
    for (message handle, go; receive(STDIN_FILENO, &handle)->len;) {
        cutdeck_writer *writer = write_input(manager, &handle.bytes, 0, seed);
        send_bytes(STDOUT_FILENO, handle.bytes);
        receive(STDIN_FILENO, &go);
        commit_and_report(writer);
    }
}

// A whole host with shuffle 0 and map id 0. It commits, spills another attempt, and reads when told.
static void host_role(cutdeck_manager *manager, uint32_t seed) {
    cutdeck_bytes handle;
    message go;
    OK(register_shuffle, manager, 0, 1, &dependency, &handle);
    commit_map(manager, write_input(manager, &handle, 0, seed));
    cutdeck_writer *unfinished = write_input(manager, &handle, 0, 9);
    OK(writer_spill, unfinished, NULL);
    send_bytes(STDOUT_FILENO, handle);
    receive(STDIN_FILENO, &go);
    records input = input_of(seed);
    CHECK_SAME(read_partitions(manager, &handle, 0, PARTITIONS, NULL), expected_read(&input, 1, 0, PARTITIONS));
    api->writer_free(unfinished);
    OK(unregister_shuffle, manager, &handle);
    api->bytes_free(&handle);
    free_records(&input);
}

static void maps_and_reducers_run_apart_from_the_driver(void) {
    cutdeck_manager *driver = NEW_MANAGER(NULL);
    cutdeck_bytes handle, blocks;
    process maps[MAPS], reducers[PARTITIONS];
    OK(register_shuffle, driver, 3, MAPS, &dependency, &handle);
    for (uint32_t map = 0; map < MAPS; map++) send_bytes((maps[map] = start("map", map)).to, handle);
    for (uint32_t map = MAPS; map--;) {
        message status;
        OK(commit_map_status, driver, receive(maps[map].from, &status), NULL);
        finish(maps[map]);
    }
    for (uint32_t id = 0; id < PARTITIONS; id++) {
        OK(plan_read, driver, &handle, 0, CUTDECK_ALL_MAPS, id, id + 1, &blocks);
        reducers[id] = start("reduce", id);
        send_bytes(reducers[id].to, handle), send_bytes(reducers[id].to, blocks);
        api->bytes_free(&blocks);
    }
    for (uint32_t id = 0; id < PARTITIONS; id++) finish(reducers[id]);
    end_shuffle(driver, &handle);
}

static void hosts_with_the_same_ids_and_directory_never_meet(void) {
    message ready;
    process killed = start("host", 1);
    receive(killed.from, &ready);
    kill(killed.pid, SIGKILL);
    CHECK_EQ(waitpid(killed.pid, NULL, 0), killed.pid);
    close(killed.to), close(killed.from);
    // The data, index, checksum and commit files stay. The spill is gone.
    size_t stale = files_under(scratch);
    CHECK_EQ(stale, 4);
    process hosts[] = {start("host", 2), start("host", 3)};
    for (size_t at = 0; at < 2; at++) receive(hosts[at].from, &ready);
    CHECK_EQ(files_under(scratch), 3 * stale);
    for (size_t at = 0; at < 2; at++) send_bytes(hosts[at].to, ready.bytes), finish(hosts[at]);
    CHECK_EQ(files_under(scratch), stale);
}

static void two_processes_race_on_one_map_id(void) {
    cutdeck_manager *driver = NEW_MANAGER(NULL);
    process racers[] = {start("racer", 0), start("racer", 1)};
    records inputs[] = {input_of(0), input_of(1)};
    for (size_t round = 0; round < scaled(200, 5); round++) {
        cutdeck_bytes handle;
        message replies[2];
        OK(register_shuffle, driver, 0, 1, &dependency, &handle);
        for (size_t at = 0; at < 2; at++) send_bytes(racers[at].to, handle);
        for (size_t at = 0; at < 2; at++) receive(racers[at].from, &replies[at]);
        for (size_t at = 0; at < 2; at++) send_bytes(racers[(at + round) % 2].to, handle);
        for (size_t at = 0; at < 2; at++) receive(racers[at].from, &replies[at]);
        CHECK(!compare_bytes(replies[0].bytes, replies[1].bytes));
        OK(commit_map_status, driver, &replies[0].bytes, NULL);
        records found = read_partitions(driver, &handle, 0, PARTITIONS, NULL);
        CHECK_SAME(found, expected_read(&inputs[found.count == inputs[1].count], 1, 0, PARTITIONS));
        CHECK_EQ(files_under(scratch), 4);
        OK(unregister_shuffle, driver, &handle);
        api->bytes_free(&handle);
    }
    for (size_t at = 0; at < 2; at++) {
        CHECK_EQ(write(racers[at].to, &(size_t){0}, sizeof(size_t)), sizeof(size_t));
        finish(racers[at]);
        free_records(&inputs[at]);
    }
    api->manager_free(driver);
}

static void play_role(const char *role, uint32_t number) {
    cutdeck_manager *manager = NEW_MANAGER(NULL);
    if (!strcmp(role, "map")) map_role(manager, number);
    else if (!strcmp(role, "reduce")) reduce_role(manager, number);
    else if (!strcmp(role, "racer")) racer_role(manager, number);
    else host_role(manager, number);
    api->manager_free(manager);
}

int main(int argc, char **argv) {
    start_host(argc, argv);
    program = argv[0];
    dependency = rows_dependency(PARTITIONS, 4);
    if (argc == 4) {
        snprintf(scratch, sizeof scratch, "%s", argv[3]);
        play_role(argv[1], (uint32_t)atoi(argv[2]));
        return 0;
    }
    RUN(maps_and_reducers_run_apart_from_the_driver);
    RUN(hosts_with_the_same_ids_and_directory_never_meet);
    RUN(two_processes_race_on_one_map_id);
    return 0;
}
